"""The few calls of NVIDIA's driver that PyAV does not make, or whose results it does not tell."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_ubyte, c_uint, c_ushort, c_void_p
from functools import cache
from typing import Any

from av import VideoFrame

from framefeed.pixels.pixel_formats import PlanarFormat

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
VIDEO_LIBRARY = "nvcuvid.dll" if sys.platform == "win32" else "libnvcuvid.so.1"

CODECS = {
    **{"mpeg1video": 0, "mpeg2video": 1, "mpeg4": 2, "vc1": 3, "wmv3": 3, "h264": 4, "mjpeg": 5},
    **{"hevc": 8, "vp8": 9, "vp9": 10, "av1": 11},
}
"""NVDEC's number for each codec that it has."""

_NOT_READY = 600
_SLEEP_WHILE_WAITING = 4  # CU_CTX_SCHED_BLOCKING_SYNC; by default a waiting thread spins
_HOST, _DEVICE = 1, 2
_DEFAULT_STREAM = c_void_p()  # the only one that PyAV lets FFmpeg use

_load = cache(ctypes.CDLL)


class DriverError(Exception):
    """A call of the driver has failed."""


class _CopySide(ctypes.Structure):
    _fields_ = (
        *(("x", c_size_t), ("y", c_size_t), ("kind", c_int)),
        *(("host", c_void_p), ("device", c_void_p), ("array", c_void_p), ("pitch", c_size_t)),
    )


class _Copy(ctypes.Structure):
    """CUDA_MEMCPY2D."""

    _fields_ = (("source", _CopySide), ("to", _CopySide), ("bytes", c_size_t), ("rows", c_size_t))


class DecoderLimits(ctypes.Structure):
    """CUVIDDECODECAPS: what a GPU decodes of one codec, chroma format and depth."""

    _fields_ = (
        *(("codec", c_int), ("chroma", c_int), ("extra_bits", c_uint), ("unused", c_uint * 3)),
        *(("is_supported", c_ubyte), ("engines", c_ubyte), ("outputs", c_ushort)),
        *(("max_width", c_uint), ("max_height", c_uint), ("max_macroblocks", c_uint)),
        *(("min_width", c_ushort), ("min_height", c_ushort), ("reserved", c_uint * 11)),
    )


def _call(name: str, *arguments: Any, library: str = _LIBRARY, allowed: int = 0) -> None:
    code = getattr(_load(library), name)(*arguments)
    if code not in (0, allowed):
        text = ctypes.c_char_p()
        _load(_LIBRARY).cuGetErrorString(code, byref(text))
        raise DriverError(f"{name} gave code {code}, {(text.value or b'unknown').decode()}")


class Gpu:
    """A GPU's primary context, which is also PyTorch's. It is held for the life of the process.

    FFmpeg alone would make and destroy one with each decoder. Any call may raise `DriverError`,
    or `OSError` if a library is missing.
    """

    def __init__(self, number: int) -> None:
        self._device, self._context = c_int(), c_void_p()
        flags, is_active = c_uint(), c_int()
        _call("cuInit", 0)
        _call("cuDeviceGet", byref(self._device), number)
        _call("cuDevicePrimaryCtxGetState", self._device, byref(flags), byref(is_active))
        if not is_active.value:
            _call("cuDevicePrimaryCtxSetFlags", self._device, _SLEEP_WHILE_WAITING)
        _call("cuDevicePrimaryCtxRetain", byref(self._context), self._device)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Make the context this thread's."""
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def describe(self) -> str:
        name, version = ctypes.create_string_buffer(256), c_int()
        _call("cuDeviceGetName", name, len(name), self._device)
        _call("cuDriverGetVersion", byref(version))
        major, minor = divmod(version.value // 10, 100)
        return f"{name.value.decode()}, driver for CUDA {major}.{minor}"

    def check_work(self) -> None:
        """Raise if earlier work has failed, without waiting for any. FFmpeg's copies never tell."""
        with self.as_current():
            _call("cuStreamQuery", _DEFAULT_STREAM, allowed=_NOT_READY)

    def download(self, frame: VideoFrame, host: VideoFrame, *, is_surface: bool = False) -> None:
        """Fill `host` with the top left part of a frame on the GPU.

        `is_surface` says that the frame is NVDEC's own, whose planes begin on even rows.
        """
        first, rows = frame.planes[0].buffer_ptr, frame.height + frame.height % 2
        with self.as_current():
            for number, (source, to) in enumerate(zip(frame.planes, host.planes, strict=True)):
                pitch = source.line_size
                address = first + number * rows * pitch if is_surface else source.buffer_ptr
                copy = _Copy(
                    _CopySide(kind=_DEVICE, device=address, pitch=pitch),
                    _CopySide(kind=_HOST, host=to.buffer_ptr, pitch=to.line_size),
                    min(pitch, to.line_size),
                    to.height,
                )
                _call("cuMemcpy2DAsync_v2", byref(copy), _DEFAULT_STREAM)
            _call("cuStreamSynchronize", _DEFAULT_STREAM)

    def limits(self, codec: str, planar: PlanarFormat) -> DecoderLimits:
        chroma = 1 if planar.shift_y else 2 if planar.shift_x else 3
        limits = DecoderLimits(CODECS[codec], chroma, planar.depth - 8)
        with self.as_current():
            _call("cuvidGetDecoderCaps", byref(limits), library=VIDEO_LIBRARY)
        return limits
