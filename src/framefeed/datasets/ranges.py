"""The part of a video that a sample stands for, given in frames or in seconds."""

from __future__ import annotations

import math
import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed.errors import FrameNotFoundError, OptionError, OptionTypeError
from framefeed.video.selection import TIME_SLACK

FrameRange: TypeAlias = tuple[int, int | None]
TimeRange: TypeAlias = tuple[float, float | None]


def checked_frames(owner: object, span: Any) -> FrameRange:
    """A `frame_range` as Python's integers. Messages start with the repr of `owner`."""
    try:
        if isinstance(span, range) and span.step == 1:
            span = span.start, span.stop
        start, stop = span
        start, stop = operator.index(start), None if stop is None else operator.index(stop)
    except (TypeError, ValueError):
        raise OptionTypeError(
            f"{owner!r}: frame_range={span!r} must be (start, stop), in whole frames."
        ) from None
    if start < 0 or (stop is not None and stop <= start):
        raise OptionError(
            f"{owner!r}: frame_range={span!r} holds no frame. It needs 0 <= start < stop."
        )
    return start, stop


def checked_times(owner: object, span: Any) -> TimeRange:
    """A `time_range` as Python's floats. Messages start with the repr of `owner`."""
    try:
        if isinstance(span, bytes | set):
            raise TypeError
        start, stop = span
        start, stop = _seconds(start), math.inf if stop is None else _seconds(stop)
    except (TypeError, ValueError, OverflowError):
        raise OptionTypeError(
            f"{owner!r}: time_range={span!r} must be (start, stop), in seconds."
        ) from None
    if not 0 <= start <= stop or start == math.inf:
        raise OptionError(
            f"{owner!r}: time_range={span!r} holds no frame. It needs 0 <= start <= stop."
        )
    return start, None if stop == math.inf else stop


def _seconds(value: Any) -> float:
    if type(value) is float:
        return value
    if isinstance(value, str | bytes | bool):
        raise TypeError
    seconds = float(value)
    if str(getattr(value, "dtype", "")).endswith("float32"):
        # Past 32 s this type rounds by more than the slack, so take the least that it may mean.
        error = float(np.spacing(np.float32(seconds))) / 2
        return seconds - error if error > TIME_SLACK else seconds
    return seconds


def frames_in(
    frames: FrameRange | None,
    times: TimeRange | None,
    timestamps: NDArray[np.float64],
    duration: float,
) -> range:
    """The frames of a video that lie in both ranges. The caller adds its name to an error."""
    count = len(timestamps)
    start, stop = frames or (0, None)
    if start >= count:
        raise FrameNotFoundError(
            f"the sample's frame_range starts at {start}, but the video has {count} frames. "
            "Correct the range."
        )
    stop = count if stop is None else min(stop, count)
    if times is None:
        return range(start, stop)
    begin, end = times
    if begin >= duration:
        raise FrameNotFoundError(
            f"the sample's time_range starts at {begin:g} s, but the video ends at "
            f"{duration:g} s. Correct the range."
        )
    first = int(timestamps.searchsorted(begin - TIME_SLACK))
    last = count if end is None else int(timestamps.searchsorted(end - TIME_SLACK))
    if last <= first:
        last = int(timestamps.searchsorted(begin + TIME_SLACK, side="right"))
        first = last - 1
    if first >= stop or last <= start:
        raise FrameNotFoundError(
            f"the sample's time_range={times} is frames {first} to {last - 1}, none of which is "
            f"in its frame_range={frames}. Both count from the video's start; set one to None."
        )
    return range(max(start, first), min(stop, last))
