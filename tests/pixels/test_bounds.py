"""The kernel touches no byte outside its buffers, as AddressSanitizer judges it."""

import os
import shutil
import subprocess
import sys
import sysconfig
from types import SimpleNamespace

import av
import numpy as np
import pytest

from framefeed.pixels import FrameWriter, Geometry, resolve_pixels
from tests.pixels.random_cases import case_of_any_type
from tests.support import ROOT

CASES = 2000
PATHS = ["fastest", "portable"]


@pytest.fixture(scope="module")
def run_sanitized(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("needs GCC on Linux")
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    if not os.path.isabs(runtime):
        pytest.skip("needs GCC's AddressSanitizer runtime, libasan")
    library = tmp_path_factory.mktemp("sanitized") / "_kernel.so"
    flags = ["-fsanitize=address", "-O1", "-g1", "-std=c11", "-shared", "-fPIC"]
    include = f"-I{sysconfig.get_paths()['include']}"
    sources = sorted(ROOT.glob("src/framefeed/pixels/csrc/*.c"))
    subprocess.run(["gcc", *flags, include, *sources, "-lm", "-o", library], check=True)
    environment = {**os.environ, "LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}

    def run(task, path):
        command = [sys.executable, "-m", "tests.pixels.sanitized_run", library, str(task), path]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.slow
def test_random_conversions_stay_inside_their_buffers(run_sanitized, path):
    done = run_sanitized(CASES, path)

    started = done.stdout.split()
    assert done.returncode == 0, f"{started and case_of_any_type(int(started[-1]))}\n{done.stderr}"
    assert len(started) == CASES


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("buffer", "access"), [("plane_memory", "READ"), ("out_memory", "WRITE")])
@pytest.mark.slow
def test_the_sanitizer_notices_one_forbidden_byte(run_sanitized, buffer, access, path):
    done = run_sanitized(buffer, path)

    assert done.returncode != 0
    assert "ERROR: AddressSanitizer" in done.stderr
    assert f"{access} of size" in done.stderr
    assert "csrc/" in done.stderr


def black(height, width):
    return av.VideoFrame.from_ndarray(np.zeros((height * 3 // 2, width), np.uint8), "yuv420p")


@pytest.mark.parametrize("position", [-1, 2])
def test_a_position_outside_the_output_is_refused(position):
    geometry = Geometry(8, 8)
    out = np.zeros((2, 8, 8, 3), np.uint8)
    writer = FrameWriter(resolve_pixels("whole", geometry), geometry, out)

    with pytest.raises(ValueError, match="output buffer"):
        writer.write(black(8, 8), position)


def test_a_plane_smaller_than_its_picture_is_refused():
    geometry, small = Geometry(64, 64), black(8, 8)
    same = {
        name: getattr(small, name) for name in ("format", "planes", "colorspace", "color_range")
    }
    out = np.zeros((1, 64, 64, 3), np.uint8)
    writer = FrameWriter(resolve_pixels("whole", geometry), geometry, out)

    with pytest.raises(ValueError, match="plane is smaller"):
        writer.write(SimpleNamespace(height=64, width=64, interlaced_frame=False, **same), 0)
