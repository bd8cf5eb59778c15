"""The CUDA back end: NVDEC, through PyAV's hwaccel. It has not run on a GPU."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, cast

import av
from av.codec import hwaccel
from av.video.codeccontext import VideoCodecContext

from framefeed._support import pyav
from framefeed.backends.contexts import IdleContexts, PyAvChannel, describe_stream
from framefeed.backends.protocol import (
    Backend,
    CodecSpec,
    PacketRejectedError,
    UnsupportedStreamError,
    forked_error,
)
from framefeed.bitstream import syntax_for
from framefeed.errors import BackendError
from framefeed.pixels.colour import FULL_RANGE
from framefeed.pixels.pixel_formats import PlanarFormat, planar_format
from framefeed.pixels.tensors import Planes, TensorWriter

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
_EXPORTED_DEPTHS = {"nv12": 8, "p010le": 10, "p016le": 16}  # PyAV has DLPack for no others


class _CudaState:
    """What this process has done with CUDA."""

    def __init__(self) -> None:
        self.pid: int | None = None  # once CUDA has been started
        self.checked: set[int] = set()
        self.idle = IdleContexts(_MAX_IDLE)

    @property
    def forked(self) -> bool:
        return self.pid not in (None, os.getpid())


_state = _CudaState()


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
    if pyav.VERSION < pyav.CUDA_VERSION:
        needed = ".".join(map(str, pyav.CUDA_VERSION))
        raise BackendError(
            f"The CUDA back end needs PyAV {needed} or later, and {av.__version__} is installed. "
            f'Run `pip install "av>={needed}"`, or use the "CPU" back end.'
        )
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
    _state.pid = os.getpid()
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
        CUDA.check(gpu)
        self._spec, self._gpu = spec, gpu
        self._key = spec, gpu, _torch_has_started()
        self._reusable = spec.interchangeable
        idle = _state.idle.take(self._key) if self._reusable else None
        self._context = idle or _new_context(spec, gpu)
        self._started = False

    def _decode(self, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        CUDA.check(self._gpu)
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
        CUDA.check(self._gpu)
        self._context.flush_buffers()

    def close(self) -> None:
        if self._reusable and not _state.forked:
            self._reusable = False
            self.reset()
            _state.idle.give(self._key, self._context)
        with contextlib.suppress(AttributeError):
            del self._context


class CudaBackend(Backend):
    name, torch_type = "CUDA", "cuda"
    cpu_judges_losses = True  # NVDEC's errors do not tell a damaged stream from one beyond the GPU

    def check(self, number: int) -> None:
        if _state.forked:
            raise forked_error(self.name)
        if number not in _state.checked:
            _create("h264", number)
            _state.checked.add(number)

    def check_stream(self, spec: CodecSpec) -> None:
        """Refuse what is known beforehand. Limits on size and profile show only when decoding."""
        if spec.codec not in _CODECS:
            raise UnsupportedStreamError(f"it has no decoder for {spec.codec}")
        planar = planar_format(spec.pixel_format or "yuv420p")
        # NVDEC would give these a chroma that the stream does not have.
        is_mjpeg = spec.codec == "mjpeg"
        if planar is None or planar.model != "yuv" or (is_mjpeg and not planar.shift_y):
            raise UnsupportedStreamError(f"its pixel format is {spec.pixel_format}")
        if syntax_for(spec.codec, spec.extradata).is_monochrome:  # which FFmpeg calls 4:2:0
            raise UnsupportedStreamError("it has no chroma")

    def download(self, picture: av.VideoFrame) -> av.VideoFrame:
        assert picture.sw_format is not None
        stored = picture.sw_format.name
        try:
            return picture.reformat(format=_PLANAR_TWINS.get(stored, stored), threads=1)
        except av.FFmpegError as error:
            raise BackendError(
                f"A frame cannot be copied from the GPU ({error.strerror}). Check the GPU with "
                'nvidia-smi, or pass backend="CPU".'
            ) from None

    def open_channel(
        self, spec: CodecSpec, number: int, *, tensors: bool, frames: Sequence[int]
    ) -> CudaChannel:
        return CudaChannel(spec, number)

    def write_on_device(self, picture: av.VideoFrame, writer: TensorWriter, position: int) -> bool:
        assert picture.sw_format is not None
        device, depth = writer.device, _EXPORTED_DEPTHS.get(picture.sw_format.name)
        # Of an odd size, PyAV would leave out the last row or column of chroma.
        if device.type != "cuda" or depth is None or picture.width % 2 or picture.height % 2:
            return False
        torch = sys.modules["torch"]
        # The capsule, because given the plane PyTorch names a stream, which PyAV refuses.
        luma, chroma = (torch.from_dlpack(plane.__dlpack__()) for plane in picture.planes)
        if luma.device != device:
            return False
        planes, yuv = (luma, chroma[..., 0], chroma[..., 1]), PlanarFormat("yuv", depth, 1, 1)
        full_range = picture.color_range == FULL_RANGE
        # FFmpeg fills a frame on the default stream without waiting, and reuses it once dropped.
        default = torch.cuda.default_stream(device)
        default.wait_stream(torch.cuda.current_stream(device))  # which may still use the result
        with torch.cuda.stream(default):
            writer.write(Planes(planes, yuv, picture.colorspace, full_range), position)
        default.synchronize()
        return True


CUDA = CudaBackend()
