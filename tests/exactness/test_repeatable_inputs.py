"""The videos that the tests generate have the same bytes whatever the CPU and its cores."""

import subprocess
import sys

import pytest

from tests.support import ROOT

PROGRAM = """
import ctypes, hashlib, os, sys
import av
from tests.support import barcode_video

bare = sys.argv[1] == "bare"
if bare:  # one core, and none of FFmpeg's assembly
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    avutil = next(line.split()[-1] for line in open("/proc/self/maps") if "libavutil" in line)
    ctypes.CDLL(avutil).av_force_cpu_flags(0)
for codec, options in [
    ("h264", {"x264-params": "bframes=2" + ":asm=0" * bare}),
    ("hevc", {"x265-params": "log-level=none" + ":asm=0" * bare}),
    ("av1", {"svtav1-params": "tune=1" + ":asm=c" * bare}),
    *((codec, {}) for codec in ("vp8", "vp9", "mpeg4", "mpeg2video")),
]:
    data = barcode_video(14, codec=codec, suffix=".mkv", options=options)
    print(codec, hashlib.sha256(data).hexdigest())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.slow
def test_bytes_depend_on_neither_instructions_nor_cores(monkeypatch):
    def hashes(machine):
        command = [sys.executable, "-c", PROGRAM, machine]
        return subprocess.check_output(command, cwd=ROOT, text=True).splitlines()

    usual = hashes("usual")
    monkeypatch.setenv("VPX_SIMD_CAPS", "0")

    assert len(usual) == 7
    assert hashes("bare") == usual
