"""A span of a track as one array."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from av import AudioFrame
from numpy.typing import DTypeLike, NDArray

from framefeed.errors import OptionError, OptionTypeError
from framefeed.limits import RESULT_BYTES
from framefeed.sources import Source
from framefeed.video.audio import conversion
from framefeed.video.audio.conversion import Samples
from framefeed.video.audio.placement import Placed
from framefeed.video.audio.track import MAX_CHANNELS, MAX_RATE, Track
from framefeed.video.index import VideoIndex
from framefeed.video.metadata import describe

_MIN_RATE = 100
_MAX_SECONDS = 1e12
_RUN_SECONDS = 10  # converted at once


def read_audio(
    source: Source,
    index: VideoIndex,
    start: float,
    stop: float | None,
    sample_rate: int | None,
    channels: int | None,
) -> NDArray[np.float32]:
    """What `VideoDecoder.get_audio` returns. With no `stop`, it ends where the video does."""
    name = source.name
    start = _seconds(name, "start", start)
    end = max(start, describe(index).duration_seconds) if stop is None else stop
    end = _seconds(name, "stop", end)
    if end < start:
        raise OptionError(f"{name}: stop={stop!r} must not be before start={start!r}.")
    track = Track(source, index)
    rate = checked_rate(track, sample_rate)
    channels = _whole(name, "channels", channels, 1, MAX_CHANNELS) or track.channels
    return read_samples(track, round(start * rate), round((end - start) * rate), rate, channels)


def checked_rate(track: Track, sample_rate: Any) -> int:
    return _whole(track.name, "sample_rate", sample_rate, _MIN_RATE, MAX_RATE) or track.rate


def read_samples(
    track: Track, first: int, count: int, rate: int, channels: int, dtype: DTypeLike = np.float32
) -> Samples:
    """`count` samples from number `first` on, where sample 0 is at time 0, as floats."""
    dtype = np.dtype(dtype)
    what = "the sound (read a shorter span, or pass `sample_rate` or `channels`)"
    RESULT_BYTES.check(count * channels * dtype.itemsize, track.name, what)
    result = np.zeros((channels, count), dtype)
    if not count:
        return result
    # The same reach whatever the track's rate, which may change.
    reach = conversion.reach_seconds(min(track.rate, 4000) - 1, rate)
    start, stop = first / rate - reach, (first + count) / rate + reach
    for position, skipped, frames in _runs(track.frames(start), start, stop):
        samples = conversion.to_float(conversion.raw_samples(frames)[:, skipped:], dtype)
        samples = conversion.mix(samples, frames[0].layout.name, channels)
        position, samples = conversion.resample(samples, position, frames[0].sample_rate, rate)
        low, high = max(position, first), min(position + samples.shape[1], first + count)
        if low < high:
            result[:, low - first : high - first] += samples[:, low - position : high - position]
    return result


def _runs(
    placed: Iterable[Placed], start: float, stop: float
) -> Iterator[tuple[int, int, list[AudioFrame]]]:
    """Unbroken runs of one format: their position, the samples to leave out first, the frames.

    Where frames overlap, the earlier one is heard.
    """
    run: list[AudioFrame] = []
    run_format = None
    run_start = skipped = end = end_rate = 0
    for position, _, (_, length, rate, frame) in placed:
        if position >= stop * rate:
            break
        covered = end * rate // end_rate if end_rate else position
        if position + length <= covered:
            continue
        end, end_rate = position + length, rate
        if end <= start * rate:
            continue
        own_format = rate, frame.format.name, frame.layout
        if position != covered or own_format != run_format or end - run_start > _RUN_SECONDS * rate:
            if run:
                yield run_start, skipped, run
            run, run_format, run_start = [], own_format, max(position, covered)
            skipped = run_start - position
        run.append(frame)
    if run:
        yield run_start, skipped, run


def _seconds(name: str, option: str, value: Any) -> float:
    try:
        finite = math.isfinite(value)
    except OverflowError:
        finite = False
    except (TypeError, ValueError):
        raise OptionTypeError(
            f"{name}: {option} must be a number of seconds, not {type(value).__name__}."
        ) from None
    if not finite or abs(value) > _MAX_SECONDS:
        raise OptionError(
            f"{name}: {option}={value!r} is not a time. Pass a finite number of seconds."
        )
    return float(value)


def _whole(name: str, option: str, value: Any, lowest: int, highest: int) -> int | None:
    if value is None:
        return None
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and lowest <= value <= highest):
        raise (OptionError if is_whole else OptionTypeError)(
            f"{name}: {option}={value!r} must be a whole number from {lowest} to {highest:,}, "
            "or None for the track's own."
        )
    return int(value)
