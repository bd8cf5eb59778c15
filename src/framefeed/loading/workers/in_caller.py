"""Reads steps without workers."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from framefeed.backends.pictures import new_tensor
from framefeed.loading.order.steps import Place, Step
from framefeed.loading.reading.job import ReadingJob
from framefeed.loading.workers.pending_batch import Delivery, read_here
from framefeed.loading.workers.shared_memory import PrivateBuffers
from framefeed.loading.workers.threads import stays_on


class InCaller:
    """What stands in for a `Prefetcher` when the calling process does the reading."""

    def __init__(self, job: ReadingJob, device: Any, batch_size: int, *, stack: bool) -> None:
        self._stack = stack
        self._lend = _memory_for(job, device, spare=2 * (1 if stack else batch_size))
        self._expected: deque[Step] = deque()  # the steps whose bytes are being fetched

    def read(self, job: ReadingJob, place: Place) -> Delivery:
        step = job.order.step(place)
        if job.ahead.depth:
            self._look_ahead(job, step)
        return read_here(job, step, self._lend, stack=self._stack)

    def _look_ahead(self, job: ReadingJob, step: Step) -> None:
        """Have the next steps fetched. The next epoch is not, as its files may yet be replaced."""
        expected = self._expected
        if not expected or expected.popleft() != step:
            expected.clear()
            job.ahead.drop()
            job.ahead.expect(step.draws)
        last = expected[-1] if expected else step
        count = sum(len(each.draws) for each in expected)
        while count < job.ahead.depth and len(job.order.step_positions(last.after)):
            expected.append(last := job.order.step(last.after))
            job.ahead.expect(last.draws)
            count += len(last.draws)


def _memory_for(job: ReadingJob, device: Any, spare: int) -> Callable[[int], Any]:
    if stays_on(job, device):
        return lambda size: new_tensor([size], "uint8", device)  # PyTorch recycles these
    return PrivateBuffers(spare).lend
