"""Builds the stand-in for NVIDIA's driver, and runs checks in processes that load it."""

import ctypes
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import av
import numpy as np

import framefeed as ff

_SOURCE = Path(__file__).with_name("csrc") / "nvidia.c"
_ENTRY_POINT = re.compile(rb"(?<=\0)cu(?:vid)?[A-Z]\w+(?=\0)")
_SEARCH_PATH = "LD_LIBRARY_PATH"


def build(folder):
    """FFmpeg refuses a driver that lacks any function whose name it holds, so those get stubs."""
    loaded = re.findall(r"/.*/libav(?:util|codec)\b.*", Path("/proc/self/maps").read_text())
    names = {name for path in set(loaded) for name in _ENTRY_POINT.findall(Path(path).read_bytes())}
    unused = sorted(names - set(re.findall(rb"^int (cu\w+)\(", _SOURCE.read_bytes(), re.M)))
    stubs = folder / "unused.c"
    stubs.write_bytes(
        b"extern _Atomic int rules_broken;\n"
        + b"".join(b"int %s(void) { rules_broken++; return 801; }\n" % name for name in unused)
    )
    library = folder / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-O1", "-o", library, _SOURCE, stubs], check=True)
    (folder / "libnvcuvid.so.1").symlink_to(library)
    return folder


def run(folder, check):
    """Call `check(driver)` in a new process."""
    code = (
        f"from {__name__} import main; from {check.__module__} import {check.__name__} as check; "
        "main(check)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, _SEARCH_PATH: f"{folder}:{os.environ.get(_SEARCH_PATH, folder)}"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def main(check):
    warnings.simplefilter("error", ff.BackendWarning)
    driver = Driver()
    check(driver)
    assert (driver.rules_broken, driver.contexts_destroyed) == (0, 0)


class Driver:
    """The stand-in's variables, as attributes."""

    def __init__(self):
        vars(self)["library"] = ctypes.CDLL("libcuda.so.1")

    def __getattr__(self, name):
        return ctypes.c_int.in_dll(self.library, name).value

    def __setattr__(self, name, value):
        ctypes.c_int.in_dll(self.library, name).value = value


def gradient(height, width):
    """The picture that the stand-in gives, whatever the stream holds."""
    frame = av.VideoFrame(width, height, "yuv420p")
    y, x = np.mgrid[:height, :width]
    for plane, levels in zip(
        frame.planes, (60 + (x + 2 * y) % 128, 110 + x % 40, 100 + y % 50), strict=True
    ):
        rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
        rows[:, : plane.width] = levels[: plane.height, : plane.width]
    return frame
