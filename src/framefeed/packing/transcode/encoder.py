"""Encodes pictures in closed groups, each at a quality of its own."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import av
from av import VideoCodecContext, VideoFrame
from av.container import OutputContainer
from av.video.stream import VideoStream

from framefeed.packing.transcode.picture_conversion import PictureConverter
from framefeed.packing.transcode.quality import QualityControl

_MAX_FRAMES_JUDGED = 33
_MAX_PSNR = 60.0  # a flat picture comes out exact, which would make any mean infinite


class Encoder(ABC):
    """A video stream of `output`. Each group has a codec context, and so a quality, of its own."""

    codec: ClassVar[str]
    b_frames: ClassVar[int]
    """How many frames lie between two references. A read decodes only those that it wants."""
    group_frames: ClassVar[int]
    """From one keyframe to the next, unless the caller says otherwise."""
    plain: ClassVar[bool] = False
    """Whether it takes only 4:2:0 pictures of limited range."""

    def __init__(
        self,
        output: OutputContainer,
        converter: PictureConverter,
        rate: Fraction,
        aspect: Fraction | None,
        quality: QualityControl,
        group_frames: int | None = None,
    ) -> None:
        self._converter, self._aspect, self._quality = converter, aspect, quality
        self._group_frames = group_frames or self.group_frames
        self._rate = min(max(rate, Fraction(1)), Fraction(1000)).limit_denominator(1001)
        self._error = self._frames = 0
        stream = output.add_stream(self.codec, self._rate)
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
        while group := list(islice(frames, self._group_frames)):
            if not self._frames and len(group) > self.b_frames + 1:
                self._quality.begin(partial(self._estimated_psnr, group))
            while True:
                packets = self._encode(group)
                errors = self._squared_errors(group, packets)
                packets = list(map(self._stored, packets))
                size = sum(packet.size for packet in packets)
                if self._quality.accepts(len(group), size, self._worst_psnr(errors)):
                    break
            # A B-frame is decoded after the frame that follows.
            delay = self._frames + len(group) > 1
            for number, packet in enumerate(packets, self._frames):
                packet.stream, packet.dts = self._stream, number - delay
                yield packet
            self._error += sum(errors)
            self._frames += len(group)

    @abstractmethod
    def _options(self) -> dict[str, str]:
        """The codec's options, at the present quality."""

    @abstractmethod
    def _squared_errors(self, group: list[VideoFrame], packets: list[av.Packet[Any]]) -> list[int]:
        """For each frame, summed over its samples."""

    def _stored(self, packet: av.Packet[Any]) -> av.Packet[Any]:
        """A packet as it is to be written."""
        return packet

    def _encode(self, group: list[VideoFrame]) -> list[av.Packet[Any]]:
        context = av.CodecContext.create(self.codec, "w")
        assert isinstance(context, VideoCodecContext)
        self._configure(context)
        packets, unit = [], 1 / self._rate
        for number, frame in enumerate(group, self._frames):
            frame.pts, frame.time_base = number, unit
            packets += context.encode(frame)
        return packets + context.encode(None)

    def _configure(self, context: VideoCodecContext) -> None:
        converter = self._converter
        context.options = self._options()
        context.framerate, context.time_base = self._rate, 1 / self._rate
        context.thread_count = 1  # also makes the bytes the same on any number of cores
        context.height, context.width = converter.size
        context.pix_fmt = converter.format
        context.colorspace, context.color_range = converter.matrix, converter.range
        context.color_primaries, context.color_trc = converter.primaries, converter.transfer
        if self._aspect:
            context.sample_aspect_ratio = self._aspect

    def _estimated_psnr(self, group: list[VideoFrame]) -> float:
        """That of the middle frame, as a B-frame that is as far from its references as any."""
        middle, reach = len(group) // 2, (self.b_frames + 1) // 2
        trial = [group[middle - reach], group[middle], group[middle + reach]]
        return self._psnr(self._squared_errors(trial, self._encode(trial))[1], 1)

    def _worst_psnr(self, errors: list[int]) -> float:
        """A long group is judged in pieces, or its easy frames could hide its hard ones."""
        length = math.ceil(len(errors) / math.ceil(len(errors) / _MAX_FRAMES_JUDGED))
        pieces = (errors[start : start + length] for start in range(0, len(errors), length))
        return min(self._psnr(sum(piece), len(piece)) for piece in pieces)

    def _psnr(self, error: int, frames: int) -> float:
        planes = 3 if self._converter.format == "yuv444p" else 1.5
        samples = frames * math.prod(self._converter.size) * planes
        return min(10 * math.log10(255**2 * samples / max(error, 1e-9)), _MAX_PSNR)
