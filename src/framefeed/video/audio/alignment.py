"""The exact sample at which each decoded frame belongs.

Timestamps are often rounded to milliseconds, or jitter, so following them would tear the sound.
Counting samples instead would lose gaps, and cannot begin after a seek. So frames are laid end
to end, except where the next few timestamps settle the position by themselves. Every read agrees
from such a frame on, wherever it began.

Timestamps that are crowded together, as by a recorder that stalled, are never followed.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple

from av import AudioFrame

_WINDOW = 12  # frames whose timestamps are judged together
_LONG_WINDOW = 256  # the same where frames have no common length to round to
_ROUNDING_SECONDS = 0.00105
_JITTER_SECONDS = 0.010  # timestamps that stay further than this from the count are followed
CHECKPOINT_SECONDS = 30  # the longest stretch without a settled frame


class TimedFrame(NamedTuple):
    stamp: float | None  # its timestamp, in samples from time 0
    length: int
    rate: int
    frame: AudioFrame | None  # None marks the end of damage that no frame follows
    after_damage: bool = False  # whether the packets just before it could not be decoded
    suspect: bool = False  # whether a gap just before it would be a loss


class PlacedFrame(NamedTuple):
    position: int  # in samples from time 0, at the frame's own rate
    settled: bool  # whether the position is independent of the frames before
    item: TimedFrame


class Grid(NamedTuple):
    """Where frames start in an unbroken track: at `anchor` plus a multiple of `step`."""

    rate: int
    anchor: int
    step: int
    bias: float  # by how much the timestamps of such frames are late

    def nearest(self, stamp: float) -> tuple[int, float]:
        """The position that a timestamp stands for, and how far it is from fitting."""
        distance = stamp - self.bias - self.anchor
        steps = round(distance / self.step)
        return self.anchor + steps * self.step, abs(distance - steps * self.step)

    def confirms(self, position: int, stamp: float) -> bool:
        """A quick test that no timestamps that follow could move a frame."""
        rounding = _ROUNDING_SECONDS * self.rate
        on_grid = self.step > 6 * rounding and (position - self.anchor) % self.step == 0
        return on_grid and abs(stamp - self.bias - position) <= rounding


def find_grid(
    items: Iterator[TimedFrame], granule: int = 0
) -> tuple[list[TimedFrame], Grid | None]:
    """Take a track's first frames, and find their grid. `granule` divides every later length."""
    head = list(islice(items, _WINDOW + 2))
    stamps = _implied_stamps(head[1:])
    if not stamps or head[1].rate != head[0].rate:
        return head, None
    rate = head[0].rate
    step = math.gcd(granule, *(item.length for item in head[1:-1]))  # the outer ones may be trimmed
    usual = median(stamps)
    if step <= _ROUNDING_SECONDS * rate:
        if _are_exact(stamps):
            return head, None
        head += islice(items, _LONG_WINDOW)
        step, usual = 1, _middle(_implied_stamps(head[1:]), rate) or usual
    anchor = round(head[0].stamp or 0) + head[0].length
    if abs(usual - anchor) > _JITTER_SECONDS * rate:  # a gap among the first frames
        anchor = round(usual)
    return head, Grid(rate, anchor, step, usual - anchor)


def place(
    items: Iterable[TimedFrame], grid: Grid | None, *, from_start: bool
) -> Iterator[PlacedFrame]:
    """Give each frame its position. After a seek, those before the first settled are guesses."""
    items = iter(items)
    ahead = deque(islice(items, _WINDOW))
    position = rate = 0
    due: float | None = None  # where the last timestamp puts this frame
    checkpoint: float | None = None
    settled = from_start
    while ahead:
        item = ahead[0]
        if item.rate != rate:
            counted = position * item.rate / rate if rate else 0
            position, rate = round(counted if item.stamp is None else item.stamp), item.rate
            due = None
        if item.stamp is not None:
            previous, checkpoint = checkpoint, item.stamp // (CHECKPOINT_SECONDS * rate)
            forced = checkpoint != previous and checkpoint > 0
            own_grid = grid if grid and grid.rate == rate else None
            in_step = settled and own_grid and own_grid.confirms(position, item.stamp)
            if due is not None and (forced or not in_step):
                if forced and own_grid and own_grid.step == 1:
                    ahead.extend(islice(items, max(_LONG_WINDOW - len(ahead), 0)))
                stamps = _implied_stamps(islice(ahead, _WINDOW))
                is_crowded = _are_crowded(stamps, ahead)
                if len(ahead) < _WINDOW or is_crowded:
                    found = None
                elif forced:
                    found = _best_guess(ahead, due, own_grid)
                else:
                    found = _settle(stamps, rate, own_grid)
                if found is not None:
                    position, settled = found, True
                elif item.after_damage or (_has_moved(stamps, position, rate) and not is_crowded):
                    position = _snapped(item.stamp, rate, own_grid)
            due = item.stamp
        yield PlacedFrame(position, settled, item)
        position += item.length
        due = None if due is None else due + item.length
        ahead.popleft()
        if len(ahead) < _WINDOW:
            ahead.extend(islice(items, 1))


def has_another_pace(head: list[TimedFrame]) -> bool:
    """Whether all of these timestamps advance too slowly for the samples, or all too fast."""
    steps = [later - earlier for earlier, later in pairwise(_implied_stamps(head[1:]))]
    if len(steps) < _WINDOW // 3:
        return False
    return min(steps) > (slack := _ROUNDING_SECONDS * head[1].rate) or max(steps) < -slack


def counted(items: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    """The frames laid end to end from the first timestamp, whatever the others say."""
    stamp, rate = 0.0, 0
    for item in items:
        stamp, rate = stamp * item.rate / rate if rate else item.stamp or 0, item.rate
        yield item._replace(stamp=stamp)
        stamp += item.length


def _are_crowded(stamps: list[float], ahead: deque[TimedFrame]) -> bool:
    """Whether the first timestamps leave less than half of the room that their frames need."""
    return len(stamps) > 2 and all(
        earlier - later > item.length / 2 + _ROUNDING_SECONDS * item.rate
        for (earlier, later), item in zip(pairwise(stamps[:3]), ahead, strict=False)
    )


def _implied_stamps(items: Iterable[TimedFrame]) -> list[float]:
    """Where each frame's timestamp puts the first frame, if they lie end to end."""
    stamps, count, rate = [], 0, 0
    for stamp, length, own_rate, _, _, _ in items:
        if count and own_rate != rate:
            break
        if stamp is not None:
            stamps.append(stamp - count)
        count, rate = count + length, own_rate
    return stamps


def _are_exact(stamps: list[float]) -> bool:
    return len(stamps) >= _WINDOW and max(stamps) - min(stamps) < 0.01


def _middle(stamps: list[float], rate: int) -> float | None:
    """The middle of timestamps that differ only by rounding; far more precise than their mean."""
    low, high = min(stamps), max(stamps)
    return (low + high) / 2 if high - low <= 2 * _ROUNDING_SECONDS * rate else None


def _settle(stamps: list[float], rate: int, grid: Grid | None) -> int | None:
    """The position, if these timestamps alone give it."""
    if _middle(stamps, rate) is None:
        return None
    if grid and grid.step > 1:
        position, misfit = grid.nearest(median(stamps))
        if misfit <= _ROUNDING_SECONDS * rate:
            return position
    return round(stamps[0]) if _are_exact(stamps) else None


def _best_guess(ahead: deque[TimedFrame], due: float, grid: Grid | None) -> int:
    """The position that the timestamps suggest, whether or not they agree."""
    rate, stamps = ahead[0].rate, _implied_stamps(islice(ahead, _WINDOW))
    if (position := _settle(stamps, rate, grid)) is not None:
        return position
    if grid and grid.step == 1:
        middle = _middle(_implied_stamps(islice(ahead, _LONG_WINDOW)), rate)
        if middle is not None:
            return grid.nearest(middle)[0]
    own, usual, jitter = stamps[0], median(stamps), _JITTER_SECONDS * rate
    # If a neighbour bears this frame's timestamp out, a gap follows. If none does, it is corrupt.
    if abs(usual - own) > jitter and any(
        abs(own - other) <= jitter for other in [due, *stamps[1:2]]
    ):
        usual = own
    if grid and _middle(stamps, rate) is None:
        position, misfit = grid.nearest(usual)
        if misfit <= jitter:
            return position
    return round(usual)


def _has_moved(stamps: list[float], position: int, rate: int) -> bool:
    jitter = _JITTER_SECONDS * rate
    return min(stamps) > position + jitter or max(stamps) < position - jitter


def _snapped(stamp: float, rate: int, grid: Grid | None) -> int:
    position, misfit = grid.nearest(stamp) if grid else (0, math.inf)
    return position if misfit <= _ROUNDING_SECONDS * rate else round(stamp)
