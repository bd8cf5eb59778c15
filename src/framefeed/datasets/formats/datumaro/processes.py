"""Spreads numbered pieces of work over processes, without running the caller's script again."""

from __future__ import annotations

import itertools
import multiprocessing
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from typing import TypeVar

from framefeed._support.jobs import ProcessExecutor, TaskLostError
from framefeed.errors import DatasetError

_T = TypeVar("_T")


def spread(work: Callable[[range], list[_T]], count: int, workers: int) -> list[_T]:
    """What `work(range(count))` returns or raises."""
    workers = min(workers, count)
    if workers < 2:
        return work(range(count))
    edges = [count * share // workers for share in range(workers + 1)]
    parts = list(itertools.starmap(range, itertools.pairwise(edges)))
    pool: Executor
    alone = threading.active_count() == 1  # a fork would copy the locks that other threads hold
    if sys.platform == "linux" and alone and not multiprocessing.current_process().daemon:
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"))
    else:
        pool = ProcessExecutor(workers)  # through a pipe, so a key in the job is on no command line
    try:
        with pool:
            return [result for results in pool.map(work, parts) for result in results]
    except (BrokenExecutor, TaskLostError) as error:
        raise DatasetError("A process that was opening the dataset died. Try workers=0.") from error
