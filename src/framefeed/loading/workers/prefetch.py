"""Turns steps into batches: in the caller, or ahead of it in workers."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.loading.batch import Batch, check_alike, collate
from framefeed.loading.order.steps import Order, Place, Step
from framefeed.loading.reading.job import Memory, ReadingJob, Slot, Task
from framefeed.loading.reading.result import SampleResult, Skipped
from framefeed.loading.workers.pool import Pool
from framefeed.loading.workers.video_groups import Grouper

# By default this much is under way for each worker, so that one slow video idles nobody.
_VIDEOS_PER_WORKER = 8
_MAX_BATCHES_PER_WORKER = 4
_MIN_BATCHES = 2
# Quick samples travel several to a task, since a message costs a tenth of a clip from a pack.
_TASK_SECONDS = 0.04
_MIN_TASKS_PER_WORKER = 2


class Delivery(NamedTuple):
    """A finished batch, with what the loader records of it."""

    batch: Batch
    after: Place
    skipped: list[Skipped]
    seconds: dict[str, float]


class PendingBatch:
    """A batch in the making. Its samples lie in one region if `together`, else each in its own."""

    def __init__(self, step: Step, together: bool, take_region: Callable[[], int]) -> None:
        rows = len(step.draws)
        self.step, self.together = step, together
        self.regions = [take_region() for _ in range(1 if together else rows)]
        if together:
            self.slots = [Slot(self.regions[0], row, rows) for row in range(rows)]
        else:
            self.slots = [Slot(region, 0, 1) for region in self.regions]
        self.results: dict[int, SampleResult] = {}  # by row
        self.seconds: Counter[str] = Counter()
        self.groups = 0  # of samples that share a video
        self.unanswered = 0  # tasks
        self.abandoned = False

    def task(self, rows: Sequence[int]) -> Task:
        return [(self.step.draws[row], self.slots[row]) for row in rows]

    def receive(self, rows: Sequence[int], results: list[SampleResult]) -> None:
        self.results.update(zip(rows, results, strict=False))  # a cancelled task has none
        if results:
            self.seconds.update(results[0].seconds)

    def is_overwritten(self) -> bool:
        """Whether a sample of another shape wrote over its neighbours, and then was dropped."""
        results = self.results.values()
        kept = [result.written[-1] for result in results if result.is_read]
        if not self.together or not kept or any(shapes != kept[0] for shapes in kept):
            return False
        return any(shapes != kept[0] for result in results for shapes in result.written)

    def finish(self, memory: Memory, *, stack: bool) -> Delivery:
        """Raise the first error, or make the batch. Each region of `memory` is viewed once."""
        results = [self.results[row] for row in range(len(self.slots))]
        for result in results:
            if result.error is not None:
                raise result.error
        kept = {row: result for row, result in enumerate(results) if result.is_read}
        shapes, arrays = None, {}
        for row, result in kept.items():
            slot, own = self.slots[row], result.written[-1]
            if not self.together or own != shapes:
                shapes, arrays = own, slot.arrays(own, memory)
            result.frames = {name: rows[slot.row, ...] for name, rows in arrays.items()}
        check_alike(list(kept.values()), stack=stack)
        frames = None
        if self.together and kept:
            for rows in arrays.values():
                for place, row in enumerate(kept):  # close the gaps that skipped samples leave
                    if place != row:
                        rows[place] = rows[row]
            frames = {name: rows[: len(kept)] for name, rows in arrays.items()}
        is_repeat = [self.step.is_repeat[row] for row in kept]
        batch = collate(list(kept.values()), is_repeat, stack=stack, frames=frames)
        skipped = [each for result in results for each in result.skipped]
        return Delivery(batch, self.step.after, skipped, dict(self.seconds))


def read_here(
    job: ReadingJob, step: Step, lend: Callable[[int], Any], *, stack: bool, together: bool = True
) -> Delivery:
    """Read a batch in this process, into buffers that `lend(size)` gives."""
    memory = cache(lambda region, size: lend(size))
    rows = range(len(step.draws))
    pending = PendingBatch(step, stack and together, iter(rows).__next__)
    pending.receive(rows, job.run(pending.task(rows), memory))
    if pending.is_overwritten():
        return read_here(job, step, lend, stack=stack, together=False)
    return pending.finish(memory, stack=stack)


class Prefetcher:
    """Keeps a pool busy with the batches that follow the last one asked for, epoch after epoch."""

    def __init__(self, pool: Pool, grouper: Grouper, *, prefetch: int | None, stack: bool) -> None:
        self.pool = pool
        self._grouper = grouper
        self._prefetch = prefetch
        self._stack = stack
        self._ahead: deque[PendingBatch] = deque()
        self._group_seconds = _TASK_SECONDS  # what reading one video took lately

    def read(self, order: Order, place: Place) -> Delivery:
        step = order.step(place)
        if not self._ahead or self._ahead[0].step != step:
            self._abandon()
            self._ahead.append(self._submit(step, self._stack))
        self._top_up(order)
        self.pool.exchange()
        pending = self._completed(self._ahead.popleft())
        if pending.is_overwritten():
            self._release(pending)
            pending = self._completed(self._submit(step, together=False))
        self._group_seconds = max(pending.seconds.total() / pending.groups, 1e-6)
        arena, unused = self.pool.arena, set(pending.regions)

        def lend(region: int, size: int) -> NDArray[np.uint8]:
            unused.discard(region)
            return arena.lend(region, size)

        delivery = pending.finish(lend, stack=self._stack)
        for region in unused:
            arena.give_back(region)
        arena.trim(spare=2 * len(pending.regions))
        return delivery

    def _top_up(self, order: Order) -> None:
        groups = sum(pending.groups for pending in self._ahead) - self._ahead[0].groups
        while self._wants_more(len(self._ahead) - 1, groups):
            place = self._ahead[-1].step.after
            if not len(order.step_positions(place)):
                place = Place(place.epoch + 1, 0)
                if not len(order.step_positions(place)):
                    return
            self._ahead.append(self._submit(order.step(place), self._stack))
            groups += self._ahead[-1].groups

    def _wants_more(self, batches: int, groups: int) -> bool:
        if self._prefetch is not None:
            return batches < self._prefetch
        return batches < _MIN_BATCHES or (
            groups < _VIDEOS_PER_WORKER * self.pool.size
            and batches < _MAX_BATCHES_PER_WORKER * self.pool.size
        )

    def _submit(self, step: Step, together: bool) -> PendingBatch:
        pending = PendingBatch(step, together, self.pool.arena.take)
        groups = self._grouper.groups(step.draws)
        under_way = len(groups) + sum(each.groups for each in self._ahead)
        size = min(
            _TASK_SECONDS / self._group_seconds, under_way / _MIN_TASKS_PER_WORKER / self.pool.size
        )
        pending.groups = len(groups)
        pending.unanswered = count = math.ceil(len(groups) / max(int(size), 1))
        for first in range(count):
            rows = [row for group in groups[first::count] for row in group]
            self.pool.submit(pending.task(rows), partial(self._receive, pending, rows))
        return pending

    def _receive(
        self, pending: PendingBatch, rows: Sequence[int], results: list[SampleResult]
    ) -> None:
        pending.receive(rows, results)
        pending.unanswered -= 1
        for result in results:
            self._grouper.notice(result)
        if pending.abandoned:
            self._release(pending)

    def _completed(self, pending: PendingBatch) -> PendingBatch:
        while pending.unanswered:
            self.pool.wait()
        return pending

    def _abandon(self) -> None:
        self.pool.cancel()
        while self._ahead:
            self._release(self._ahead.pop())

    def _release(self, pending: PendingBatch) -> None:
        """Give a batch up. Its regions are free once no worker can still write to them."""
        pending.abandoned = True
        if not pending.unanswered:
            for region in pending.regions:
                self.pool.arena.give_back(region)
