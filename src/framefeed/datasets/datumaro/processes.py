"""Spreads numbered pieces of work over processes, without running the caller's script again."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from framefeed.errors import DatasetError

_T = TypeVar("_T")
# The job comes through a pipe, as it may hold a key, and arguments are there for all to see.
_BOOT = """
import pickle, sys
work, part = pickle.load(sys.stdin.buffer)
try: result = work(part)
except Exception as error: result = error
pickle.dump(result, sys.stdout.buffer)
"""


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
        pool, work = ThreadPoolExecutor(workers), partial(_in_new_interpreter, work)
    try:
        with pool:
            return [result for results in pool.map(work, parts) for result in results]
    except (BrokenExecutor, subprocess.CalledProcessError) as error:
        raise DatasetError("A process that was opening the dataset died. Try workers=0.") from error


def _in_new_interpreter(work: Callable[[range], list[_T]], part: range) -> list[_T]:
    done = subprocess.run(
        [sys.executable, "-P", "-c", _BOOT],
        input=pickle.dumps((work, part)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        check=True,
    )
    result: list[_T] | Exception = pickle.loads(done.stdout)
    if isinstance(result, Exception):
        raise result
    return result
