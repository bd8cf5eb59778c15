"""Lost sound raises, and the rest stays readable at its own time."""

import random
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose

import framefeed as ff
from tests.audio.helpers import audio_packets, film, sweep

RATE = 48_000


def offset_at(data, seconds):
    packets = [each for each in audio_packets(data) if each[1] is not None]
    return next(offset for time, offset, _ in packets if time - packets[0][0] >= seconds)


def assert_lost_only_around(damaged, data, seconds, intact):
    video, original = ff.VideoDecoder(bytes(damaged)), ff.VideoDecoder(data)
    for span in [(0, None), (seconds - 0.2, seconds + 0.4)]:
        with pytest.raises(ff.DamagedAudioError, match=r"sound from \d.* is damaged"):
            video.get_audio(*span)
    for start in intact:
        span = start, start + 1
        assert_allclose(video.get_audio(*span), original.get_audio(*span), 0, 2e-3)


@pytest.mark.parametrize("codec", ["aac", "libmp3lame", "ac3", "flac"])
@pytest.mark.parametrize("seconds", [2, 8])
@pytest.mark.slow
def test_a_packet_that_cannot_be_decoded(codec, seconds):
    data = film("mp4", codec, sweep(12, RATE), RATE)
    damaged = bytearray(data)
    _, offset, size = next(each for each in audio_packets(data) if each[0] >= seconds)
    if codec in ("ac3", "flac"):
        damaged[offset + size // 2] ^= 1  # which only a checksum shows
    else:
        damaged[offset : offset + size] = b"\x01" * size
    assert_lost_only_around(damaged, data, seconds, [seconds - 1.1, seconds + 0.4, 10.5])


@pytest.mark.parametrize("container", ["matroska", "mpegts", "flv", "avi"])
@pytest.mark.slow
def test_a_stretch_that_the_demuxer_skips(container):
    data = film(container, "libmp3lame", sweep(16, RATE), RATE)
    start, stop = offset_at(data, 3), offset_at(data, 3.8)
    damaged = data[:start] + bytes(stop - start) + data[stop:]
    assert_lost_only_around(damaged, data, 3.3, [0.5, 12, 14.5])


def test_damage_that_lasts_to_the_end():
    data = film("mp4", "aac", sweep(4, RATE), RATE)
    damaged = bytearray(data)
    for seconds, offset, size in audio_packets(data):
        if seconds > 3:
            damaged[offset : offset + size] = b"\x01" * size
    assert_lost_only_around(damaged, data, 3.5, [1.5])


@pytest.mark.parametrize("container", ["mp4", "matroska", "avi"])
@pytest.mark.slow
def test_a_file_cut_short_gives_what_remains_and_no_more(container, tmp_path):
    path = tmp_path / "whole"
    options = {"movflags": "frag_keyframe+delay_moov"} if container == "mp4" else None
    path.write_bytes(data := film(container, "libmp3lame", sweep(12, RATE), RATE, options=options))
    video, whole = ff.VideoDecoder(data[: offset_at(data, 8.5) + 50]), ff.VideoDecoder(data)
    remains = video.get_audio()
    assert 7.5 < remains.shape[1] / RATE < 9
    assert_allclose(
        remains[:, : -RATE // 20], whole.get_audio()[:, : remains.shape[1] - RATE // 20], 0, 1e-6
    )
    for span in [(8, 10), (10, 11)]:
        with pytest.raises(ff.DamagedAudioError, match="cut short"):
            video.get_audio(*span)


def test_a_broadcast_may_begin_and_end_in_the_middle_of_a_packet():
    data = film("mpegts", "aac", sweep(8, RATE), RATE)
    sound = ff.VideoDecoder(data[188 * 101 : -188 * 51]).get_audio()
    assert sound.shape[1] > 4 * RATE and np.abs(sound).max() < 0.35


def test_an_unknown_codec():
    data = film("matroska", "flac", sweep(1)).replace(b"A_FLAC", b"A_WHAT")
    with pytest.raises(ff.VideoError, match="codec that cannot be decoded"):
        ff.VideoDecoder(data).get_audio()


@pytest.mark.parametrize(
    ("container", "codec"),
    [("mp4", "aac"), ("webm", "libopus"), ("mpegts", "ac3"), ("avi", "pcm_u8"), ("flv", "aac")],
)
@pytest.mark.slow
def test_changed_bytes_end_in_sound_or_an_error_of_ours(container, codec):
    data, results = film(container, codec, sweep(9, RATE, 1), RATE), 0
    for seed in range(25):
        rng, damaged = random.Random(seed), bytearray(data)
        for _ in range(rng.choice([2, 40])):
            near = rng.randrange(3000)
            damaged[rng.choice([near, -near, rng.randrange(len(data))])] = rng.randrange(256)
        with suppress(ff.FramefeedError):
            video = ff.VideoDecoder(bytes(damaged))
            assert video.get_audio(7, 8, sample_rate=8000, channels=2).shape == (2, 8000)
            results += 1
    assert results
