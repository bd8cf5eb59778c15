"""H.264 of which any clip costs few and cheap decodes."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import Any

import av
from av import VideoCodecContext, VideoFrame
from av.container import OutputContainer
from av.video.stream import VideoStream

from framefeed._support.pyav import packet_side_data
from framefeed.packing.transcode.picture_conversion import PictureConverter
from framefeed.packing.transcode.quality import RateControl

B_FRAMES = 7

_GROUP_FRAMES = 33
_PRESET = "faster"
_X264 = (
    # Only every eighth frame is a reference, so a read decodes those and its own frames.
    f"keyint={_GROUP_FRAMES}:scenecut=0:bframes={B_FRAMES}:b-adapt=0:b-pyramid=none:ref=1",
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
_MAX_PSNR = 60.0  # a flat picture comes out exact, which would make any mean infinite


class Encoder:
    """A video stream of `output`. Each group has an x264 of its own, and so its own quality."""

    def __init__(
        self,
        output: OutputContainer,
        converter: PictureConverter,
        rate: Fraction,
        aspect: Fraction | None,
        quality: RateControl,
    ) -> None:
        self._converter, self._aspect, self._quality = converter, aspect, quality
        self._rate = min(max(rate, Fraction(1)), Fraction(1000)).limit_denominator(1001)
        self._error = self._frames = 0
        stream = output.add_stream("libx264", self._rate)
        assert isinstance(stream, VideoStream)
        self._stream = stream
        self._configure(stream.codec_context)  # this one only writes the header

    @property
    def psnr(self) -> float:
        """Of the frames so far against those given, over all three planes, in dB."""
        return self._psnr(self._error, self._frames)

    def packets(self, pictures: Iterator[VideoFrame]) -> Iterator[av.Packet[Any]]:
        """Their times are frame numbers, so that pauses and repeats do not sway the encoder."""
        frames = map(self._converter.convert, pictures)
        while group := list(islice(frames, _GROUP_FRAMES)):
            while True:
                packets, error = self._encode(group)
                size = sum(packet.size for packet in packets)
                if self._quality.accepts(len(group), size, self._psnr(error, len(group))):
                    break
            self._error += error
            self._frames += len(group)
            yield from packets

    def _encode(self, group: list[VideoFrame]) -> tuple[list[av.Packet[Any]], int]:
        """Also returns the sum of the squared errors."""
        context = av.CodecContext.create("libx264", "w")
        assert isinstance(context, VideoCodecContext)
        self._configure(context)
        packets = []
        for number, frame in enumerate(group, self._frames):
            frame.pts = number
            packets += context.encode(frame)
        packets += context.encode(None)
        error = sum(map(_squared_error, packets))
        packets[0] = _without_signature(packets[0])
        delay = self._frames + len(group) > 1  # a B-frame is decoded after the frame that follows
        for number, packet in enumerate(packets, self._frames):
            packet.stream, packet.dts = self._stream, number - delay
        return packets, error

    def _configure(self, context: VideoCodecContext) -> None:
        converter = self._converter
        context.options = {
            "preset": _PRESET,
            "crf": str(self._quality.crf),
            "flags": "+global_header+psnr",
            "x264-params": ":".join(_X264),
        }
        context.framerate, context.time_base = self._rate, 1 / self._rate
        context.thread_count = 1  # also makes the bytes the same on any number of cores
        context.height, context.width = converter.size
        context.pix_fmt = converter.format
        context.colorspace, context.color_range = converter.matrix, converter.range
        context.color_primaries, context.color_trc = converter.primaries, converter.transfer
        if self._aspect:
            context.sample_aspect_ratio = self._aspect

    def _psnr(self, error: int, frames: int) -> float:
        planes = 3 if self._converter.format == "yuv444p" else 1.5
        samples = frames * math.prod(self._converter.size) * planes
        return min(10 * math.log10(255**2 * samples / max(error, 1e-9)), _MAX_PSNR)


def _squared_error(packet: av.Packet[Any]) -> int:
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
