"""Packets that are lost, repeated or jumped over give an error or the right frames."""

import functools
import re

import numpy as np
import pytest

import framefeed as ff
from framefeed.video.decoder import video_of
from tests.backends.helpers import decoded, made, packets_of
from tests.support import barcode_video, decode_all, read_barcodes

_OPEN = "keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0:open-gop=1"


@functools.cache
def open_groups(codec, frames=36):
    """The packets, and the frame that each shows. Three pictures lead each later keyframe."""
    options = {"x264-params": _OPEN} if codec == "h264" else {"x265-params": f"{_OPEN}:log-level=0"}
    with ff.VideoDecoder(barcode_video(frames, codec=codec, options=options)) as video:
        return list(zip(video.packets(), video_of(video).index.packet_frames.tolist(), strict=True))


def kept(channel, packets, wanted):
    for packet, frame in packets:
        channel.send(packet, keep=frame in wanted)
    return read_barcodes(channel.finish())


@pytest.mark.parametrize("lost", [1, 2, 6, 12])  # a P-picture, referenced B-pictures, a keyframe
def test_a_lost_h264_reference_is_an_error(backend, lost):
    packets = packets_of(made(24))
    with ff.Channel("h264", backend=backend) as channel:
        with pytest.raises(ff.DamagedFrameError, match=f"packet {lost} follows a reference"):
            decoded(channel, packets[:lost] + packets[lost + 1 :])

        assert read_barcodes(decoded(channel, packets[:3] + packets[5:])) == [0, 2, *range(4, 24)]


@pytest.mark.parametrize("order", [[0, 1, 1, 2], [0, 2, 1, 3]], ids=str)
def test_a_repeated_or_misplaced_h264_reference_is_an_error(order):
    packets = packets_of(made(24))
    with ff.Channel("h264") as channel, pytest.raises(ff.DamagedFrameError, match="out of order"):
        decoded(channel, [packets[number] for number in order])


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_loss_ends_at_an_open_groups_keyframe(request, backend, codec):
    if not request.node.get_closest_marker("hardware"):
        request.getfixturevalue("impatient")  # the double leaves some failures unanswered
    packets = open_groups(codec)
    with ff.Channel(codec, backend=backend) as channel:
        assert kept(channel, [packets[0], *packets[2:]], range(12, 36)) == list(range(12, 36))
        with pytest.raises(ff.DamagedFrameError):
            kept(channel, [packets[0], *packets[2:]], [11])

        assert kept(channel, packets[6:], range(12, 36)) == list(range(12, 36))


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("keyframe", [12, 24, 156])  # far enough for the order count to wrap
@pytest.mark.slow
def test_a_batch_may_jump_to_a_later_keyframe(backend, codec, keyframe):
    packets = open_groups(codec, 168)
    sent = packets[:5] + packets[keyframe - 3 : keyframe + 9]
    wanted = [*range(5), *range(keyframe, keyframe + 9)]
    with ff.Channel(codec, backend=backend) as channel:
        assert kept(channel, sent, wanted) == wanted
        with pytest.raises(ff.DamagedFrameError):
            kept(channel, sent, [keyframe - 1])


def test_a_picture_may_restart_the_count_of_references():
    """No encoder here does so unasked, so a keyframe is rewritten as such a picture."""
    settings = "cabac=0:bframes=0:keyint=6:min-keyint=6:scenecut=0:ref=1"
    source = barcode_video(12, options={"x264-params": settings})
    packets = packets_of(source)
    payload = packets[6].rpartition(b"\0\0\1\x65")[2].replace(b"\0\0\3", b"\0\0")
    bits = "".join(f"{byte:08b}" for byte in payload).rstrip("0")
    start, keyframe_fields = "1" + "0001000" + "1", "0000" + "010" + "00"
    assert bits.startswith(start + keyframe_fields)
    bits = start + "0110" + "1" + "00110" + "1" + bits[len(start + keyframe_fields) :]
    payload = (int(bits, 2) << -len(bits) % 8).to_bytes(-(-len(bits) // 8))
    packets[6] = b"\0\0\0\1\x61" + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", payload)

    with ff.Channel("h264") as channel:
        frames = decoded(channel, packets)

    assert read_barcodes(frames) == list(range(12))
    assert np.abs(frames - np.int16(decode_all(source).frames)).max() <= 3
