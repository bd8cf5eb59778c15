"""What every back end implements."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from av import VideoFrame

from framefeed.errors import BackendError


class CodecSpec(NamedTuple):
    """All that a decoder must know of a stream, so that it needs no container."""

    codec: str  # FFmpeg's name of the format, such as "h264" or "av1"
    extradata: bytes = b""
    width: int = 0  # as stored, before rotation
    height: int = 0
    pixel_format: str | None = None
    colorspace: int = 2  # ITU-T H.273 matrix coefficients; 2 is "unspecified"
    color_range: int = 0  # 0 unspecified, 1 limited, 2 full
    codec_tag: str = ""
    bits_per_sample: int = 0
    reorder_depth: int = 0  # how many pictures may be stored before one that is shown first
    interchangeable: bool = False  # whether a decoder may go on to another stream of this spec


class PacketRejectedError(Exception):
    """The decoder found a packet invalid. The channel is still usable."""


class UnsupportedStreamError(Exception):
    """The device cannot take this stream, which the CPU may. The message says why."""


def forked_error(backend: str) -> BackendError:
    return BackendError(
        f"{backend} was started before this process was forked, and does not survive a fork. "
        'Start processes with "spawn", as Loader does, or pass backend="CPU".'
    )


class PacketChannel(Protocol):
    """Decodes one stream. Each frame's `pts` is the number that its packet was sent with.

    Frames come out in display order, possibly some packets late. A frame that was patched up
    after an error has `is_corrupt` set. One thread uses a channel at a time.
    """

    def send(
        self,
        data: bytes | memoryview,
        number: int,
        *,
        keep: bool = True,
        side_data: Mapping[str, bytes] | None = None,
    ) -> list[VideoFrame]:
        """Decode one packet and return the frames that became ready.

        With `keep=False` the caller will not look at this packet's pixels.
        """

    def drain(self) -> list[VideoFrame]:
        """Return the frames still held back. Only `reset` or `close` may follow."""

    def reset(self) -> None:
        """Forget every picture, to go on from a keyframe."""

    def close(self) -> None:
        """Release the decoder."""
