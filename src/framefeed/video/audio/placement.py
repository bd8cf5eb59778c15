"""The exact sample at which each decoded frame belongs.

Timestamps are often rounded to milliseconds, or jitter, so following them would tear the sound.
Counting samples instead would lose gaps, and cannot begin after a seek. So frames are laid end
to end, except where the next few timestamps settle the position by themselves. Every read agrees
from such a frame on, wherever it began.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from statistics import median
from typing import NamedTuple

from av import AudioFrame

WINDOW = 12  # frames whose timestamps are judged together
_ROUNDING_SECONDS = 0.00105
_JITTER_SECONDS = 0.010  # timestamps that stay further than this from the count are followed
_CHECKPOINT_SECONDS = 30  # the longest stretch without a settled frame


class Stamped(NamedTuple):
    stamp: float | None  # its timestamp, in samples from time 0
    length: int
    rate: int
    frame: AudioFrame


class Placed(NamedTuple):
    position: int  # in samples from time 0, at the frame's own rate
    settled: bool  # whether the position is independent of the frames before
    item: Stamped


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


def find_grid(head: Sequence[Stamped], granule: int = 0) -> Grid | None:
    """The grid of a track's first frames. `granule` divides the length of every later one."""
    first, *rest = head
    rest = [item for item in rest if item.rate == first.rate]
    step = math.gcd(granule, *(item.length for item in rest[:-1]))  # the outer ones may be trimmed
    stamps = _implied_stamps(rest)
    if not stamps or step <= _ROUNDING_SECONDS * first.rate:
        return None
    anchor = round(first.stamp or 0) + first.length
    usual = median(stamps)
    if abs(usual - anchor) > _JITTER_SECONDS * first.rate:  # a gap among the first frames
        anchor = round(usual)
    return Grid(first.rate, anchor, step, usual - anchor)


def place(items: Iterable[Stamped], grid: Grid | None, *, from_start: bool) -> Iterator[Placed]:
    """Give each frame its position. After a seek, those before the first settled are guesses."""
    items = iter(items)
    window = deque(islice(items, WINDOW))
    position = rate = 0
    checkpoint: float | None = None
    settled = from_start
    while window:
        item = window[0]
        if item.rate != rate:
            counted = position * item.rate / rate if rate else 0
            position, rate = round(counted if item.stamp is None else item.stamp), item.rate
        if item.stamp is not None:
            previous, checkpoint = checkpoint, item.stamp // (_CHECKPOINT_SECONDS * rate)
            if previous is not None:
                stamps = _implied_stamps(window)
                own_grid = grid if grid and grid.rate == rate else None
                forced = checkpoint != previous and checkpoint > 0
                whole = len(window) == WINDOW
                found = _settle(stamps, rate, own_grid, forced) if whole else None
                if found is not None:
                    position, settled = found, True
                elif _has_moved(stamps, position, rate):
                    position = _snapped(item.stamp, rate, own_grid)
        yield Placed(position, settled, item)
        position += item.length
        window.popleft()
        window.extend(islice(items, 1))


def _implied_stamps(items: Iterable[Stamped]) -> list[float]:
    """Where each frame's timestamp puts the first frame, if they lie end to end."""
    stamps, count, rate = [], 0, 0
    for stamp, length, own_rate, _ in items:
        if count and own_rate != rate:
            break
        if stamp is not None:
            stamps.append(stamp - count)
        count, rate = count + length, own_rate
    return stamps


def _settle(stamps: list[float], rate: int, grid: Grid | None, forced: bool) -> int | None:
    """The position, if these timestamps alone give it; with `forced`, their best guess."""
    spread, rounding = max(stamps) - min(stamps), _ROUNDING_SECONDS * rate
    steady = spread <= 2 * rounding
    if not (steady or forced):
        return None
    usual = median(stamps)
    if not steady and abs(usual - stamps[0]) > _JITTER_SECONDS * rate:
        usual = stamps[0]  # a gap follows
    if grid:
        position, misfit = grid.nearest(usual)
        if misfit <= (rounding if steady else _JITTER_SECONDS * rate):
            return position
    exact = spread < 0.01 and len(stamps) == WINDOW
    return round(usual) if forced or exact else None


def _has_moved(stamps: list[float], position: int, rate: int) -> bool:
    jitter = _JITTER_SECONDS * rate
    return min(stamps) > position + jitter or max(stamps) < position - jitter


def _snapped(stamp: float, rate: int, grid: Grid | None) -> int:
    position, misfit = grid.nearest(stamp) if grid else (0, math.inf)
    return position if misfit <= _ROUNDING_SECONDS * rate else round(stamp)
