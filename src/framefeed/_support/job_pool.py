"""The one pool for jobs over a dataset."""

from __future__ import annotations

import multiprocessing
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from framefeed._support.arguments import whole
from framefeed._support.cores import usable_cores
from framefeed._support.jobs import ProcessExecutor, TaskLostError

T = TypeVar("T")
R = TypeVar("R")

REMOTE_THREADS = 16
"""How many threads a job uses when it only waits for servers."""


def worker_count(workers: int | None) -> int:
    """A tool's checked `workers` argument, in which None means one for each core."""
    return usable_cores() if workers is None else whole("workers", workers, 0)


class JobPool(ExitStack):
    """Runs tasks on the caller's `executor`, or else in processes, in threads, or right here.

        with JobPool(executor, processes=workers) as pool:
            for result in pool.map(function, tasks):
                ...

    Leaving the block cancels what `map` has not started, and ends the pool's own workers. The
    caller's executor stays open. With `may_fork`, processes are forked where that is safe. They
    then start at once, but one crash fails every task, with `BrokenExecutor`.
    """

    def __init__(
        self,
        executor: Executor | None = None,
        *,
        processes: int = 0,
        threads: int = 0,
        may_fork: bool = False,
    ) -> None:
        super().__init__()
        self._width = processes or threads
        if executor is not None:  # ours say how wide they are, but the standard ones do not
            assumed = max(self._width, usable_cores(), REMOTE_THREADS)
            self._width = getattr(executor, "workers", None) or assumed
        elif processes and may_fork and _can_fork():
            context = multiprocessing.get_context("fork")
            executor = self.enter_context(ProcessPoolExecutor(processes, context))
        elif processes:
            executor = self.enter_context(ProcessExecutor(processes))
        elif threads:
            executor = self.enter_context(ThreadPoolExecutor(threads, "framefeed"))
        self.executor = executor
        """None if tasks run right here."""

    def map(
        self,
        function: Callable[[T], R],
        tasks: Iterable[T],
        if_lost: Callable[[T, TaskLostError], R] | None = None,
        *,
        ahead: int = 16,
    ) -> Iterator[R]:
        """Each task's result, in order. Tasks are taken from `tasks` only as room is made.

        Up to `ahead` are submitted for each worker, so that one long task does not idle the
        others. `if_lost` gives the result of a task whose process has died.
        """
        if self.executor is None:
            yield from map(function, tasks)
            return
        submitted: deque[tuple[T, Future[R]]] = deque()
        self.callback(lambda: [future.cancel() for _, future in submitted])

        def oldest() -> R:
            task, future = submitted[0]
            try:
                return future.result()
            except TaskLostError as error:
                if if_lost is None:
                    raise
                return if_lost(task, error)

        for task in tasks:
            submitted.append((task, self.executor.submit(function, task)))
            while submitted and (len(submitted) >= ahead * self._width or submitted[0][1].done()):
                yield oldest()
                submitted.popleft()
        while submitted:
            yield oldest()
            submitted.popleft()


def _can_fork() -> bool:
    alone = threading.active_count() == 1  # a fork would copy the locks that other threads hold
    return sys.platform == "linux" and alone and not multiprocessing.current_process().daemon
