"""H.264 of which any clip costs few and cheap decodes."""

from __future__ import annotations

import struct
from typing import Any

import av
from av import VideoFrame

from framefeed._support.pyav import packet_side_data
from framefeed.packing.transcode.encoder import Encoder

_PRESET = "faster"
_B_FRAMES, _GROUP_FRAMES = 7, 33
_X264 = (
    f"keyint={_GROUP_FRAMES}:scenecut=0:bframes={_B_FRAMES}:b-adapt=0:b-pyramid=none:ref=1",
    # Tools that cost the decoder far more time than they save bytes.
    "cabac=0:no-deblock=1:weightp=0:weightb=0",
    # The viewer is a model: spend bits on fidelity, not on what looks sharp.
    "psy=0:aq-mode=0:subme=7",
    # The header is then the same at any quality: for all groups, and for videos of one size and
    # rate, which can share a decoder.
    "stitchable=1",
    # Without it the bytes differ between processors, and on some even between runs.
    "cpu-independent=1",
)
_START_CODE = b"\x00\x00\x01"
_SEI = 6


class H264Encoder(Encoder):
    """The compact profile."""

    codec = "libx264"
    b_frames, group_frames = _B_FRAMES, _GROUP_FRAMES

    def _options(self) -> dict[str, str]:
        return {
            "preset": _PRESET,
            "crf": str(self._quality.crf),
            "flags": "+global_header+psnr",
            "x264-params": ":".join(_X264),
        }

    def _squared_errors(self, group: list[VideoFrame], packets: list[av.Packet[Any]]) -> list[int]:
        return list(map(_reported_error, packets))

    def _stored(self, packet: av.Packet[Any]) -> av.Packet[Any]:
        return _without_signature(packet) if packet.pts == self._frames else packet


def _reported_error(packet: av.Packet[Any]) -> int:
    """As x264 measured it. FFmpeg puts a sum for each plane after eight bytes of other figures."""
    statistics = packet_side_data(packet, "quality_stats")
    assert statistics is not None
    return sum(struct.unpack_from("<3Q", statistics, 8))


def _without_signature(keyframe: av.Packet[Any]) -> av.Packet[Any]:
    """x264 starts its output with 700 bytes of text."""
    units = bytes(keyframe).split(_START_CODE)[1:]
    packet = av.Packet(b"".join(_START_CODE + unit for unit in units if unit[0] & 31 != _SEI))
    packet.pts, packet.is_keyframe = keyframe.pts, True
    return packet
