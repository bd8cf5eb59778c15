"""`map` on an executor, for more tasks than fit in memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future
from typing import TypeVar

from framefeed._support.cores import usable_cores
from framefeed._support.jobs import TaskLostError

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 16  # tasks for each worker, so that one long task does not idle the others


def ordered_map(
    executor: Executor,
    function: Callable[[T], R],
    tasks: Iterable[T],
    if_lost: Callable[[T, TaskLostError], R] | None = None,
    *,
    ahead: int = _AHEAD,
) -> Generator[R, None, None]:
    """Each task's result in order, with a bounded number submitted. Closing cancels the rest.

    `if_lost` gives the result of a task whose worker has died. `ahead` is for each worker.
    """
    workers = getattr(executor, "workers", None) or getattr(executor, "_max_workers", None)
    limit = ahead * (workers or usable_cores())
    submitted: deque[tuple[T, Future[R]]] = deque()

    def oldest() -> R:
        task, future = submitted[0]
        try:
            return future.result()
        except TaskLostError as error:
            if if_lost is None:
                raise
            return if_lost(task, error)

    try:
        for task in tasks:
            submitted.append((task, executor.submit(function, task)))
            while submitted and (len(submitted) >= limit or submitted[0][1].done()):
                yield oldest()
                submitted.popleft()
        while submitted:
            yield oldest()
            submitted.popleft()
    finally:
        for _, future in submitted:
            future.cancel()
