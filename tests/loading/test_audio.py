"""The sound of clips, judged by where clicks fall."""

import numpy as np
import pytest

import framefeed as ff
from tests.loading.helpers import one
from tests.support import CLICK_TOLERANCE, write_video

RATE = 8000
AUDIO = {"sample_rate": RATE, "channels": 2}


@pytest.fixture(scope="module")
def clicking(tmp_path_factory):
    """Two seconds at 25 fps."""
    return write_video(tmp_path_factory.mktemp("audio") / "clicks.mp4", 50, clicks=[0.1, 0.9, 1.8])


def click_seconds(sound):
    return (np.abs(sound[..., 0, :]) > 0.3).argmax(axis=-1) / RATE


@pytest.mark.parametrize("workers", [0, 1])
def test_sound_starts_with_its_clip_and_is_evened_out(clicking, workers):
    dataset = [ff.Sample(clicking, frame_range=span) for span in [(20, 30), (44, 50)]]
    options = {"audio": AUDIO, "batch_size": 2, "shuffle": False, "workers": workers}
    (batch,) = ff.Loader(dataset, ff.UniformFrames(2), **options)
    assert batch.audio.shape == (2, 2, 3200) and batch.audio.dtype == np.float32
    assert batch.audio_lengths.tolist() == [3200, 1920] and not batch.audio[1, :, 1920:].any()
    np.testing.assert_allclose(click_seconds(batch.audio), [0.1, 0.04], atol=CLICK_TOLERANCE)


def test_each_view_has_its_own_sound(clicking):
    batch = one(ff.Sample({"front": clicking}), ff.EvenClips(10, views=2), audio=AUDIO)
    heard = click_seconds(batch.audio["front"])
    np.testing.assert_allclose(heard, [[0.1, 0.2]], atol=CLICK_TOLERANCE)


def test_sound_is_read_only_when_asked_for(clicking):
    assert one(clicking, ff.EvenClips(5)).audio is None
    assert one(clicking, ff.EvenClips(5), audio=True).audio.shape == (1, 1, 9600)


def test_a_video_without_sound_has_length_zero_if_the_channels_are_given(clicking, video_path):
    dataset = [ff.Sample(video_path), ff.Sample(clicking)]
    options = {"batch_size": 2, "shuffle": False, "workers": 0}
    (batch,) = ff.Loader(dataset, ff.EvenClips(5, views=2), audio=AUDIO, **options)
    assert batch.audio.shape == (2, 2, 2, 1600) and not batch.audio[0].any()
    assert batch.audio_lengths.tolist() == [[0, 0], [1600, 1600]]
    with pytest.raises(ff.NoAudioStreamError):
        one(video_path, ff.EvenClips(5), audio=True)
