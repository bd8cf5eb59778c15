"""Times contenders against each other on a machine whose speed drifts."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

OURS = "framefeed"

Job = Callable[[], object]
Clock = Callable[[], float]


class Rounds(float):
    """A figure that was measured in each round. As a number, it is their median.

    `*` and `/` work round by round, so one contender's time over another's is the median of the
    paired ratios, and keeps their range.
    """

    values: np.ndarray

    def __new__(cls, values: ArrayLike) -> Self:
        figure = super().__new__(cls, np.median(values))
        figure.values = np.asarray(values, float)
        return figure

    def __mul__(self, other: float) -> Rounds:
        return Rounds(self.values * _values(other))

    __rmul__ = __mul__

    def __truediv__(self, other: float) -> Rounds:
        return Rounds(self.values / _values(other))

    def __rtruediv__(self, other: float) -> Rounds:
        return Rounds(other / self.values)


def _values(figure: float) -> np.ndarray | float:
    return figure.values if isinstance(figure, Rounds) else figure


def race(
    contenders: Mapping[str, Sequence[Job]],
    rounds: int,
    clock: Clock = time.process_time,
    before: Job = lambda: None,
) -> dict[str, Rounds]:
    """Each contender's mean milliseconds per job, in each round.

    All contenders do their n-th job before any does the next, and take turns to go first.
    The default clock is the CPU time of all threads of this process. `before` is not timed.
    """
    names = list(contenders)
    seconds = np.zeros((len(names), rounds, len(contenders[names[0]])))
    gc.collect()
    gc.freeze()  # or whoever triggers a full collection pays for walking through torch
    for turn, job in np.ndindex(seconds.shape[1:]):
        for row in np.roll(np.arange(len(names)), turn + job):
            before()
            start = clock()
            contenders[names[row]][job]()
            seconds[row, turn, job] = clock() - start
    gc.unfreeze()
    return dict(zip(names, map(Rounds, 1000 * seconds.mean(axis=2)), strict=True))
