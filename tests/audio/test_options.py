"""Rates, channels, bounds and bad arguments; sharing a decoder."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import framefeed as ff
from tests.audio.helpers import cut, film, sweep


@pytest.fixture(scope="module")
def video():
    """Twelve seconds of the stereo sweep, as PCM at 44.1 kHz."""
    return ff.VideoDecoder(film("mov", "pcm_s16le", sweep(12)))


def test_the_result_is_a_plain_array(video):
    sound = video.get_audio(1, 1.5)
    assert (sound.shape, sound.dtype) == ((2, 22_050), np.float32)
    assert sound.flags.c_contiguous and sound.flags.writeable
    assert video.get_audio(3, 3).shape == video.get_audio(99).shape == (2, 0)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_101, 48_000, 96_000])
def test_resampling_gives_the_sound_at_that_rate_with_no_delay(video, rate):
    ideal, whole = sweep(12, rate), video.get_audio(sample_rate=rate)
    assert_allclose(whole[:, 200:-200], ideal[:, 200:-200], 0, 3e-4)
    for first in (0, 7 * rate + 13, 11 * rate + 999):
        span = video.get_audio(first / rate, first / rate + 0.5, sample_rate=rate)
        assert_allclose(span, cut(whole, first, rate // 2), 0, 1e-5)


def test_resampling_removes_what_the_lower_rate_cannot_hold():
    tone = 0.9 * np.sin(2 * np.pi * 12_000 * np.arange(44_100, dtype=np.float64)[None] / 44_100)
    video = ff.VideoDecoder(film("mov", "pcm_s16le", tone))
    assert np.abs(video.get_audio(0.1, 0.9, sample_rate=16_000)).max() < 1e-3


def test_mono_is_the_mean_of_stereo_and_stereo_repeats_mono(video):
    assert_allclose(video.get_audio(1, 2, channels=1)[0], video.get_audio(1, 2).mean(0), 0, 1e-6)
    mono = ff.VideoDecoder(film("mov", "pcm_s16le", sweep(1, channels=1)))
    assert_array_equal(mono.get_audio(channels=2), mono.get_audio().repeat(2, axis=0))


@pytest.mark.parametrize("channels", [6, 8])
def test_surround_keeps_its_sides_and_its_speech_and_cannot_clip(channels):
    sound = np.zeros((channels, 44_100), np.float32)
    sound[:, :100] = 0.999
    sound[np.arange(channels), 200 + np.arange(channels)] = 0.5  # each loudspeaker in turn
    video = ff.VideoDecoder(film("matroska", "flac", sound))
    assert_allclose(video.get_audio(), sound, 0, 1e-4)
    stereo = video.get_audio(channels=2)
    assert_allclose(stereo[:, :100], 0.999, 0, 1e-4)
    left, right, centre, bass = stereo[:, 200:204].T
    assert left[0] == right[1] > centre[0] == centre[1] > 0 == left[1] == right[0] == bass.max()


def test_a_track_that_changes_its_rate_and_channels_keeps_the_first():
    parts = [film("mpegts", "ac3", sweep(4, 48_000, 1), 48_000, start=10)]
    parts += [film("mpegts", "ac3", sweep(4, 32_000, 2), 32_000, start=14)]
    sound = ff.VideoDecoder(b"".join(parts)).get_audio()
    assert sound.shape == (1, 8 * 48_000)
    assert_allclose(sound[0, 240_000:336_000], sweep(4, 48_000)[:, 48_000:144_000].mean(0), 0, 0.02)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"start": 2, "stop": 1}, ValueError),
        ({"start": float("nan")}, ValueError),
        ({"stop": float("inf")}, ValueError),
        ({"stop": 10**400}, ValueError),
        ({"start": "1"}, TypeError),
        ({"sample_rate": 0}, ValueError),
        ({"sample_rate": 16_000.5}, TypeError),
        ({"channels": 0}, ValueError),
        ({"channels": True}, TypeError),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_arguments_are_named(video, options, error):
    with pytest.raises(error, match=next(iter(options))) as raised:
        video.get_audio(**options)
    assert isinstance(raised.value, ff.OptionError)


def test_an_absurd_span_is_refused(video):
    with pytest.raises(ff.LimitError, match="FRAMEFEED_MAX_RESULT_BYTES"):
        video.get_audio(0, 1e8)


def test_a_video_without_sound_says_so(video_path):
    with pytest.raises(ff.NoAudioStreamError, match=r"barcodes\.mp4.*has_audio"):
        ff.VideoDecoder(video_path).get_audio()


def test_a_track_with_no_packets_is_silent():
    data = film("matroska", "aac", sweep(1), moved=lambda seconds: None)
    assert_array_equal(ff.VideoDecoder(data).get_audio(), np.zeros((2, 44_100)))


def test_threads_copies_and_forks_hear_the_same(video):
    def read(start, video=video):
        return video.get_audio(start, start + 0.5)

    starts = [9, 1, 7, 11, 6, 8] * 3
    expected = [read(start) for start in starts]
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(read, starts)), expected)
    assert_array_equal(read(9, pickle.loads(pickle.dumps(video))), expected[0])
    if not (child := os.fork()):
        try:
            os._exit(0 if np.array_equal(read(9), expected[0]) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
