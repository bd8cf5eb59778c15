"""What the self-test reports, in words that are safe to paste in public."""

from __future__ import annotations

import os
import platform
import re
from dataclasses import dataclass
from importlib import metadata
from typing import Literal

import av

from framefeed._support.cores import usable_cores

Outcome = Literal["passed", "failed", "unsupported", "skipped"]

_PATH = re.compile(r"""(?<![\w/])(?:~|\.{1,2})?/[^\s'"():,]+(?: [^\s'"():,/]+/[^\s'"():,]*)*""")
_LONGEST_DETAIL = 400


@dataclass(frozen=True)
class BackendCheck:
    """One check of one back end."""

    name: str
    outcome: Outcome
    """It is "unsupported" if the device lacks an optional codec, and "skipped" without PyTorch."""
    detail: str
    """What was measured, or what went wrong."""
    seconds: float


@dataclass(frozen=True)
class CheckedBackend:
    """What `check_backends` found of one back end."""

    name: str
    usable: bool
    problem: str | None
    """Why it cannot be used, and what to install."""
    tested_on_hardware: bool
    """Whether this release of the back end had run on a real device when it was made."""
    device: str
    """The device and its driver, as they name themselves."""
    checks: tuple[BackendCheck, ...]
    ok: bool
    """Whether no check failed. A back end whose driver is not installed has no checks."""


@dataclass(frozen=True)
class SelfTestReport:
    """What `check_backends` found. It holds no path, and no name of a user or a machine."""

    versions: dict[str, str]
    backends: tuple[CheckedBackend, ...]
    seconds: float
    ok: bool
    """Whether no check of any back end failed."""


def versions() -> dict[str, str]:
    """The software and the kind of machine, without importing any optional library."""
    found = {"Python": platform.python_version()}
    for package in ("framefeed", "av", "numpy", "torch", "torch_npu"):
        for installed in metadata.distributions(name=package):
            found.setdefault(package, installed.version)
    found["libavcodec"] = ".".join(map(str, av.library_versions["libavcodec"]))
    found["system"] = f"{platform.system()} {platform.machine()}, {usable_cores()} cores"
    return found


def anonymous(text: str) -> str:
    """A message on one line, without its paths and without the user's or the machine's name."""
    text = _PATH.sub("<path>", " ".join(text.split()))
    home = os.path.basename(os.path.expanduser("~"))
    for name in (platform.node(), home, os.environ.get("USER"), os.environ.get("LOGNAME")):
        if name and len(name) > 2:
            text = re.sub(rf"\b{re.escape(name)}\b", "<name>", text)
    return text[:_LONGEST_DETAIL]
