"""The arrays that a read fills. Several of them can share one decode."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from framefeed._support import allocation
from framefeed.backends.pictures import new_tensor
from framefeed.errors import OptionError, OptionTypeError
from framefeed.limits import RESULT_BYTES
from framefeed.pixels import Geometry, Pixels, array_dtype

Writer = TypeVar("Writer")


class Clip(NamedTuple):
    """Valid frame indices, their options, and a C-contiguous array of `pixels.shape(T)`."""

    indices: Sequence[int]
    pixels: Pixels
    out: NDArray[Any]


def new_result(name: str, pixels: Pixels, frames: int, device: str | None = None) -> NDArray[Any]:
    """An uninitialised result within the limit on its size: an array, or a tensor on `device`."""
    shape, dtype = pixels.shape(frames), array_dtype(pixels.dtype)
    size = math.prod(shape) * dtype.itemsize
    RESULT_BYTES.check(size, name, "the result (read fewer frames at a time, or pass `size`)")
    if device is None:
        return allocation.empty(shape, dtype, size)
    return cast("NDArray[Any]", new_tensor(shape, pixels.dtype, device))


def as_array(name: str, out: Any) -> NDArray[Any]:
    """The caller's `out` as a writable NumPy array that shares its memory."""
    try:
        array = out if isinstance(out, np.ndarray) else np.asarray(out.numpy())
    except (AttributeError, TypeError, RuntimeError):
        raise OptionTypeError(
            f"{name}: out must be a NumPy array or a CPU tensor, not {type(out).__name__}."
        ) from None
    if not array.flags.writeable:
        raise OptionError(f"{name}: out is read-only. Pass a writable array.")
    return array


def check_out(name: str, out: Any, shape: tuple[int, ...], dtype: str) -> None:
    """Refuse an array or tensor that the result does not fit exactly."""
    given = dtype if out.dtype == dtype else str(out.dtype).removeprefix("torch.")
    if (tuple(out.shape), given) != (shape, dtype):
        raise OptionError(
            f"{name}: out is {given} {tuple(out.shape)}, but the result is {dtype} {shape}. Pass "
            "one like that, or change the options."
        )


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
