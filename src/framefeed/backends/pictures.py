"""Writes the pictures of any back end into host memory or into a tensor on a device."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from framefeed.backends.protocol import Backend, Picture
from framefeed.errors import BackendError
from framefeed.pixels import FrameWriter, Geometry, Pixels, array_dtype
from framefeed.pixels.tensors import GROUP_PIXELS, TensorWriter

_MAX_HELD_PIXELS = 2 * GROUP_PIXELS


def is_on_device(value: object) -> bool:
    """Whether this is a tensor outside host memory."""
    return not getattr(value, "is_cpu", True)


def is_bfloat16(value: object) -> bool:
    """Whether this is a tensor of the one type that NumPy lacks."""
    return str(getattr(value, "dtype", None)) == "torch.bfloat16"


def torch_device(name: str, device: object) -> str:
    """Check that PyTorch can use a device, start it, and return its name with its number."""
    try:
        torch = importlib.import_module("torch")
        if str(device).startswith("npu") and not hasattr(torch, "npu"):
            importlib.import_module("torch_npu")
        return str(torch.empty(1, device=device).device)
    except ImportError as error:
        package = "framefeed[torch]" if error.name == "torch" else "it"
        raise BackendError(
            f"{name}: device={device!r} needs {error.name}, which is missing. Install {package}, "
            "or leave `device` out to get NumPy arrays."
        ) from None
    except Exception as error:  # PyTorch has a different type for each kind of device
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise BackendError(
            f"{name}: device={device!r} cannot be used ({cause}). Install its driver and a PyTorch "
            "built for it, or leave `device` out to get NumPy arrays."
        ) from None


def results_device(name: str, device: object) -> str | None:
    """As `torch_device`, but None for a `device=` that asks for NumPy arrays."""
    return None if device is None or str(device) == "cpu" else torch_device(name, device)


def new_tensor(shape: Sequence[int], dtype: str, device: str) -> Any:
    """An uninitialised tensor on a device that `torch_device` has checked."""
    torch = importlib.import_module("torch")
    return torch.empty(tuple(shape), dtype=getattr(torch, dtype), device=device)


def as_tensor(array: NDArray[Any], dtype: str) -> Any:
    """A tensor of `dtype` that shares the memory of an array of `array_dtype(dtype)`."""
    torch = importlib.import_module("torch")
    return torch.from_numpy(array).view(getattr(torch, dtype))


def bfloat16_bits(tensor: Any) -> NDArray[np.uint16]:
    """An array that shares the memory of a bfloat16 tensor on the CPU."""
    return np.asarray(tensor.view(importlib.import_module("torch").uint16).numpy())


def copy_into(out: Any, frames: Any) -> None:
    """Copy between arrays and tensors, wherever each of them is."""
    if isinstance(out, np.ndarray):
        out[...] = frames if isinstance(frames, np.ndarray) else frames.cpu().numpy()
    elif isinstance(frames, np.ndarray):
        out.copy_(as_tensor(frames, "bfloat16" if is_bfloat16(out) else frames.dtype.name))
    else:
        out.copy_(frames)


class PictureWriter:
    """Fills the frames of `out`, shaped `pixels.shape(T)`: a C-contiguous array, or a tensor."""

    def __init__(self, pixels: Pixels, geometry: Geometry, out: Any) -> None:
        self._pixels, self._out = pixels, out
        self.tensors = None
        """What converts a picture on the device, if `out` is a tensor."""
        if not isinstance(out, np.ndarray):
            self.tensors = TensorWriter(pixels, geometry, out)
            out = self._staged = np.empty(pixels.shape(1), array_dtype(pixels.dtype))
        self._kernel = FrameWriter(pixels, geometry, out)
        self.needs_kernel = geometry.hdr is not None or pixels.color == "rgba"
        """Whether the request has a step that `tensors` lacks."""

    def write(self, frame: VideoFrame, position: int) -> None:
        """Convert a frame that is in host memory."""
        if self.tensors is None:
            self._kernel.write(frame, position)
            return
        self.tensors.discard(position)
        self._kernel.write(frame, 0)
        time_axis = self._pixels.layout.index("T")
        copy_into(self._out.narrow(time_axis, position, 1), self._staged)


class PictureRouter:
    """Takes the pictures of one read to their writers, on the device where that can be.

    Those wait to be converted a clip at a time, so the results are whole only after `finish`.
    """

    def __init__(self) -> None:
        self._waiting: dict[TensorWriter, None] = {}  # an ordered set
        self._held_pixels = 0  # at most

    def write(
        self, backend: Backend, picture: Picture, places: Sequence[tuple[PictureWriter, int]]
    ) -> None:
        """Convert a picture for each writer and position, downloading it at most once."""
        frame = None
        for writer, position in places:
            tensors = None if writer.needs_kernel else writer.tensors
            if tensors is not None and backend.write_on_device(picture, tensors, position):
                self._waiting[tensors] = None
            else:
                frame = frame or backend.download(picture)
                writer.write(frame, position)
        self._held_pixels += picture.height * picture.width
        if self._held_pixels >= _MAX_HELD_PIXELS:  # many clips may each hold a few pictures
            self.finish()

    def finish(self) -> None:
        """Convert the pictures that are waiting."""
        waiting, self._waiting, self._held_pixels = self._waiting, {}, 0
        for tensors in waiting:
            tensors.flush()
