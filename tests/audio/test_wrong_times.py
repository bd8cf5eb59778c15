"""Packets whose timestamps cannot be true."""

import struct

import numpy as np
import pytest

import framefeed as ff
from tests.audio.helpers import decode_sound, film, lateness, sweep
from tests.support import shared_path

RATE = 44_100
SOUND = sweep(8, channels=1)


def with_pace(avi, factor):
    """An AVI whose header makes each chunk of sound last `factor` times as long as it does."""
    at = avi.index(b"auds") + 20
    scale, rate = struct.unpack_from("<II", avi, at)
    return avi[:at] + struct.pack("<II", round(scale * 100 * factor), rate * 100) + avi[at + 8 :]


@pytest.fixture(scope="module")
def avi():
    return film("avi", "libmp3lame", SOUND)


@pytest.mark.parametrize("factor", [0.01, 0.75, 2])
def test_an_avi_whose_header_has_the_wrong_pace(avi, factor):
    expected = decode_sound(avi)[0]

    with ff.VideoDecoder(with_pace(avi, factor)) as video:
        assert np.allclose(
            video.get_audio(7, 7.5), expected[:, 7 * RATE :][:, : RATE // 2], atol=1e-4
        )
        assert np.allclose(video.get_audio(0, 8), expected[:, : 8 * RATE], atol=1e-4)


def test_such_sound_survives_transcoding(avi, tmp_path):
    ff.pack([ff.Sample(with_pace(avi, 0.01))], tmp_path / "pack", transcode=True, workers=0)

    heard = ff.open_dataset(tmp_path / "pack")[0].open().get_audio(6, 7)

    assert lateness(heard, decode_sound(avi)[0], 6 * RATE) == 0


@pytest.mark.parametrize(
    "moved",
    [lambda time: -0.9 * time, lambda time: 0.95 * (5 - time) * (5 < time < 6.5)],
    ids=["throughout", "for a while"],
)
@pytest.mark.parametrize("container", ["matroska", "nut"])
def test_crowded_timestamps_lose_no_sound(container, moved):
    with ff.VideoDecoder(film(container, "pcm_s16le", SOUND, moved=moved)) as video:
        assert np.allclose(video.get_audio(6, 7), SOUND[:, 6 * RATE : 7 * RATE], atol=1e-4)
        assert np.allclose(video.get_audio(), SOUND, atol=1e-4)


def test_gaps_after_every_packet_are_kept_if_the_pictures_bear_them_out():
    data = film("matroska", "pcm_s16le", SOUND[:, : 2 * RATE], seconds=4, moved=lambda time: time)

    assert np.abs(ff.VideoDecoder(data).get_audio(3, 3.5)).max() > 0.2


def test_a_real_avi():
    path = shared_path("real", "androidx_media", "sample-with-large-length.avi")
    expected = decode_sound(path.read_bytes())[0]

    heard = ff.VideoDecoder(path).get_audio()

    assert heard.shape[1] > 1.9 * RATE
    assert np.allclose(heard[:, : expected.shape[1]], expected[:, : heard.shape[1]], atol=1e-4)
