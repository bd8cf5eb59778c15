"""`packets()`, judged by a bare decoder that is given nothing else."""

import av
import pytest

import framefeed as ff
from tests.support import CORPUS, read_barcodes
from tests.support.reference import upright


def barcodes_of(packets, codec):
    decoder = av.CodecContext.create({"av1": "libdav1d"}.get(codec, codec), "r")
    frames = [
        frame for packet in [*map(av.Packet, packets), None] for frame in decoder.decode(packet)
    ]
    return read_barcodes(map(upright, frames))


@pytest.mark.parametrize(
    "file",
    [
        "h264_b_pyramid.mp4",
        "edit_list_trim.mp4",  # the hidden packets are included
        "resolution_change.mkv",
        "raw_b_frames.h264",
        "hevc_cra_rasl.mp4",
        "vp8_alt_ref.webm",
        "vp9_alt_ref.webm",
        "av1.mp4",
    ],
)
def test_packets_decode_without_their_container(file):
    with ff.VideoDecoder(CORPUS[file].path) as video:
        packets, codec = list(video.packets()), video.metadata.codec

    assert {type(packet) for packet in packets} == {bytes}
    assert barcodes_of(packets, codec) == list(range(60))
    if codec in ("h264", "hevc"):
        assert all(packet.startswith((b"\0\0\1", b"\0\0\0\1")) for packet in packets)


def test_decoding_can_start_at_a_later_keyframe(video):
    assert barcodes_of(list(video.packets())[24:], "h264") == list(range(24, 60))
