"""The arrays that a read fills. Several of them can share one decode."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from framefeed._support import allocation
from framefeed.errors import OptionError, OptionTypeError
from framefeed.limits import RESULT_BYTES
from framefeed.pixels import Geometry, Pixels

Writer = TypeVar("Writer")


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


def places_in(
    clips: Sequence[Clip], geometry: Geometry, new_writer: Callable[[Pixels, Geometry, Any], Writer]
) -> dict[int, list[tuple[Writer, int]]]:
    """For each frame that the clips name, the writers that want it and its positions there."""
    places: dict[int, list[tuple[Writer, int]]] = {}
    for clip in clips:
        writer = new_writer(clip.pixels, geometry, clip.out)
        for position, frame in enumerate(clip.indices):
            places.setdefault(frame, []).append((writer, position))
    return places
