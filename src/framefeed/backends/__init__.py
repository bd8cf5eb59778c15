"""The channel: packets in, identified frames out."""

from __future__ import annotations

from framefeed.backends.base import CodecSpec, PacketChannel, PacketRejectedError
from framefeed.backends.cpu import CpuChannel
from framefeed.errors import OptionError

__all__ = ["CodecSpec", "PacketChannel", "PacketRejectedError", "backend_name", "open_channel"]


def backend_name(name: str | None) -> str:
    """The canonical spelling of a back end's name; None is the default one."""
    if name is None or str(name).upper() == "CPU":
        return "CPU"
    raise OptionError(f'backend={name!r} is not a known back end. Use "CPU".')


def open_channel(backend: str, spec: CodecSpec, *, threads: int = 1) -> PacketChannel:
    """A channel for one stream, ready for a keyframe."""
    return CpuChannel(spec, threads=threads)
