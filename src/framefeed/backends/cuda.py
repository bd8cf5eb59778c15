"""The CUDA back end: NVDEC, through PyAV's hwaccel. It has not run on a GPU."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import sys
from collections.abc import Iterator
from typing import Any, cast

import av
from av.codec import hwaccel
from av.video.codeccontext import VideoCodecContext

from framefeed.backends.contexts import IdleContexts, PyAvChannel, describe_stream
from framefeed.backends.protocol import (
    CodecSpec,
    PacketRejectedError,
    UnsupportedStreamError,
    forked_error,
)
from framefeed.errors import BackendError
from framefeed.pixels.pixel_formats import planar_format

_CODECS = frozenset(
    {"h264", "hevc", "av1", "vp8", "vp9", "mpeg1video", "mpeg2video", "mpeg4", "vc1", "wmv3"}
    | {"mjpeg"}
)
_VIDEO_LIBRARY = "nvcuvid.dll" if sys.platform == "win32" else "libnvcuvid.so.1"
_CONTAINERS = "in a container, add `video` to NVIDIA_DRIVER_CAPABILITIES"
_MAX_IDLE = 4  # each holds its surfaces in the GPU's memory

# PyAV asks for the primary context, which FFmpeg refuses once another library has started it.
_PRIMARY_CONTEXT: dict[str, str] = {}
_TORCH_CONTEXT = {"current_ctx": "1", "primary_ctx": "0"}
_OWN_CONTEXT = {"primary_ctx": "0"}

# Rearranged without loss, so that the kernel sees what a software decoder would give it.
_PLANAR_TWINS = {
    "nv12": "yuv420p",
    "nv16": "yuv422p",
    "p010le": "yuv420p10le",
    "p012le": "yuv420p12le",
    "p016le": "yuv420p16le",
    "p210le": "yuv422p10le",
}


class _Process:
    """What this process has done with CUDA."""

    def __init__(self) -> None:
        self.pid: int | None = None  # once CUDA has been started
        self.checked: set[int] = set()
        self.idle = IdleContexts(_MAX_IDLE)

    @property
    def forked(self) -> bool:
        return self.pid not in (None, os.getpid())


_process = _Process()


def check(gpu: int) -> None:
    """Raise unless this process can open the GPU."""
    if _process.forked:
        raise forked_error("CUDA")
    if gpu not in _process.checked:
        _create("h264", gpu)
        _process.checked.add(gpu)


def check_stream(spec: CodecSpec) -> None:
    """Refuse what is known beforehand. Limits on size and profile show only when decoding."""
    if spec.codec not in _CODECS:
        raise UnsupportedStreamError(f"it has no decoder for {spec.codec}")
    planar = planar_format(spec.pixel_format or "yuv420p")
    # NVDEC would give these a chroma that the stream does not have.
    if planar is None or planar.model != "yuv" or (spec.codec == "mjpeg" and not planar.shift_y):
        raise UnsupportedStreamError(f"its pixel format is {spec.pixel_format}")


def download(frame: av.VideoFrame) -> av.VideoFrame:
    """A GPU frame in host memory."""
    assert frame.sw_format is not None
    stored = frame.sw_format.name
    try:
        return frame.reformat(format=_PLANAR_TWINS.get(stored, stored), threads=1)
    except av.FFmpegError as error:
        raise BackendError(
            f"A frame cannot be copied from the GPU ({error.strerror}). Check the GPU with "
            'nvidia-smi, or pass backend="CPU".'
        ) from None


def _torch_has_started() -> bool:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda is not None and bool(cuda.is_initialized())


@contextlib.contextmanager
def _context_choices(gpu: int) -> Iterator[list[dict[str, str]]]:
    if not _torch_has_started():
        yield [_PRIMARY_CONTEXT, _OWN_CONTEXT]
        return
    torch = sys.modules["torch"]
    with torch.cuda.device(gpu):
        torch.zeros(1, device=f"cuda:{gpu}")  # only real work makes the context this thread's
        yield [_TORCH_CONTEXT]


def _create(codec: str, gpu: int) -> VideoCodecContext:
    try:
        with _context_choices(gpu) as (*firsts, last):
            for options in firsts:
                try:
                    return _create_in(options, codec, gpu)
                except av.FFmpegError as error:
                    if error.errno != errno.ENOTSUP:
                        raise
            return _create_in(last, codec, gpu)
    except (av.FFmpegError, RuntimeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise BackendError(
            f"CUDA device {gpu} cannot be opened ({cause}). It needs an NVIDIA GPU with free "
            f"memory: install the NVIDIA driver with libnvcuvid ({_CONTAINERS}), or use the "
            '"CPU" back end.'
        ) from None


def _create_in(options: dict[str, str], codec: str, gpu: int) -> VideoCodecContext:
    # Owned by the hardware, or PyAV would download every frame, wanted or not.
    settings = hwaccel.HWAccel(
        "cuda",
        device=str(gpu),
        allow_software_fallback=False,
        is_hw_owned=True,
        options=cast(Any, options),
    )
    context = av.CodecContext.create(codec, "r", hwaccel=settings)
    _process.pid = os.getpid()
    return cast(VideoCodecContext, context)


def _new_context(spec: CodecSpec, gpu: int) -> VideoCodecContext:
    context = _create(spec.codec, gpu)
    if not context.is_hwaccel:  # PyAV then decodes in software, even when told not to
        raise UnsupportedStreamError(f"it has no decoder for {spec.codec}")
    describe_stream(context, spec)
    return context


def _refusal(error: av.FFmpegError) -> str:
    """The device opens without the video library, which FFmpeg loads at the first picture."""
    try:
        ctypes.CDLL(_VIDEO_LIBRARY)
    except OSError:
        return f"{_VIDEO_LIBRARY} is missing: install it or, {_CONTAINERS}"
    return f"its decoder says: {error.strerror}"


class CudaChannel(PyAvChannel):
    """A decoder whose frames stay on the GPU. Any call may raise `UnsupportedStreamError`."""

    def __init__(self, spec: CodecSpec, gpu: int) -> None:
        check(gpu)
        self._spec, self._gpu = spec, gpu
        self._key = spec, gpu, _torch_has_started()
        self._reusable = spec.interchangeable
        idle = _process.idle.take(self._key) if self._reusable else None
        self._context = idle or _new_context(spec, gpu)
        self._started = False

    def _decode(self, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        check(self._gpu)
        reusable, self._reusable = self._reusable, False
        try:
            frames = self._context.decode(packet)
        except av.FFmpegError as error:
            if self._started and isinstance(error, av.InvalidDataError):
                raise PacketRejectedError(error.strerror) from None
            raise UnsupportedStreamError(_refusal(error)) from None
        for frame in frames:
            if frame.format.name != "cuda":
                raise UnsupportedStreamError("its profile or size is beyond this GPU")
            # FFmpeg cannot crop a GPU frame's top or left, which shows as another size.
            size = self._spec.width, self._spec.height
            if all(size) and size != (frame.width, frame.height):
                raise UnsupportedStreamError("its pictures are not all of the stated size")
        self._started, self._reusable = True, reusable
        return frames

    def reset(self) -> None:
        check(self._gpu)
        self._context.flush_buffers()

    def close(self) -> None:
        if self._reusable and not _process.forked:
            self._reusable = False
            self.reset()
            _process.idle.give(self._key, self._context)
        with contextlib.suppress(AttributeError):
            del self._context
