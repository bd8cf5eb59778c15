"""Blanked bytes give an error or the right sound, never other sound."""

import shutil
import subprocess

import numpy as np
import pytest

import framefeed as ff
from tests.support import FFMPEG, FFMPEG_OUTPUT


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
@pytest.mark.parametrize(("name", "codec"), [("a.avi", "pcm_s16le"), ("a.mp4", "libopus")])
def test_no_span_is_other_sound(tmp_path, name, codec):
    sources = "-f lavfi -i testsrc2=s=32x32:d=20 -f lavfi -i aevalsrc=sin(200*t*t):s=48000:d=20"
    video = "-c:v libx264 -x264-params asm=0 -g 125 -sc_threshold 0"
    command = f"{FFMPEG} {sources} {video} -strict -2 -c:a {codec} {FFMPEG_OUTPUT}"
    subprocess.run([*command.split(), tmp_path / name], check=True)
    data = (tmp_path / name).read_bytes()
    at, length = len(data) * 53 // 100, len(data) // 100
    whole = ff.VideoDecoder(data).get_audio()
    video = ff.VideoDecoder(data[:at] + bytes(length) + data[at + length :])

    refused = []
    for second in range(20):
        try:
            span = video.get_audio(second, second + 1)
        except ff.FramefeedError:
            refused.append(second)
            continue
        assert np.allclose(span, whole[:, second * 48_000 :][:, :48_000], atol=0.01), second
    assert refused
    assert set(refused) <= set(range(9, 18))
