"""The CPU back end, on PyAV."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import Any, cast

import av
from av.video.codeccontext import VideoCodecContext

from framefeed._support.pyav import INVENTS_HEVC_REFERENCES
from framefeed._support.shortage import is_shortage
from framefeed.backends.contexts import IdleContexts, PyAvChannel, as_packet, describe_stream
from framefeed.backends.protocol import Backend, CodecSpec, Data, PacketRejectedError, SideData
from framefeed.bitstream.hevc_references import HevcReferences

_DECODER_NAMES = {"av1": "libdav1d"}

# A new decoder spends longer on page faults than on a keyframe.
_idle_contexts = IdleContexts(max_count=8, max_pixels=3840 * 2160)
os.register_at_fork(after_in_child=_idle_contexts.clear)


def _new_context(spec: CodecSpec, threads: int) -> VideoCodecContext:
    name = _DECODER_NAMES.get(spec.codec, spec.codec)
    context = cast(VideoCodecContext, av.CodecContext.create(name, "r"))
    describe_stream(context, spec, threads=threads)
    context.bits_per_coded_sample = spec.bits_per_sample
    if spec.pixel_format:
        context.pix_fmt = spec.pixel_format
    return context


class CpuChannel(PyAvChannel):
    """A software decoder. One with several threads must be closed before a `fork`."""

    def __init__(self, spec: CodecSpec, *, threads: int = 1) -> None:
        self._spec = spec
        self._reusable = spec.interchangeable and threads == 1
        idle = _idle_contexts.take(spec) if self._reusable else None
        self._context = idle or _new_context(spec, threads)
        is_blind = INVENTS_HEVC_REFERENCES and spec.codec == "hevc"
        self._references = HevcReferences(spec.extradata) if is_blind else None

    def send(
        self, data: Data, number: int, *, keep: bool = True, side_data: SideData = None
    ) -> list[av.VideoFrame]:
        if self._references is not None:
            if side_data and "new_extradata" in side_data:
                self._references.configure(side_data["new_extradata"])
            if not self._references.admits(bytes(data)):
                raise PacketRejectedError("a picture that it refers to is missing")
        return self._decode(as_packet(data, number, side_data))

    def _decode(self, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        try:
            return self._context.decode(packet)
        except av.FFmpegError as error:
            self._reusable = False
            if is_shortage(error):
                raise MemoryError("There is not enough memory to decode the video.") from error
            raise PacketRejectedError(error.strerror) from None

    def reset(self) -> None:
        self._context.flush_buffers()
        if self._references is not None:
            self._references.reset()

    def close(self) -> None:
        if self._reusable:
            self._reusable = False
            self.reset()
            _idle_contexts.give(self._spec, self._context, self._spec.width * self._spec.height)
        with contextlib.suppress(AttributeError):
            del self._context


class CpuBackend(Backend):
    name, torch_type = "CPU", "cpu"
    in_host_memory = survives_fork = tested_on_hardware = True
    max_default_workers = None

    def open_channel(
        self, spec: CodecSpec, number: int, *, tensors: bool, frames: Sequence[int]
    ) -> CpuChannel:
        return CpuChannel(spec)


CPU = CpuBackend()
"""The back end that takes over every stream that another refuses."""
