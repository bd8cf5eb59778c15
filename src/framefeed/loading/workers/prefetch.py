"""Keeps the workers busy with the batches that the caller is about to ask for."""

from __future__ import annotations

import math
from collections import deque
from functools import partial

import numpy as np
from numpy.typing import NDArray

from framefeed.loading.order.steps import Order, Place, Step
from framefeed.loading.reading.job import Answer
from framefeed.loading.workers.pending_batch import Delivery, PendingBatch
from framefeed.loading.workers.pool import Pool
from framefeed.loading.workers.threads import ThreadPool
from framefeed.loading.workers.video_groups import Grouper

# By default this much is under way for each worker, so that one slow video idles nobody.
_VIDEOS_PER_WORKER = 8
_MAX_BATCHES_PER_WORKER = 4
_MIN_BATCHES = 2
# Samples travel several to a task. Quick ones travel many, since the caller pays as much for a
# message as for twenty samples in it.
_TASK_SECONDS = 0.04
_QUICK_SAMPLE_SECONDS = 0.015
_QUICK_TASK_SECONDS = 0.25
_MIN_TASKS_PER_WORKER = 2
_BYTES_PER_WORKER = 32 << 20  # what may be read ahead only to make the tasks that long
# A worker hands back the rest of a task that takes this long, so that the others can share it.
_OVERDUE_SECONDS = 0.75


class Prefetcher:
    """Keeps a pool busy with the batches that follow the last one asked for, epoch after epoch."""

    def __init__(
        self, pool: Pool | ThreadPool, grouper: Grouper, *, prefetch: int | None, stack: bool
    ) -> None:
        self.pool = pool
        self._grouper = grouper
        self._prefetch = prefetch
        self._stack = stack
        self._ahead: deque[PendingBatch] = deque()
        self._expected: tuple[Order, Place] | None = None  # the step that `_ahead` begins with
        self._sample_seconds = _TASK_SECONDS  # what reading a sample took lately
        self._largest_bytes = self._most_regions = 0  # of any batch so far

    def read(self, order: Order, place: Place) -> Delivery:
        if not self._ahead or self._expected != (order, place):
            step = order.step(place)
            if not self._ahead or self._ahead[0].step != step:
                self._abandon()
                self._ahead.append(self._submit(step, self._stack))
        self._top_up(order)
        self.pool.exchange()
        pending = self._ahead.popleft()
        self._expected = order, pending.step.after
        delivery = self._finish(pending) or self._finish(self._submit(pending.step, False))
        assert delivery is not None
        return delivery

    def _finish(self, pending: PendingBatch) -> Delivery | None:
        while pending.unanswered:
            self.pool.wait()
        arena, sizes = self.pool.arena, {}

        def lend(region: int, size: int) -> NDArray[np.uint8]:
            sizes[region] = size
            return arena.lend(region, size)

        delivery = pending.finish(lend, stack=self._stack)
        for region in pending.regions:
            if region not in sizes:
                arena.give_back(region)
        elapsed = sum(answer.elapsed for answer in pending.answers)
        self._sample_seconds = elapsed / len(pending.step.draws)
        self._largest_bytes = max(self._largest_bytes, sum(sizes.values()))
        self._most_regions = max(self._most_regions, len(pending.regions))
        arena.trim(spare=2 * self._most_regions)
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
        workers = self.pool.size
        if batches < _MIN_BATCHES:
            return True
        if depth := self.pool.fetch_depth:  # and as many batches again as are being decoded
            first, last = self._ahead[0].step, self._ahead[-1].step
            # A small dataset is not read many epochs ahead, as a changed file would show late.
            is_near = last.after.epoch <= first.after.epoch + 1
            if is_near and len(last.draws) * (batches - workers) < depth:
                return True
        if groups < _VIDEOS_PER_WORKER * workers:
            return batches < _MAX_BATCHES_PER_WORKER * workers
        tasks = (batches + 1) * self._tasks_for(self._ahead[-1].step)
        has_room = (batches + 1) * self._largest_bytes <= _BYTES_PER_WORKER * workers
        return has_room and tasks < _MIN_TASKS_PER_WORKER * workers

    def _tasks_for(self, step: Step) -> int:
        """How many tasks of the best length a step makes."""
        is_quick = self._sample_seconds <= _QUICK_SAMPLE_SECONDS
        task_seconds = max(_TASK_SECONDS, _QUICK_TASK_SECONDS * is_quick)
        return max(round(self._sample_seconds / task_seconds * len(step.draws)), 1)

    def _submit(self, step: Step, together: bool) -> PendingBatch:
        pending = PendingBatch(step, together, self.pool.arena.take)
        for_balance = math.ceil(_MIN_TASKS_PER_WORKER * self.pool.size / (len(self._ahead) + 1))
        self._send(pending, list(range(len(step.draws))), max(self._tasks_for(step), for_balance))
        return pending

    def _send(self, pending: PendingBatch, rows: list[int], count: int) -> None:
        """Have some rows read in at most `count` tasks."""
        parts, groups = self._grouper.divide(pending.step.draws, rows, count)
        pending.groups = pending.groups or groups
        for part in parts:
            task = pending.task(part)
            task.seconds = _OVERDUE_SECONDS
            self.pool.submit(task, partial(self._receive, pending, part))
        pending.unanswered += len(parts)

    def _receive(self, pending: PendingBatch, rows: list[int], answer: Answer | None) -> None:
        pending.unanswered -= 1
        if pending.abandoned or answer is None:
            self._release(pending)
            return
        pending.answers.append(answer)
        self._grouper.notice(answer.columns)
        if len(answer.rows) < len(rows):
            left = sorted(set(rows) - set(answer.rows))
            self._send(pending, left, len(left))

    def _abandon(self) -> None:
        self.pool.cancel()
        while self._ahead:
            self._release(self._ahead.pop())
        self.pool.exchange()  # which frees the regions of finished tasks, pages and all, for reuse

    def _release(self, pending: PendingBatch) -> None:
        """Give a batch up. Its regions are free once no worker can still write to them."""
        pending.abandoned = True
        if not pending.unanswered:
            for region in pending.regions:
                self.pool.arena.give_back(region)
