"""From the indices or times that a caller gives to valid frame indices."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed._support.arguments import number
from framefeed.errors import FrameNotFoundError, OptionError, OptionTypeError

TIME_SLACK = 1e-6  # so that 3 * 0.1 finds the frame at 0.3 s


def checked_indices(name: str, indices: Any, count: int) -> list[int]:
    """Python ints in [0, count), with negatives counted from the end."""
    if hasattr(indices, "tolist"):  # NumPy and PyTorch
        indices = indices.tolist()
    if isinstance(indices, str | bytes) or not isinstance(indices, Iterable):
        raise OptionTypeError(f"{name}: indices must be a sequence of integers, not {indices!r}.")
    checked = []
    for given in indices:
        try:
            if isinstance(given, bool):
                raise TypeError
            index = operator.index(given)
        except TypeError:
            raise OptionTypeError(
                f"{name}: frame index {given!r} is not an integer. Round it, or use "
                "get_frames_played_at() for times."
            ) from None
        if not -count <= index < count:
            raise FrameNotFoundError(
                f"{name}: frame {index} requested, but the video has {count} frames. "
                f"Use an index from 0 to {count - 1}, or from {-count} to -1."
            )
        checked.append(index + count if index < 0 else index)
    return checked


def checked_snap(snap: Any, name: str = "") -> float | None:
    """The seconds by which a time may move."""
    return None if snap is None else number("snap", snap, 0, name=name)


def indices_at(
    name: str,
    timestamps: NDArray[np.float64],
    duration: float,
    seconds: Any,
    tolerance: float | None,
) -> NDArray[np.int64]:
    """The frame on screen at each time or, with a tolerance, the one that starts nearest."""
    try:
        given = np.atleast_1d(np.asarray(seconds))
        times = given.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        raise OptionTypeError(f"{name}: seconds must be numbers, not {seconds!r}.") from None
    slack = np.full(times.shape, TIME_SLACK)
    if given.dtype == np.float32:  # as tensors are; past 32 s it rounds by more than that slack
        slack = np.fmax(np.spacing(np.abs(np.nan_to_num(given, posinf=0, neginf=0))) / 2, slack)
    found: NDArray[np.int64] = timestamps.searchsorted(times + slack, side="right") - 1
    if tolerance is None:
        missing = (found < 0) | ~(times < duration)
        if missing.any():
            raise FrameNotFoundError(
                f"{name}: no frame is on screen at {times[missing][0]} s. Use a time from 0 up "
                f"to, but not including, {duration} s."
            )
        return found
    if not hasattr(tolerance, "__float__"):
        raise OptionTypeError(f"{name}: tolerance must be a number of seconds, not {tolerance!r}.")
    if not tolerance >= 0:
        raise OptionError(f"{name}: tolerance={tolerance!r} must be 0 seconds or more.")
    before, after = np.maximum(found, 0), np.minimum(found + 1, len(timestamps) - 1)
    is_later = timestamps[after] - times < times - timestamps[before]
    nearest: NDArray[np.int64] = np.where(is_later, after, before)
    missing = ~(np.abs(timestamps[nearest] - times) <= tolerance + 1e-9)
    if missing.any():
        raise FrameNotFoundError(
            f"{name}: no frame starts within {tolerance} s of {times[missing][0]} s; the nearest "
            f"starts at {timestamps[nearest[missing][0]]} s. Check the time or raise `tolerance`."
        )
    return nearest
