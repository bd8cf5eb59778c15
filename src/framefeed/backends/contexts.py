"""What the back ends that decode through a PyAV codec context share."""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any

import av
from av.codec.context import Flags
from av.video.codeccontext import VideoCodecContext

from framefeed._support.pyav import set_packet_side_data
from framefeed.backends.protocol import CodecSpec, Data, SideData
from framefeed.limits import PICTURE_PIXELS

# These hide errors unless told to stop at them; the others flag the frames that they patch up.
_SILENT_ON_ERRORS = frozenset({"hevc", "mjpeg"})

KEYFRAME_MARK = {"keyframe": b""}
"""Side data for a container's keyframe flag. PNG adds a picture without it to the one before."""


def configure(context: VideoCodecContext, codec: str, *, threads: int = 1) -> None:
    """Set up a decoder so that it reports damage and returns frames as early as it can."""
    context.thread_count = threads
    if threads > 1:
        context.thread_type = "FRAME"
    context.flags |= Flags.unaligned  # or a left crop is rounded down to an aligned address
    context.options = {"max_pixels": str(min(PICTURE_PIXELS.value, 2**31 - 1))}
    if codec in _SILENT_ON_ERRORS:
        context.options["err_detect"] = "explode"
    if codec == "av1" and threads == 1:
        context.options["max_frame_delay"] = "1"


def describe_stream(context: VideoCodecContext, spec: CodecSpec, *, threads: int = 1) -> None:
    """Configure a bare decoder, and tell it what a container would."""
    configure(context, spec.codec, threads=threads)
    context.extradata = spec.extradata or None
    context.width, context.height = spec.width, spec.height
    context.colorspace, context.color_range = spec.colorspace, spec.color_range
    context.options["has_b_frames"] = str(spec.reorder_depth)
    if spec.codec_tag:
        context.codec_tag = spec.codec_tag


class IdleContexts:
    """Decoders that are kept between videos. When there are too many, the oldest is dropped."""

    def __init__(self, max_count: int, max_pixels: float = math.inf) -> None:
        self._max_count, self._max_pixels = max_count, max_pixels
        self.clear()

    def clear(self) -> None:
        self._lock = threading.RLock()  # re-entered when garbage collection closes a decoder
        self._idle: list[tuple[Hashable, VideoCodecContext, int]] = []

    def take(self, key: Hashable) -> VideoCodecContext | None:
        with self._lock:
            for entry in self._idle[::-1]:
                if entry[0] == key and entry in self._idle:
                    self._idle.remove(entry)
                    return entry[1]
        return None

    def give(self, key: Hashable, context: VideoCodecContext, pixels: int = 0) -> None:
        with self._lock:
            self._idle.append((key, context, pixels))
            while (
                len(self._idle) > self._max_count
                or sum(entry[2] for entry in self._idle) > self._max_pixels
            ):
                del self._idle[0]


class PyAvChannel(ABC):
    """The half of a `PacketChannel` that wraps bytes as PyAV's packets."""

    def send(
        self, data: Data, number: int, *, keep: bool = True, side_data: SideData = None
    ) -> list[av.VideoFrame]:
        return self._decode(as_packet(data, number, side_data))

    def drain(self) -> list[av.VideoFrame]:
        return self._decode(None)

    @abstractmethod
    def _decode(self, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        """Pass a packet, or the end of the stream, to the context."""


def as_packet(data: Data, number: int, side_data: SideData) -> av.Packet[Any]:
    """A packet whose timestamp is its number."""
    packet = av.Packet(len(data))  # a copy, for the zero padding that FFmpeg reads into
    packet.update(data)  # type: ignore[arg-type]
    packet.pts = number
    if side_data:
        _attach(packet, side_data)
    return packet


def _attach(packet: av.Packet[Any], side_data: Mapping[str, bytes]) -> None:
    for kind, content in side_data.items():
        if kind in KEYFRAME_MARK:
            packet.is_keyframe = True
        else:
            set_packet_side_data(packet, kind, content)
