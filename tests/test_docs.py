"""Every Python and shell block of the manual runs, and its links and reference are complete."""

import dataclasses
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

import framefeed as ff
from framefeed.tools.demo_videos import write_demo_videos
from framefeed.tools.progress import no_progress
from tests.robots.recorded import unpack_recorded
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# A block fenced "```sh setup" installs or builds in a clone, which `.ci/run` covers. It is not run
# here, so it may hold nothing but these commands.
SETUP = "sh setup"
SETUP_COMMAND = re.compile(
    r"(\w+=\S+ )*(make|cd|git clone|(\S*python3? -m )?pip install|python3? -m venv|\.ci/run"
    r"|benchmarks/run\.sh|\S*python -m benchmarks\S*)( |$)"
)
OPTIONAL = (
    "torch|torchvision|torchcodec|ray|webdataset|transformers|qwen_vl_utils|lightning|accelerate"
    "|pyarrow|pandas|datasets"
)
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
NOT_CODE = {"text", "json", "csv", "toml"}
FENCE = re.compile(r"^ *```(.*)\n((?:.*\n)*?) *```$", re.MULTILINE)


class Block(NamedTuple):
    kind: str
    code: str
    line: int  # of the opening fence


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(found[1].strip(), textwrap.dedent(found[2]), text.count("\n", 0, found.start()) + 1)
        for found in FENCE.finditer(text)
    ]


def run_page(page: Path, folder: Path) -> subprocess.CompletedProcess[str]:
    """Run the blocks in order as one script, whose tracebacks point into the page."""
    script = []
    for kind, code, line in blocks_of(page):
        if kind == "sh":
            installs = re.search(r"^make |pip install", code, re.MULTILINE)
            assert not installs, f"{page.name}:{line}: fence this block as {SETUP!r}"
            shell = ["bash", "-euo", "pipefail", "-c", code]
            code = f"__import__('subprocess').run({shell!r}, check=True)"
        if kind in ("sh", "python"):
            source = "\n" * line + code
            script.append(f"exec(compile({source!r}, {str(page)!r}, 'exec'))")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return subprocess.run(
        [sys.executable, "-c", "\n".join(script)],
        cwd=folder,
        env={**os.environ, **OFFLINE, "PATH": path, "RAY_ADDRESS": "local"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def demo_videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_videos(folder, no_progress)
    return folder


@each_page
@pytest.mark.slow
def test_the_blocks_of_a_page_run(page, demo_videos, tmp_path):
    shutil.copytree(demo_videos, tmp_path / "framefeed-demo" / "videos")
    if page.name == "robots.md":
        unpack_recorded(tmp_path).joinpath("v30_video").rename(tmp_path / "pick-cube")

    done = run_page(page, tmp_path)

    if missing := re.search(f"(?:No module named '|it needs )({OPTIONAL})['.]", done.stderr):
        pytest.skip(f"needs {missing[1]}")
    assert done.returncode == 0, done.stderr[-4000:]


@pytest.mark.parametrize(
    ("last", "complaint"),
    [
        ("```python\nassert seen == open('note').read() == 'x'\n```", ""),
        ("```python\n\nassert seen == 'y'\n```", 'page.md", line 9'),
        ("- In a list:\n  ```sh\n  false | cat\n  true\n  ```", "CalledProcessError"),
    ],
)
def test_blocks_share_names_and_files_and_any_failure_shows(last, complaint, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nseen = 'x'\n```\n```sh\nprintf x > note\n```\n{last}\n")

    done = run_page(page, tmp_path)

    assert (done.returncode != 0) == bool(complaint)
    assert complaint in done.stderr


@each_page
def test_no_code_escapes_being_run(page):
    for kind, code, line in blocks_of(page):
        assert kind in {"python", "sh", SETUP, *NOT_CODE}, f"{page.name}:{line}"
        if kind == SETUP:
            for command in re.split(r"\n|&&", re.sub(r"(^| )#.*", "", code, flags=re.MULTILINE)):
                is_setup = not command.strip() or SETUP_COMMAND.match(command.strip())
                assert is_setup, f"{page.name}:{line}: {command}"


@each_page
def test_links_lead_to_files_and_headings(page):
    prose = FENCE.sub("", page.read_text())
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCE.sub("", target.read_text()), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, link


def test_the_reference_names_everything_public():
    named = set(re.findall(r"`(\w+)[`(]", (ROOT / "docs" / "reference.md").read_text()))
    results = [getattr(ff, name) for name in ff.__all__ if name.endswith(("Report", "Metadata"))]
    attributes = {field.name for result in results for field in dataclasses.fields(result)}
    source = "".join(path.read_text() for path in ROOT.glob("src/framefeed/**/*.py"))
    variables = re.findall(r"FRAMEFEED_[A-Z_]+", source)

    assert {*ff.__all__, *attributes, *variables} - named == set()
