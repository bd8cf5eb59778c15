"""The CUDA back end: NVDEC, through PyAV's hwaccel. It has not run on a GPU."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import av
from av.codec import hwaccel
from av.video.codeccontext import VideoCodecContext

from framefeed._support import pyav
from framefeed.backends.contexts import IdleContexts, as_packet, describe_stream
from framefeed.backends.cuda_reuse import forget_stream, reuse_of
from framefeed.backends.nvidia_driver import CODECS, VIDEO_LIBRARY, DriverError, Gpu
from framefeed.backends.protocol import (
    Backend,
    CodecSpec,
    Data,
    PacketRejectedError,
    SideData,
    UnsupportedStreamError,
    forked_error,
)
from framefeed.bitstream import syntax_for
from framefeed.errors import BackendError
from framefeed.pixels.colour import FULL_RANGE
from framefeed.pixels.pixel_formats import PlanarFormat, planar_format
from framefeed.pixels.tensors import Planes, TensorWriter

_CONTAINERS = "in a container, add `video` to NVIDIA_DRIVER_CAPABILITIES"
# Each idle decoder holds its surfaces in the GPU's memory.
_MAX_IDLE, _MAX_IDLE_PIXELS = 20, 4 * 3840 * 2160
# PyAV would ask FFmpeg for the primary context, which it refuses once PyTorch has started it.
_THIS_THREADS_CONTEXT = {"current_ctx": "1", "primary_ctx": "0"}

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
_TAGS = ("pts", "colorspace", "color_range", "color_primaries", "color_trc")


class _CudaState:
    """What this process has done with CUDA."""

    def __init__(self) -> None:
        self.pid: int | None = None  # once CUDA has been started
        self.gpus: dict[int, Gpu] = {}
        self.starting = threading.Lock()
        self.idle = IdleContexts(_MAX_IDLE, _MAX_IDLE_PIXELS)

    @property
    def forked(self) -> bool:
        return self.pid not in (None, os.getpid())


_state = _CudaState()


def _check_pyav() -> None:
    if pyav.VERSION < pyav.CUDA_VERSION:
        needed = ".".join(map(str, pyav.CUDA_VERSION))
        raise BackendError(
            f"The CUDA back end needs PyAV {needed} or later, and {av.__version__} is installed. "
            f'Run `pip install "av>={needed}"`, or use the "CPU" back end.'
        )
    if "cuda" not in hwaccel.hwdevices_available():
        raise BackendError(
            "This PyAV was built without NVDEC, as its wheels for Arm and macOS are. Build PyAV "
            'against an FFmpeg that has NVDEC, or use the "CPU" back end.'
        )


@contextlib.contextmanager
def _opening(number: int) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, DriverError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BackendError(
            f"CUDA device {number} cannot be opened ({cause}). It needs an NVIDIA GPU with free "
            f"memory: install the NVIDIA driver with libnvcuvid ({_CONTAINERS}), or use the "
            '"CPU" back end.'
        ) from None


@contextlib.contextmanager
def _failing_as(problem: str) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, DriverError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BackendError(
            f'{problem} ({cause}). Check the GPU with nvidia-smi, or pass backend="CPU".'
        ) from None


def _create(codec: str, gpu: Gpu, number: int) -> VideoCodecContext:
    # Owned by the hardware, or PyAV would download every frame, wanted or not.
    settings = hwaccel.HWAccel(
        "cuda",
        device=str(number),
        allow_software_fallback=False,
        is_hw_owned=True,
        options=cast(Any, _THIS_THREADS_CONTEXT),
    )
    with _opening(number), gpu.as_current():
        return cast(VideoCodecContext, av.CodecContext.create(codec, "r", hwaccel=settings))


def _rounded_up(size: tuple[int, int]) -> tuple[int, ...]:
    return tuple(side + side % 2 for side in size)


def _has_odd_surfaces(codec: str, height: int) -> bool:
    """FFmpeg's copy of such a surface takes the chroma from a row too high, and lacks its last."""
    return height % 2 == 1 and codec not in ("h264", "hevc")  # these are cropped from even ones


def _new_context(spec: CodecSpec, number: int, extra_surfaces: int) -> VideoCodecContext:
    context = _create(spec.codec, _state.gpus[number], number)
    if not context.is_hwaccel:  # PyAV then decodes in software, even when told not to
        raise UnsupportedStreamError(f"it has no decoder for {spec.codec}")
    describe_stream(context, spec)
    context.options["extra_hw_frames"] = str(extra_surfaces)
    if _has_odd_surfaces(spec.codec, spec.height):
        context.options["hwaccel_flags"] = "+unsafe_output"  # so frames are NVDEC's own surfaces
    if spec.codec == "av1":  # which would take PyAV's preset "cuda" as settled, and not start NVDEC
        context.pix_fmt = spec.pixel_format or "yuv420p"
    return context


def _exceeded_limit(spec: CodecSpec, gpu: Gpu) -> str | None:
    """Why the GPU can never decode a stream, if that is so."""
    planar = planar_format(spec.pixel_format or "yuv420p")
    assert planar is not None
    try:
        limits = gpu.limits(spec.codec, planar)
    except OSError:  # the device opens without it, and FFmpeg loads it at the first picture
        return f"{VIDEO_LIBRARY} is missing: install it or, {_CONTAINERS}"
    if not limits.is_supported:
        return f"this GPU does not decode {spec.codec} in {spec.pixel_format or 'yuv420p'}"
    width, height = spec.width, spec.height
    blocks = math.ceil(width / 16) * math.ceil(height / 16)
    if width > limits.max_width or height > limits.max_height or blocks > limits.max_macroblocks:
        return (
            f"its pictures are too large: this GPU decodes {spec.codec} up to {limits.max_width}x"
            f"{limits.max_height}, and {256 * limits.max_macroblocks:,} pixels"
        )
    if 0 < width < limits.min_width or 0 < height < limits.min_height:
        least = f"{limits.min_width}x{limits.min_height}"
        return f"its pictures are too small: this GPU decodes {spec.codec} from {least}"
    return None


class CudaPicture(NamedTuple):
    """The top left part of a frame on a GPU, since NVDEC rounds odd sides up."""

    frame: av.VideoFrame  # in host memory if the height is odd
    gpu: Gpu
    pts: int | None
    is_corrupt: bool
    height: int
    width: int

    def downloaded(self, *, is_surface: bool = False) -> av.VideoFrame:
        """FFmpeg's own copy can neither crop nor report a failure."""
        frame, size = self.frame, (self.width, self.height)
        if frame.sw_format is None:
            return frame
        stored = frame.sw_format.name
        with _failing_as("A frame cannot be copied from the GPU"):
            if frame.interlaced_frame:  # PyAV has no other way to a frame with this flag
                host = frame.reformat(*size, format=stored, threads=1)
            else:
                host = av.VideoFrame(*size, stored)
                for tag in _TAGS:
                    setattr(host, tag, getattr(frame, tag))
            self.gpu.download(frame, host, is_surface=is_surface)
        return host.reformat(format=_PLANAR_TWINS.get(stored, stored), threads=1)


class CudaChannel:
    """A decoder whose frames stay on the GPU. Any call may raise `UnsupportedStreamError`."""

    def __init__(self, spec: CodecSpec, number: int) -> None:
        CUDA.check(number)
        self._spec, self._number, self._gpu = spec, number, _state.gpus[number]
        reuse = reuse_of(spec)
        self._key, self._reusable = (reuse.key, number), reuse.key is not None
        self._headers: dict[str, bytes] = {}  # for the next packet
        self._unwanted: set[int | None] = set()  # packets, since the last reset
        self._started = False
        if (idle := _state.idle.take(self._key)) is not None:
            forget_stream(idle, spec, reuse)
            self._headers = {"new_extradata": spec.extradata} if reuse.sends_headers else {}
        self._context = idle or _new_context(spec, number, reuse.extra_surfaces)

    def send(
        self, data: Data, number: int, *, keep: bool = True, side_data: SideData = None
    ) -> list[CudaPicture]:
        side_data, self._headers = {**self._headers, **(side_data or {})}, {}
        if not keep:
            self._unwanted.add(number)
        return self._decode(as_packet(data, number, side_data))

    def drain(self) -> list[CudaPicture]:
        return self._decode(None)

    def _decode(self, packet: av.Packet[Any] | None) -> list[CudaPicture]:
        CUDA.check(self._number)
        reusable, self._reusable = self._reusable, False
        try:
            pictures = list(map(self._picture, self._context.decode(packet)))
        except av.FFmpegError as error:
            CUDA.check_work(self._number)
            if self._started and isinstance(error, av.InvalidDataError):
                raise PacketRejectedError(error.strerror) from None
            raise UnsupportedStreamError(self._refusal(error)) from None
        self._started, self._reusable = True, reusable
        return pictures

    def _picture(self, frame: av.VideoFrame) -> CudaPicture:
        if frame.format.name != "cuda":
            raise UnsupportedStreamError("its profile or size is beyond this GPU")
        spec, size = self._spec, (frame.height, frame.width)
        stated = spec.height, spec.width
        if not all(stated):  # as in a `Channel`, where only the decoder knows
            known = self._context.height, self._context.width
            stated = known if size == _rounded_up(known) else size
            if _has_odd_surfaces(spec.codec, stated[0]):
                raise UnsupportedStreamError("its height is odd, and was not known beforehand")
        # FFmpeg cannot crop a GPU frame's top or left, which shows as another size.
        elif size not in (stated, _rounded_up(stated)):
            raise UnsupportedStreamError("its pictures are not all of the stated size")
        picture = CudaPicture(frame, self._gpu, frame.pts, frame.is_corrupt, *stated)
        if not _has_odd_surfaces(spec.codec, spec.height):
            return picture
        is_wanted = frame.pts not in self._unwanted  # either way, the surface must go back now
        host = picture.downloaded(is_surface=True) if is_wanted else av.VideoFrame(0, 0)
        return picture._replace(frame=host)

    def _refusal(self, error: av.FFmpegError) -> str:
        """FFmpeg gives one error for every reason for which a decoder cannot be made."""
        with _failing_as(f"CUDA device {self._number} has failed"):
            if limit := _exceeded_limit(self._spec, self._gpu):
                return limit
        is_from_driver = isinstance(error, av.error.ExternalError)  # so there is a decoder
        if isinstance(error, MemoryError) or not (self._started or is_from_driver):
            _state.idle.clear()  # which may make room for the next stream
            return "it is within the GPU's limits, so the GPU is probably out of memory"
        return f"its decoder says: {error.strerror}"

    def reset(self) -> None:
        CUDA.check(self._number)
        self._context.flush_buffers()
        self._unwanted.clear()

    def close(self) -> None:
        if self._reusable and not _state.forked:
            self._reusable = False
            self.reset()
            _state.idle.give(self._key, self._context, self._spec.height * self._spec.width)
        with contextlib.suppress(AttributeError):
            del self._context


class CudaBackend(Backend):
    name, torch_type = "CUDA", "cuda"
    cpu_judges_losses = True  # NVDEC's errors do not tell a damaged stream from one beyond the GPU

    def check(self, number: int) -> None:
        if _state.forked:
            raise forked_error(self.name)
        if number in _state.gpus:
            return
        _check_pyav()
        with _state.starting, _opening(number):
            gpu = _state.gpus.get(number) or Gpu(number)
            _state.pid = os.getpid()
            _create("h264", gpu, number)
            _state.gpus[number] = gpu

    def describe(self, number: int) -> str:
        with _opening(number):
            return _state.gpus[number].describe()

    def check_work(self, number: int) -> None:
        with _failing_as(f"CUDA device {number} has failed"):
            _state.gpus[number].check_work()

    def check_stream(self, spec: CodecSpec) -> None:
        """Refuse what is known beforehand. Limits on size and profile show only when decoding."""
        if spec.codec not in CODECS:
            raise UnsupportedStreamError(f"it has no decoder for {spec.codec}")
        planar = planar_format(spec.pixel_format or "yuv420p")
        # NVDEC would give these a chroma that the stream does not have.
        is_mjpeg = spec.codec == "mjpeg"
        if planar is None or planar.model != "yuv" or (is_mjpeg and not planar.shift_y):
            raise UnsupportedStreamError(f"its pixel format is {spec.pixel_format}")
        if syntax_for(spec.codec, spec.extradata).is_monochrome:  # which FFmpeg calls 4:2:0
            raise UnsupportedStreamError("it has no chroma")

    def open_channel(
        self, spec: CodecSpec, number: int, *, tensors: bool, frames: Sequence[int]
    ) -> CudaChannel:
        return CudaChannel(spec, number)

    def download(self, picture: CudaPicture) -> av.VideoFrame:
        return picture.downloaded()

    def write_on_device(self, picture: CudaPicture, writer: TensorWriter, position: int) -> bool:
        frame, device = picture.frame, writer.device
        depth = None if frame.sw_format is None else _EXPORTED_DEPTHS.get(frame.sw_format.name)
        # Of an odd frame, PyAV would leave out the last row or column of chroma.
        if device.type != "cuda" or depth is None or frame.width % 2 or frame.height % 2:
            return False
        torch = sys.modules["torch"]
        # The capsule, because given the plane PyTorch names a stream, which PyAV refuses.
        luma, chroma = (torch.from_dlpack(plane.__dlpack__()) for plane in frame.planes)
        if luma.device != device:
            return False
        if luma.shape != (picture.height, picture.width):
            luma = luma[: picture.height, : picture.width]
        yuv, full_range = PlanarFormat("yuv", depth, 1, 1), frame.color_range == FULL_RANGE
        # FFmpeg fills a frame on the default stream without waiting, and reuses it once dropped.
        stream = torch.cuda.default_stream(device)
        writer.add(Planes((luma, chroma), yuv, frame.colorspace, full_range, stream), position)
        return True


CUDA = CudaBackend()
