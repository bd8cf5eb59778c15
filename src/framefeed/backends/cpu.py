"""The CPU back end, on PyAV."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Mapping
from typing import Any, cast

import av
from av.codec.context import Flags
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.video.codeccontext import VideoCodecContext

from framefeed.backends.base import CodecSpec, PacketRejectedError
from framefeed.limits import PICTURE_PIXELS

_DECODER_NAMES = {"av1": "libdav1d"}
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


def _new_context(spec: CodecSpec, threads: int) -> VideoCodecContext:
    name = _DECODER_NAMES.get(spec.codec, spec.codec)
    context = cast(VideoCodecContext, av.CodecContext.create(name, "r"))
    configure(context, spec.codec, threads=threads)
    context.extradata = spec.extradata or None
    context.width, context.height = spec.width, spec.height
    context.colorspace, context.color_range = spec.colorspace, spec.color_range
    context.bits_per_coded_sample = spec.bits_per_sample
    context.reorder_depth = spec.reorder_depth
    if spec.pixel_format:
        context.pix_fmt = spec.pixel_format
    if spec.codec_tag:
        context.codec_tag = spec.codec_tag
    return context


class _IdleContexts:
    """Decoders kept between videos: a new one spends longer on page faults than on a keyframe."""

    _MAX_COUNT = 8
    _MAX_PIXELS = 3840 * 2160

    def __init__(self) -> None:
        self.clear()
        os.register_at_fork(after_in_child=self.clear)

    def clear(self) -> None:
        self._lock = threading.RLock()  # re-entered when garbage collection closes a decoder
        self._idle: list[tuple[CodecSpec, VideoCodecContext]] = []

    def take(self, spec: CodecSpec) -> VideoCodecContext | None:
        with self._lock:
            for entry in self._idle[::-1]:
                if entry[0] == spec and entry in self._idle:
                    self._idle.remove(entry)
                    return entry[1]
        return None

    def give(self, spec: CodecSpec, context: VideoCodecContext) -> None:
        with self._lock:
            self._idle.append((spec, context))
            while (
                len(self._idle) > self._MAX_COUNT
                or sum(each.width * each.height for each, _ in self._idle) > self._MAX_PIXELS
            ):
                del self._idle[0]


_idle_contexts = _IdleContexts()


class CpuChannel:
    """A software decoder. One with several threads must be closed before a `fork`."""

    def __init__(self, spec: CodecSpec, *, threads: int = 1) -> None:
        self._spec = spec
        self._reusable = spec.interchangeable and threads == 1
        idle = _idle_contexts.take(spec) if self._reusable else None
        self._context = idle or _new_context(spec, threads)

    def send(
        self,
        data: bytes | memoryview,
        number: int,
        *,
        keep: bool = True,
        side_data: Mapping[str, bytes] | None = None,
    ) -> list[av.VideoFrame]:
        packet = av.Packet(len(data))  # a copy, for the zero padding that FFmpeg reads into
        packet.update(cast(bytes, data))
        packet.pts = number
        if side_data:
            _attach(packet, side_data)
        return self._decode(packet)

    def drain(self) -> list[av.VideoFrame]:
        return self._decode(None)

    def _decode(self, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        try:
            return self._context.decode(packet)
        except av.FFmpegError as error:
            self._reusable = False
            raise PacketRejectedError(error.strerror) from None

    def reset(self) -> None:
        self._context.flush_buffers()

    def close(self) -> None:
        if self._reusable:
            self._reusable = False
            self.reset()
            _idle_contexts.give(self._spec, self._context)
        with contextlib.suppress(AttributeError):
            del self._context


def _attach(packet: av.Packet[Any], side_data: Mapping[str, bytes]) -> None:
    for kind, content in side_data.items():
        if kind in KEYFRAME_MARK:
            packet.is_keyframe = True
            continue
        code = packet_sidedata_type_from_literal(cast(Any, kind))
        entry = cast(Any, PacketSideData)(code, len(content))
        entry.update(content)
        packet.set_sidedata(entry, move=True)
