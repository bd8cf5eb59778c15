"""Fills arrays with converted frames; several arrays share one decode."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from framefeed._support import allocation
from framefeed.errors import OptionError, OptionTypeError
from framefeed.limits import RESULT_BYTES
from framefeed.pixels import FrameWriter, Pixels
from framefeed.video.decoding.frame_reader import FrameReader


class Clip(NamedTuple):
    """Valid frame indices, their options, and a C-contiguous array of `pixels.shape(T)`."""

    indices: Sequence[int]
    pixels: Pixels
    out: NDArray[Any]


def new_array(name: str, pixels: Pixels, frames: int) -> NDArray[Any]:
    """An uninitialised result, within the limit on its size."""
    shape, dtype = pixels.shape(frames), np.dtype(pixels.dtype)
    size = math.prod(shape) * dtype.itemsize
    RESULT_BYTES.check(size, name, "the result (read fewer frames at a time, or pass `size`)")
    return allocation.empty(shape, dtype, size)


def as_output(name: str, out: Any, pixels: Pixels, frames: int) -> NDArray[Any]:
    """The caller's `out` as a NumPy array that shares its memory."""
    try:
        array = out if isinstance(out, np.ndarray) else np.asarray(out.numpy())
    except (AttributeError, TypeError, RuntimeError):
        raise OptionTypeError(
            f"{name}: out must be a NumPy array or a CPU tensor, not {type(out).__name__}."
        ) from None
    if array.shape != pixels.shape(frames) or array.dtype != pixels.dtype:
        raise OptionError(
            f"{name}: out is {array.dtype} {array.shape}, but the result is {pixels.dtype} "
            f"{pixels.shape(frames)}. Pass an array like that, or change the options."
        )
    if not array.flags.writeable:
        raise OptionError(f"{name}: out is read-only. Pass a writable array.")
    return array


def fill_clips(reader: FrameReader, clips: Sequence[Clip], *, read_on: bool = False) -> None:
    """Decode every frame that the clips name once, and write it wherever it is wanted."""
    places: dict[int, list[tuple[FrameWriter, int]]] = {}
    for clip in clips:
        writer = FrameWriter(clip.pixels, reader.index.info.geometry, clip.out)
        for position, frame in enumerate(clip.indices):
            places.setdefault(frame, []).append((writer, position))

    def write(frame: int, picture: VideoFrame) -> None:
        for writer, position in places[frame]:
            writer.write(picture, position)

    if places:
        reader.read(sorted(places), write, read_on=read_on)
