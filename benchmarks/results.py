"""What a workload reports, and the file that keeps it."""

from __future__ import annotations

import json
import os
import platform
import sys
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import av

from benchmarks.timing import Rounds

SAVED = Path(__file__).with_name("results.json")
_FORMAT_VERSION = 1
_PACKAGES = ("framefeed", "av", "numpy", "torch", "torchcodec", "decord", "video_reader-rs")


@dataclass
class Result:
    """One row of a table.

    With `rival`, `value` is that rival's time over framefeed's, and the row is charted.
    Without, it is any figure that `task` explains. A `Rounds` brings its range with it.
    """

    name: str
    task: str
    value: float
    target: float
    at_most: bool = False  # whether the target is a ceiling
    rival: str | None = None  # a key of `milliseconds`
    milliseconds: dict[str, float] = field(default_factory=dict)  # per request, by contender
    over_floor: float | None = None
    notes: list[str] = field(default_factory=list)
    range: tuple[float, float] | None = None  # of `value` over the rounds

    def __post_init__(self) -> None:
        if isinstance(self.value, Rounds) and self.value.values.size > 1:
            self.range = float(self.value.values.min()), float(self.value.values.max())

    @property
    def met(self) -> bool:
        return self.value <= self.target if self.at_most else self.value >= self.target


@dataclass
class Run:
    """The results of one workload, with the conditions under which it ran."""

    conditions: dict[str, Any]
    results: list[Result]


def describe_machine() -> dict[str, Any]:
    """The hardware, and the versions of everything that is measured."""
    versions = {"Python": platform.python_version()}
    versions |= {package: metadata.version(package) for package in _PACKAGES}
    versions["FFmpeg in PyAV"] = av.ffmpeg_version_info
    if torchcodec := sys.modules.get("torchcodec"):
        libraries = torchcodec._core.get_ffmpeg_library_versions()
        versions["FFmpeg for TorchCodec"] = libraries["ffmpeg_version"]
    return {
        "processor": _processor(),
        "cores": len(os.sched_getaffinity(0)),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": versions,
    }


def _processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def load(path: Path) -> dict[str, Run]:
    """The saved runs, by workload."""
    saved = json.loads(path.read_text())
    if saved.get("version") != _FORMAT_VERSION:
        raise SystemExit(f"{path} is not a results file of version {_FORMAT_VERSION}.")
    return {
        name: Run(run["conditions"], [Result(**result) for result in run["results"]])
        for name, run in saved["workloads"].items()
    }


def save(path: Path, name: str, run: Run) -> None:
    """Replace one workload's run in the file, and keep the others."""
    runs = (load(path) if path.exists() else {}) | {name: run}
    workloads = {name: asdict(run) for name, run in runs.items()}
    text = json.dumps({"version": _FORMAT_VERSION, "workloads": workloads})
    rounded = json.loads(text, parse_float=lambda digits: float(f"{float(digits):.4g}"))
    path.write_text(json.dumps(rounded, indent=2) + "\n")
