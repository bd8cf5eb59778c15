"""Writes the pictures of any back end into host memory or into a tensor on a device."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from av import VideoFrame

from framefeed.backends import cuda
from framefeed.backends.ascend.session import RgbPicture
from framefeed.errors import BackendError, OptionError
from framefeed.pixels import FrameWriter, Geometry, Pixels
from framefeed.pixels.colour import FULL_RANGE
from framefeed.pixels.pixel_formats import PlanarFormat
from framefeed.pixels.tensors import Planes, TensorWriter

Picture: TypeAlias = VideoFrame | RgbPicture

_EXPORTED_DEPTHS = {"nv12": 8, "p010le": 10, "p016le": 16}  # PyAV has DLPack for no others


def is_on_device(value: object) -> bool:
    """Whether this is a tensor outside host memory."""
    return not getattr(value, "is_cpu", True)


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


def new_tensor(shape: Sequence[int], dtype: str, device: str) -> Any:
    torch = importlib.import_module("torch")
    return torch.empty(tuple(shape), dtype=getattr(torch, dtype), device=device)


def check_out(name: str, out: Any, shape: tuple[int, ...], dtype: str) -> None:
    given = str(out.dtype).removeprefix("torch.")
    if (tuple(out.shape), given) != (shape, dtype):
        raise OptionError(
            f"{name}: out is {given} {tuple(out.shape)}, but the result is {dtype} {shape}. Pass "
            "one like that, or change the options."
        )


def copy_into(out: Any, frames: Any) -> None:
    """Between arrays and tensors, wherever each is."""
    if isinstance(out, np.ndarray):
        out[...] = frames if isinstance(frames, np.ndarray) else frames.cpu().numpy()
    elif isinstance(frames, np.ndarray):
        out.copy_(importlib.import_module("torch").from_numpy(frames))
    else:
        out.copy_(frames)


def picture_size(picture: Picture) -> tuple[int, int]:
    if isinstance(picture, RgbPicture):
        return picture.planes.shape[1], picture.planes.shape[2]
    return picture.height, picture.width


def on_host(picture: Picture) -> VideoFrame:
    if not isinstance(picture, RgbPicture):
        return cuda.download(picture) if picture.format.name == "cuda" else picture
    planes = picture.planes
    red, green, blue = planes.cpu().numpy() if is_on_device(planes) else planes
    frame = VideoFrame.from_dlpack((green, blue, red), format="gbrp")
    frame.colorspace = picture.colorspace  # by which gray is weighted
    return frame


class PictureWriter:
    """Fills the frames of `out`, shaped `pixels.shape(T)`: a C-contiguous array, or a tensor."""

    def __init__(self, pixels: Pixels, geometry: Geometry, out: Any) -> None:
        self._pixels, self._out = pixels, out
        self._tensors = None
        if not isinstance(out, np.ndarray):
            self._tensors = TensorWriter(pixels, geometry, out)
            out = self._staged = np.empty(pixels.shape(1), pixels.dtype)
        self._kernel = FrameWriter(pixels, geometry, out)

    def _write_from_host(self, frame: VideoFrame, position: int) -> None:
        if self._tensors is None:
            self._kernel.write(frame, position)
            return
        self._kernel.write(frame, 0)
        time_axis = self._pixels.layout.index("T")
        copy_into(self._out.narrow(time_axis, position, 1), self._staged)


def write_picture(picture: Picture, places: Sequence[tuple[PictureWriter, int]]) -> None:
    """Convert a picture for each writer and position, on its device wherever that can be done."""
    frame = None
    for writer, position in places:
        if writer._tensors is not None and (planes := _planes(picture, writer._out.device)):
            with _after_the_decoder(writer._out.device):
                writer._tensors.write(planes, position)
        else:
            frame = frame or on_host(picture)
            writer._write_from_host(frame, position)


def _planes(picture: Picture, device: Any) -> Planes | None:
    """The picture's own memory as tensors, if it lies on this device and can be shared."""
    if isinstance(picture, RgbPicture):
        if not is_on_device(picture.planes) or picture.planes.device != device:
            return None
        red, green, blue = picture.planes
        return Planes((green, blue, red), PlanarFormat("gbr", 8, 0, 0), picture.colorspace, True)
    if picture.format.name != "cuda" or picture.sw_format is None or device.type != "cuda":
        return None
    depth = _EXPORTED_DEPTHS.get(picture.sw_format.name)
    # Of an odd size, PyAV would leave out the last row or column of chroma.
    if depth is None or picture.width % 2 or picture.height % 2:
        return None
    torch = importlib.import_module("torch")
    # The capsule, because given the plane PyTorch names a stream, which PyAV refuses.
    luma, chroma = (torch.from_dlpack(plane.__dlpack__()) for plane in picture.planes)
    if luma.device != device:
        return None
    return Planes(
        (luma, chroma[..., 0], chroma[..., 1]),
        PlanarFormat("yuv", depth, 1, 1),
        picture.colorspace,
        picture.color_range == FULL_RANGE,
    )


@contextlib.contextmanager
def _after_the_decoder(device: Any) -> Iterator[None]:
    """FFmpeg fills a frame on the default stream without waiting, and reuses it once dropped."""
    if device.type != "cuda":
        yield
        return
    streams = importlib.import_module("torch").cuda
    default = streams.default_stream(device)
    default.wait_stream(streams.current_stream(device))  # which may still be using the result
    with streams.stream(default):
        yield
    default.synchronize()
