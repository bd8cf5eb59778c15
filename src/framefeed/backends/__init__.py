"""The channel: packets in, identified frames out."""

from __future__ import annotations

from framefeed.backends.choice import backend_name, get_video_backend, set_video_backend
from framefeed.backends.cpu import CpuChannel
from framefeed.backends.fallback import BackendWarning
from framefeed.backends.protocol import (
    CodecSpec,
    PacketChannel,
    PacketRejectedError,
    UnsupportedStreamError,
)

__all__ = [
    "BackendWarning",
    "CodecSpec",
    "CpuChannel",
    "PacketChannel",
    "PacketRejectedError",
    "UnsupportedStreamError",
    "backend_name",
    "get_video_backend",
    "set_video_backend",
]
