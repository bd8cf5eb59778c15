"""The lower bounds are the versions that CI tests, and the ones that other tools leave room for."""

import os
import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
# An older PyTorch would take gigabytes, so its extra is left out.
LINES = PROJECT["dependencies"] + EXTRAS["arrow"] + EXTRAS["ray"] + EXTRAS["s3"]
RANGES = {each.name: each.specifier for each in map(Requirement, LINES)}


@pytest.mark.parametrize("name", RANGES)
def test_each_bound_is_pinned_and_the_pin_is_what_runs(name):
    lines = (ROOT / ".ci" / "lowest.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    (bound,) = (Version(each.version) for each in RANGES[name] if each.operator == ">=")

    assert Version(pins[name]) == bound
    if os.environ.get("FRAMEFEED_TEST_LOWEST"):
        assert Version(version(name)) == bound


@pytest.mark.parametrize(
    ("name", "highest"),
    [
        pytest.param("av", "15.1.0", id="av of LeRobot"),
        pytest.param("av", "16.0.0", id="av of LLaMA-Factory"),
        pytest.param("av", "16.1.0", id="av of SGLang"),
        pytest.param("fsspec", "2025.3.0", id="fsspec of LLaMA-Factory's datasets"),
        pytest.param("pillow", "11.3.0", id="pillow of LLaMA-Factory's Gradio"),
    ],
)
def test_the_caps_of_other_tools_are_in_range(name, highest):
    assert highest in RANGES[name]
