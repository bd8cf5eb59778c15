"""A frame that is stored as two fields counts once, and lasts as long as both."""

import pytest

import framefeed as ff
from tests.pictures.making import ffmpeg
from tests.support import shared_path
from tests.support.fields import field_coded


def timing(source):
    about = ff.VideoDecoder(source).metadata
    return about.num_frames, about.average_fps, about.duration_seconds


@pytest.mark.parametrize("whole", [(), range(0, 30, 2), range(5), range(5, 30), range(30)])
@pytest.mark.parametrize("rate", [(25, 1), (30000, 1001)])
def test_a_raw_stream_that_mixes_frames_and_fields(rate, whole):
    fps = rate[0] / rate[1]

    assert timing(field_coded(30, rate, whole)) == pytest.approx((30, fps, 30 / fps))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "flv"])
@pytest.mark.parametrize("rate", [(25, 1), (30000, 1001)])
def test_containers(rate, suffix, tmp_path):
    path = ffmpeg("-f h264 -i - -c copy", tmp_path / "a.mp4", field_coded(30, rate))
    if suffix != "mp4":
        path = ffmpeg(f"-i {path} -c copy", tmp_path / f"a.{suffix}")

    count, fps, seconds = timing(path)

    assert count == 30
    assert fps == pytest.approx(rate[0] / rate[1], abs=0.02)
    assert seconds == pytest.approx(30 * rate[1] / rate[0], abs=0.001)


def test_a_stream_with_b_fields():
    assert timing(shared_path("faults", "videos", "paff.h264")) == (50, 25, 2)
