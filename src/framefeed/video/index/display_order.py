"""Works out the display order, the entry points and the frames' times from packet tables."""

from __future__ import annotations

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from framefeed.video.index.tables import Int32s, Int64s

MAX_REORDER = 16  # pictures; H.264 and H.265 allow no more
NO_TIME = np.iinfo(np.int64).min
_DEFAULT_RATE = 25


def order_by_time(pts: Int64s, shown: NDArray[np.bool_]) -> Int32s:
    """The shown packets, sorted by presentation time."""
    packets = shown.nonzero()[0].astype(np.int32)
    return packets[pts[packets].argsort(kind="stable")]


def invert(frame_packets: Int32s, packet_count: int) -> Int32s:
    """The frame that each packet shows, or -1."""
    packet_frames = np.empty(packet_count, dtype=np.int32)
    packet_frames.fill(-1)
    packet_frames[frame_packets] = np.arange(len(frame_packets), dtype=np.int32)
    return packet_frames


def reorder_depth(times: NDArray[np.integer]) -> int:
    """The most pictures that are stored before some picture and shown after it.

    `times` is in decode order. Any answer above MAX_REORDER means only "too many".
    """
    for depth in range(MAX_REORDER + 1):
        # Each pass holds back the latest picture so far, as one more slot in a decoder would.
        if not np.count_nonzero(times[1:] < times[:-1]):
            return depth
        times = np.minimum(np.maximum.accumulate(times[:-1]), times[1:])
    return MAX_REORDER + 1


def entry_table(candidates: Int64s, packet_frames: Int32s, pts: Int64s) -> tuple[Int32s, Int32s]:
    """The usable entries among `candidates`, and the first frame that each serves.

    The first candidate serves from frame 0, unless a later one does.
    """
    latest = np.maximum.accumulate(packet_frames)
    count, frames = int(latest[-1]) + 1, packet_frames[candidates]
    if has_hidden := np.count_nonzero(frames < 0):
        # A hidden entry serves the frames stored after it, unless one of them is shown earlier.
        upcoming = np.where(packet_frames < 0, count, packet_frames)
        upcoming = np.minimum.accumulate(upcoming[::-1])[::-1]
        leads = np.minimum.reduceat(pts, candidates) < pts[candidates]
        usable = np.where(leads | (pts[candidates] == NO_TIME), count, upcoming[candidates])
        frames = np.where(frames < 0, usable, frames)
    frames[0] = 0
    # Every frame that an entry serves must be stored after it.
    keep = (frames < count) & (frames > latest[candidates - 1])
    keep[0] = True
    if has_hidden:  # only then can a later entry serve an earlier frame
        candidates, frames = candidates[keep], frames[keep]
        keep = frames == np.minimum.accumulate(frames[::-1])[::-1]
    return candidates[keep].astype(np.int32), frames[keep].astype(np.int32)


def frame_step(ticks: Int64s, stated: int, time_base: Fraction) -> int:
    """The duration of the last frame: as stated, or else the usual one."""
    if stated > 0:
        return stated
    steps = np.diff(ticks)
    steps = steps[steps > 0]
    return int(np.median(steps)) if len(steps) else max(round(1 / (_DEFAULT_RATE * time_base)), 1)


def lasts_one_field(ticks: Int64s, duration: int) -> bool:
    """Whether a duration is about half that of these frames."""
    return len(ticks) > 1 and bool(0.4 < duration / max(np.median(np.diff(ticks)), 1) < 0.6)


def average_rate(
    ticks: Int64s, end_tick: int, time_base: Fraction, stated: Fraction | None = None
) -> Fraction:
    """Frames per second; the stated rate where it differs only by the rounding of the ticks."""
    span = end_tick - int(ticks[0])
    if stated and abs(len(ticks) / (stated * time_base) - span) < min(2, span / len(ticks) / 2):
        return stated
    return Fraction(len(ticks) * time_base.denominator, span * time_base.numerator)


def repair_times(stamps: Int64s, step: int) -> Int64s:
    """Never-decreasing times from the stamps of frames in display order.

    Missing stamps are interpolated, stamps given to the wrong neighbour are sorted, and where
    the clock starts again the times run on.
    """
    if (stamps != NO_TIME).all() and (stamps[1:] > stamps[:-1]).all():  # as in nearly every file
        return stamps.copy()
    known = np.flatnonzero(stamps != NO_TIME)
    if not len(known):
        return np.arange(len(stamps), dtype=np.int64) * step
    # MPEG-PS stamps few frames, and its demuxer may hand one stamp to two that are near each other.
    gaps = np.diff(known)
    echoes = (np.diff(stamps[known]) == 0) & (gaps > 1) & (gaps <= MAX_REORDER)
    known = known[np.append(True, ~echoes)]
    values, gaps = stamps[known], np.diff(known)
    ranks = values.argsort(kind="stable")
    only_swapped = np.abs(known[ranks] - known).max() <= 2 * MAX_REORDER
    if only_swapped and len(np.unique(values)) > 0.9 * len(values):
        values = values[ranks]
    else:
        steps = np.diff(values)
        restarts = (steps < 0) | ((steps == 0) & (gaps > 1))
        values = values[0] + np.append(0, np.where(restarts, gaps * step, steps).cumsum())
    frames = np.arange(len(stamps))
    inside = np.interp(frames, known, values - values[0]).round().astype(np.int64)
    times: Int64s = values[0] + inside + (frames - frames.clip(known[0], known[-1])) * step
    return times
