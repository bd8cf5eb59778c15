"""Frames by time."""

import numpy as np
import pytest

import framefeed as ff
from tests.support import CORPUS, barcode_video, read_barcodes


def test_timestamps_are_float_seconds(video):
    assert video.timestamps.dtype == np.float64
    np.testing.assert_allclose(video.timestamps, np.arange(60) / 25, atol=1e-9)


def test_times_count_from_the_first_frame():
    with ff.VideoDecoder(CORPUS["mpeg2_late_start.ts"].path) as video:
        assert 600 <= video.metadata.start_seconds < 602
        assert read_barcodes(video.get_frames_played_at([0, 1])) == [0, 25]


def test_a_time_finds_the_frame_on_screen(video):
    assert video.indices_at([0, 0.039, 0.04, 2.399, 1.0]).tolist() == [0, 0, 1, 59, 25]


def test_each_frames_own_time_finds_it_despite_rounding():
    with ff.VideoDecoder(barcode_video(60, rate=30000 / 1001)) as video:
        assert video.indices_at(video.timestamps).tolist() == list(range(60))
        assert video.indices_at(np.arange(60) * (1001 / 30000)).tolist() == list(range(60))


def test_a_frame_stays_on_screen_through_a_pause():
    # Frame 39 starts at 2.3 s and frame 40 at 3.5 s.
    with ff.VideoDecoder(CORPUS["variable_rate.mp4"].path) as video:
        assert read_barcodes(video.get_frames_played_at([0.39, 2.3, 3.49, 3.5])) == [19, 39, 39, 40]
        assert video.indices_at([3.49], tolerance=0.02).tolist() == [40]


def test_with_a_tolerance_the_nearest_start_wins(video):
    frames = video.get_frames_played_at([0.039, 0.041, -0.001], tolerance=0.002, size=72)

    assert frames.shape == (3, 72, 128, 3)
    assert read_barcodes(frames) == [1, 1, 0]


def test_no_times_give_no_frames(video):
    assert video.get_frames_played_at([]).shape == (0, 144, 256, 3)


@pytest.mark.parametrize("seconds", [-0.01, 2.4, np.inf, np.nan])
def test_a_time_outside_the_video_is_refused(video, seconds):
    with pytest.raises(ff.FrameNotFoundError, match=r"barcodes\.mp4.*2\.4 s"):
        video.get_frames_played_at([0, seconds])


def test_a_time_beyond_the_tolerance_is_refused(video):
    with pytest.raises(ff.FrameNotFoundError, match=r"within 0\.005 s of 0\.05 s.*0\.04 s"):
        video.indices_at([0.05], tolerance=0.005)


@pytest.mark.parametrize("codec", ["mpeg1video", "h264"])
@pytest.mark.parametrize("copies", [1, 2])
def test_mpeg_ps_stamps_few_small_frames_and_may_be_joined(codec, copies):
    data = barcode_video(70, codec=codec, size=(48, 64), suffix=".vob", gop=20) * copies

    with ff.VideoDecoder(data) as video:
        np.testing.assert_allclose(video.timestamps, np.arange(70 * copies) / 25, atol=0.045)
