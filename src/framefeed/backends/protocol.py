"""What every back end implements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from av import VideoFrame

from framefeed.errors import BackendError
from framefeed.pixels.tensors import TensorWriter

Data: TypeAlias = bytes | memoryview
SideData: TypeAlias = Mapping[str, bytes] | None
"""What a container says beside a packet, by FFmpeg's names, such as "new_extradata"."""
Picture: TypeAlias = Any
"""A decoded picture: a PyAV `VideoFrame`, or a back end's own type with the same `pts`,
`is_corrupt`, `height` and `width`. Only the back end that made it reads its pixels."""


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
        self, data: Data, number: int, *, keep: bool = True, side_data: SideData = None
    ) -> list[Picture]:
        """Decode one packet and return the frames that became ready.

        With `keep=False` the caller will not look at this packet's pixels.
        """

    def drain(self) -> list[Picture]:
        """Return the frames still held back. Only `reset` or `close` may follow."""

    def reset(self) -> None:
        """Forget every picture, to go on from a keyframe."""

    def close(self) -> None:
        """Release the decoder."""


class Backend(Protocol):
    """One kind of decoder. The rest of the library asks it what it can do, never what it is called.

    A subclass inherits the defaults, which suit an accelerator. It must give `name`, `torch_type`
    and `open_channel`. Its devices are numbered from 0.
    """

    name: str
    """What `backend=` takes, in any letter case."""
    torch_type: str
    """PyTorch's name for this kind of device, such as "cuda"."""
    in_host_memory: bool = False
    """Whether it decodes in this process's memory, and so has no devices to choose from."""
    survives_fork: bool = False
    """Whether a forked process can use it after its parent has."""
    max_default_workers: int | None = 4
    """The most workers that a loader starts unasked, since each takes memory on the device."""
    holds_decoders: bool = True
    """Whether a decoder may stay open between the reads of a video."""
    cpu_judges_losses: bool = False
    """Whether a frame that it loses may be sound, so that the CPU should try the stream too."""
    tested_on_hardware: bool = False
    """Whether this release has run on a real device."""

    def check(self, number: int) -> None:
        """Raise a `BackendError` that says what to install, unless this process can use the device.

        It is called before every read, so it must be quick once it has succeeded.
        """
        return None

    def describe(self, number: int) -> str:
        """Name a device that `check` has passed, and its driver, for a report."""
        return ""

    def check_work(self, number: int) -> None:
        """Raise a `BackendError` if work that the device was given has failed unnoticed.

        It is called after every read, and must not wait for the device.
        """
        return None

    def check_stream(self, spec: CodecSpec) -> None:
        """Raise `UnsupportedStreamError` if the description alone rules the stream out."""
        return None

    def open_channel(
        self, spec: CodecSpec, number: int, *, tensors: bool, frames: Sequence[int]
    ) -> PacketChannel:
        """Open a decoder on a device, for a stream that `check_stream` has passed.

        Any call of the channel may still raise `UnsupportedStreamError`.

        Args:
            tensors: Whether the results go into tensors on the same device.
            frames: The frame that each packet shows (in a `Channel`, which has no index, its own
                number), or -1 if it may give no picture.
        """

    def download(self, picture: Picture) -> VideoFrame:
        """Return one of its channels' pictures as a frame in host memory."""
        return cast(VideoFrame, picture)

    def write_on_device(self, picture: Picture, writer: TensorWriter, position: int) -> bool:
        """Give a picture's planes to `writer.add`, or return False to have it downloaded.

        The writer converts a clip at a time, so the planes must stay valid while it holds them.
        """
        return False
