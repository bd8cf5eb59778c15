"""Puts a batch together from the answers to its tasks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from framefeed.loading.batch import Batch, check_alike, collate
from framefeed.loading.order.steps import Place, Step
from framefeed.loading.reading.columns import Columns, joined, listed, selected
from framefeed.loading.reading.job import Answer, Memory, ReadingJob, Task, region_arrays
from framefeed.loading.reading.result import Shapes, Skipped


class Delivery(NamedTuple):
    """A finished batch, with what the loader records of it."""

    batch: Batch
    after: Place
    skipped: list[Skipped]
    seconds: dict[str, float]


class PendingBatch:
    """A batch in the making. Its samples lie in one region if `together`, else each in its own."""

    def __init__(self, step: Step, together: bool, take_region: Callable[[], int]) -> None:
        self.step, self.together = step, together
        self.regions = [take_region() for _ in range(1 if together else len(step.draws))]
        self.answers: list[Answer] = []
        self.groups = 0  # of samples that share a video
        self.unanswered = 0  # tasks
        self.abandoned = False

    def task(self, rows: list[int]) -> Task:
        draws = self.step.draws
        regions = self.regions if self.together else [self.regions[row] for row in rows]
        return Task([draws[row] for row in rows], rows, regions, len(draws) * self.together)

    def finish(self, memory: Memory, *, stack: bool) -> Delivery | None:
        """Raise the first error, or make the batch. Each region of `memory` is viewed once.

        None means that a sample of another shape wrote over its neighbours and then was dropped,
        so the batch must be read again with a region for each sample.
        """
        columns = self._columns()
        for error in columns["error"]:
            if error is not None:
                raise error
        skipped = [each for own in columns["skipped"] for each in own]
        attempts = [shapes for own in columns["written"] for shapes in own]
        kept = list(range(len(self.step.draws)))
        if skipped:
            frames, forms = listed(columns["frame_indices"]), columns["single_frames"]
            kept = [row for row in kept if frames[row] or forms[row] is not None]
            columns = {name: selected(column, kept) for name, column in columns.items()}
        shapes = [own[-1] for own in columns["written"]]
        check_alike(columns, shapes, stack=stack)
        if self.together and kept:
            if attempts.count(shapes[0]) < len(attempts):
                return None
            columns["frames"] = self._stacked_frames(shapes[0], kept, memory)
        else:
            columns["frames"] = [
                self._own_frames(row, own, memory) for row, own in zip(kept, shapes, strict=True)
            ]
        batch = collate(columns, [self.step.is_repeat[row] for row in kept], stack=stack)
        seconds: Counter[str] = Counter()
        for answer in self.answers:
            seconds.update(answer.seconds)
        return Delivery(batch, self.step.after, skipped, dict(seconds))

    def _columns(self) -> Columns:
        """The results of all tasks, in the order of the rows."""
        answers = sorted(self.answers, key=lambda answer: answer.rows[0])
        parts = [answer.columns for answer in answers]
        columns = parts[0]
        if len(parts) > 1:
            columns = {name: joined([part[name] for part in parts]) for name in columns}
        rows = [row for answer in answers for row in answer.rows]
        if rows == sorted(rows):
            return columns
        order = sorted(range(len(rows)), key=rows.__getitem__)
        return {name: selected(column, order) for name, column in columns.items()}

    def _stacked_frames(self, shapes: Shapes, kept: list[int], memory: Memory) -> dict[Any, Any]:
        arrays = region_arrays(self.regions[0], len(self.step.draws), shapes, memory)
        if len(kept) < len(self.step.draws):  # close the gaps that skipped samples leave
            for rows in arrays.values():
                for place, row in enumerate(kept):
                    if place != row:
                        rows[place] = rows[row]
        return {name: rows[: len(kept)] for name, rows in arrays.items()}

    def _own_frames(self, row: int, shapes: Shapes, memory: Memory) -> dict[Any, Any]:
        arrays = region_arrays(self.regions[row], 1, shapes, memory)
        return {name: rows[0, ...] for name, rows in arrays.items()}


def read_here(job: ReadingJob, step: Step, lend: Callable[[int], Any], *, stack: bool) -> Delivery:
    """Read a batch in this process, into buffers that `lend(size)` gives."""
    rows = list(range(len(step.draws)))

    def attempt(together: bool) -> Delivery | None:
        memory = cache(lambda region, size: lend(size))
        pending = PendingBatch(step, together, iter(rows).__next__)
        pending.answers.append(job.run(pending.task(rows), memory))
        return pending.finish(memory, stack=stack)

    delivery = attempt(stack) or attempt(False)
    assert delivery is not None
    return delivery
