"""Times contenders against each other on a machine whose speed drifts."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

OURS = "framefeed"

Job = Callable[[], object]
Clock = Callable[[], float]


def race(
    contenders: Mapping[str, Sequence[Job]],
    rounds: int,
    clock: Clock = time.process_time,
    before: Job = lambda: None,
) -> dict[str, float]:
    """Each contender's mean milliseconds per job, where each job counts with its best round.

    All contenders do their n-th job before any does the next, and take turns to go first.
    The default clock is the CPU time of all threads of this process. `before` is not timed.
    """
    names = list(contenders)
    best = np.full((len(contenders[names[0]]), len(names)), np.inf)
    gc.collect()
    gc.freeze()  # or whoever triggers a full collection pays for walking through torch
    for turn in range(rounds):
        for job, times in enumerate(best):
            for column in np.roll(np.arange(len(names)), turn + job):
                before()
                start = clock()
                contenders[names[column]][job]()
                times[column] = min(times[column], clock() - start)
    gc.unfreeze()
    return dict(zip(names, (1000 * best.mean(axis=0)).tolist(), strict=True))
