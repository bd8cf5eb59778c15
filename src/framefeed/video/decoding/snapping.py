"""Moves wanted frames a little, to where the planner needs the fewest packets. Pure.

The choice rests only on the tables that every index of a video has, so it is the same with and
without a saved index.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.video.index.tables import Int64s, VideoIndex
from framefeed.video.selection import TIME_SLACK

Floats = NDArray[np.float64]

_FARTHEST = 4096  # frames; it bounds the search
# A clip's cost counts packets that will be left out, so a small saving is no real one.
_KEYFRAME_DISCOUNT = 0.9


class Costs(NamedTuple):
    """What each of some frames costs, in packets."""

    entry: Int64s  # the row of the entry at which its run starts
    alone: Int64s  # as the only frame of its run
    last: Int64s  # as the last of several, some of which may be stored after it


def costs_of(index: VideoIndex, frames: Int64s) -> Costs:
    """`planner.plan` for each of many frames."""
    entry = index.entry_frames.searchsorted(frames, side="right") - 1
    alone = index.frame_packets[frames].astype(np.int64) + 1 - index.entries[entry]
    return Costs(entry, alone, np.maximum(alone, frames + 1 - index.entry_frames[entry]))


def _total(costs: Costs) -> Int64s:
    """`planner.cost` of the ascending frames along the last axis."""
    lift = costs.entry * costs.alone.max()  # keeps the running maximum within each run
    longest = np.maximum.accumulate(costs.alone + lift, axis=-1) - lift
    ends_run = costs.entry[..., 1:] != costs.entry[..., :-1]
    total: Int64s = (longest[..., :-1] * ends_run).sum(axis=-1) + longest[..., -1]
    return total


class _Choices(NamedTuple):
    """Where one frame may go, and the least cost of it and all the frames before it."""

    frames: Int64s
    costs: Costs
    ending: Floats  # if its run ends with it
    going_on: Floats  # less its own run, which a later frame will pay for


@dataclass(frozen=True)
class Snapper:
    """Moves frames by at most `seconds`. Frames are counted in `timestamps`.

    Of equally cheap places it takes the nearest. Each method's `shifts` are the seconds by which
    another camera's frames have moved; they are then followed, whatever that costs.
    """

    seconds: float
    timestamps: Floats
    costs: Callable[[Int64s], Costs]

    def move_frames(
        self, frames: Int64s, *, asked: Floats | None = None, shifts: Floats | None = None
    ) -> Int64s:
        """Move each frame. Equal ones stay equal, and the others keep their order.

        No frame goes further than `seconds` from its time in `asked` either.
        """
        given = frames.ravel()
        distinct, first, place = np.unique(given, return_index=True, return_inverse=True)
        if not len(distinct):
            return frames
        times = self.timestamps[distinct]
        earliest, latest = times.copy(), times.copy()
        if asked is not None:
            np.minimum.at(earliest, place, asked.ravel())
            np.maximum.at(latest, place, asked.ravel())
        lows, highs = self._bounds(distinct, earliest, latest)
        if shifts is not None:
            moved = self._cheapest(lows, highs, times + shifts.ravel()[first], _no_costs)
        else:
            moved = self._cheapest(lows, highs, times, self.costs)
            before, after = _total(self.costs(np.stack([distinct, moved])))
            moved = moved if after < before else distinct
        return moved[place].reshape(frames.shape)

    def move_clips(
        self,
        starts: Int64s,
        last_start: int,
        clips_at: Callable[[Int64s], Int64s],
        *,
        shifts: Floats | None = None,
    ) -> Int64s:
        """Move the first frame of each clip. Different clips stay different.

        `clips_at(starts)` gives a row of frames for each start. No clip repeats more of its
        frames than it did.
        """
        moved = starts.copy()
        times = self.timestamps[starts]
        lows, highs = self._bounds(starts, times, times)
        for view, start in enumerate(starts.tolist()):
            if start in starts[:view]:
                continue
            options = np.arange(lows[view], min(highs[view], max(last_start, start)) + 1)
            clips = np.minimum(clips_at(options), len(self.timestamps) - 1)
            own, twins = start - lows[view], starts == start
            repeats = (clips[:, 1:] == clips[:, :-1]).sum(axis=1)
            allowed = (repeats <= repeats[own]) & (options[:, None] != moved[~twins]).all(axis=1)
            price: NDArray[np.int64 | np.float64]
            if shifts is None:
                costs, aim = self.costs(clips), times[view]
                packets = _total(costs)
                allowed &= packets <= packets[own]
                price = packets * np.where(costs.alone[:, 0] == 1, _KEYFRAME_DISCOUNT, 1)
            else:
                price, aim = np.zeros(len(options)), times[view] + shifts[view]
            distance = np.abs(self.timestamps[options] - aim)
            moved[twins] = options[np.lexsort((distance, price, ~allowed))[0]]
        return moved

    def _bounds(self, frames: Int64s, earliest: Floats, latest: Floats) -> tuple[Int64s, Int64s]:
        """The first and last place for each frame: near enough to both times, or its own."""
        reach = self.seconds + TIME_SLACK / 2
        lows = self.timestamps.searchsorted(latest - reach)
        highs = self.timestamps.searchsorted(earliest + reach, side="right") - 1
        return (
            np.minimum(np.maximum(lows, frames - _FARTHEST), frames),
            np.maximum(np.minimum(highs, frames + _FARTHEST), frames),
        )

    def _cheapest(
        self, lows: Int64s, highs: Int64s, aims: Floats, costs_at: Callable[[Int64s], Costs]
    ) -> Int64s:
        """The cheapest ascending frames within the bounds, by dynamic programming."""
        # All the distances together weigh less than one packet.
        weight = 1 / (1 + np.sum(self.timestamps[highs] - self.timestamps[lows]))
        steps: list[_Choices] = []
        for low, high, aim in zip(lows.tolist(), highs.tolist(), aims.tolist(), strict=True):
            frames = np.arange(max(low, steps[-1].frames[0] + 1) if steps else low, high + 1)
            costs = costs_at(frames)
            distance = weight * np.abs(self.timestamps[frames] - aim)
            new, shared = _least_before(steps[-1], frames, costs.entry) if steps else (0.0, np.inf)
            ending = distance + np.minimum(new + costs.alone, shared + costs.last)
            steps.append(_Choices(frames, costs, ending, distance + np.minimum(new, shared)))
        return _trace_back(steps)


def snapper_for(index: VideoIndex, timestamps: Floats, seconds: float, first: int = 0) -> Snapper:
    """For the adjacent frames from `first` on, which start at `timestamps`."""
    return Snapper(seconds, timestamps, lambda frames: costs_of(index, frames + first))


def _no_costs(frames: Int64s) -> Costs:
    nothing = np.zeros_like(frames)
    return Costs(nothing, nothing, nothing)


def _least_before(step: _Choices, frames: Int64s, entry: Int64s) -> tuple[Floats, Floats]:
    """The least cost of the earlier frames, if each of `frames` starts a run or shares theirs."""
    before = np.minimum(frames - step.frames[0], len(step.frames)) - 1
    new = np.minimum.accumulate(step.ending)[before]
    # Going on with the run of an earlier entry is made dearer than ending it.
    toll, first = step.costs.last.max() + 1, step.costs.entry[0]
    going_on = step.going_on - toll * (step.costs.entry - first)
    return new, np.minimum.accumulate(going_on)[before] + toll * (entry - first)


def _trace_back(steps: list[_Choices]) -> Int64s:
    at, ends_run = int(steps[-1].ending.argmin()), True
    chosen = [steps[-1].frames[at]]
    for later, step in zip(steps[:0:-1], steps[-2::-1], strict=True):
        count = chosen[-1] - step.frames[0]  # of the places before the chosen one
        entry, alone, last = (column[at] for column in later.costs)
        new = step.ending[:count]
        shared = np.where(step.costs.entry[:count] == entry, step.going_on[:count], np.inf)
        ends_run = bool(new.min() <= shared.min() + (last - alone if ends_run else 0))
        at = int((new if ends_run else shared).argmin())
        chosen.append(step.frames[at])
    return np.array(chosen[::-1], np.int64)
