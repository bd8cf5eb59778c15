"""The work on a batch's samples, which is the same in a worker and in the caller."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed.backends.fallback import once_for_each_reason
from framefeed.datasets import Sample
from framefeed.errors import BackendError, DatasetError, FramefeedError
from framefeed.loading.order.steps import Draw
from framefeed.loading.reading.sample_reader import Arrays, Item, Request, SampleReader, Shapes
from framefeed.loading.workers.shared_memory import populate
from framefeed.loading.workers.video_groups import video_key

_MAX_SUBSTITUTES = 100
_ALIGNMENT = 64

Memory: TypeAlias = Callable[[int, int], NDArray[np.uint8]]  # (region, size) to its first bytes


class Slot(NamedTuple):
    """Where a sample's frames go: a row of the arrays that lie one after another in a region.

    Nobody knows their shapes beforehand. Each writer takes all rows to be like its own, which
    holds in every batch that can be stacked.
    """

    region: int
    row: int
    rows: int

    def arrays(self, shapes: Shapes, memory: Memory) -> Arrays:
        """All the rows."""
        offsets, size = {}, 0
        for name in sorted(shapes, key=str):
            shape, dtype = shapes[name]
            offsets[name] = size
            size += self.rows * math.prod(shape) * np.dtype(dtype).itemsize
            size += -size % _ALIGNMENT
        buffer = memory(self.region, max(size, 1))
        view = np.ndarray if isinstance(buffer, np.ndarray) else _tensor_view
        return {
            name: view((self.rows, *shape), dtype, buffer, offsets[name])
            for name, (shape, dtype) in shapes.items()
        }


def _tensor_view(shape: tuple[int, ...], dtype: str, buffer: Any, offset: int) -> Any:
    part = buffer[offset : offset + math.prod(shape) * np.dtype(dtype).itemsize]
    return part.view(getattr(sys.modules["torch"], dtype)).view(shape)


class Skipped(NamedTuple):
    """A sample that could not be read, and why."""

    sample_index: int
    key: str | None
    error: str


@dataclass(slots=True)
class Outcome:
    """What came of one place in a batch: an item, an error to raise, or neither."""

    item: Item | None = None
    error: BaseException | None = None
    skipped: list[Skipped] = field(default_factory=list)
    written: list[Shapes] = field(default_factory=list)  # by every attempt; the item's are last
    video_key: Any = None


Task: TypeAlias = Sequence[tuple[Draw, Slot]]
Report: TypeAlias = tuple[list[Outcome], dict[str, float]]  # and the seconds by stage


@dataclass
class Job:
    dataset: Sequence[Sample]
    reader: SampleReader
    on_error: str
    default_backend: str = "CPU"  # the caller's, for what the dataset and transforms open
    refusals: set[str] = field(default_factory=set)  # the reasons for fallbacks warned of so far

    def run(self, task: Task, memory: Memory) -> Report:
        """Read samples into their slots. The items come back without their frames."""
        outcomes = [Outcome() for _ in task]
        self._attempt(task, outcomes, memory)
        for (draw, slot), outcome in zip(task, outcomes, strict=True):
            if self.on_error == "replace" and outcome.skipped:
                self._replace(draw, slot, outcome, memory)
        seconds = dict(self.reader.seconds)
        self.reader.seconds.clear()
        return outcomes, seconds

    def _attempt(self, task: Task, outcomes: Sequence[Outcome], memory: Memory) -> None:
        started = perf_counter()
        requests, asked = [], []
        for (draw, slot), outcome in zip(task, outcomes, strict=True):
            self.reader.announce(f"sample {draw.sample_index} of the dataset")
            try:
                sample = self.dataset[draw.sample_index]
            except Exception as error:
                self._fail(outcome, draw, None, error)
            else:
                requests.append(Request(sample, draw, partial(_allocate, slot, memory, outcome)))
                asked.append(outcome)
        self.reader.seconds["dataset"] += perf_counter() - started
        if self.reader.backend == "CPU":
            results = self.reader.read_many(requests)
        else:
            with once_for_each_reason(self.refusals):
                results = self.reader.read_many(requests)
        for (sample, draw, _), outcome, result in zip(requests, asked, results, strict=True):
            if isinstance(result, Item):
                result.frames = {}
                outcome.item, outcome.video_key = result, video_key(sample, portable=True)
            else:
                self._fail(outcome, draw, getattr(sample, "key", None), result)

    def _fail(self, outcome: Outcome, draw: Draw, key: str | None, error: Exception) -> None:
        # Anything else is a bug or a failing device, which skipping would hide.
        blames_sample = isinstance(error, FramefeedError | OSError)
        if self.on_error != "raise" and blames_sample and not isinstance(error, BackendError):
            outcome.skipped.append(Skipped(draw.sample_index, key, str(error)))
        else:
            named = "" if key is None else f" ({key})"
            error.add_note(f"While reading sample {draw.sample_index}{named}.")
            outcome.error = error

    def _replace(self, draw: Draw, slot: Slot, outcome: Outcome, memory: Memory) -> None:
        for other in itertools.islice(draw.substitutes(len(self.dataset)), _MAX_SUBSTITUTES):
            self._attempt([(other, slot)], [outcome], memory)
            if outcome.item is not None or outcome.error is not None:
                return
        outcome.error = DatasetError(
            f"Sample {draw.sample_index} cannot be read, nor can the {len(outcome.skipped) - 1} "
            f"drawn to replace it. The first error was: {outcome.skipped[0].error}"
        )


def _allocate(slot: Slot, memory: Memory, outcome: Outcome, shapes: Shapes) -> Arrays:
    outcome.written.append(shapes)
    arrays = {name: rows[slot.row, ...] for name, rows in slot.arrays(shapes, memory).items()}
    for array in arrays.values():
        if isinstance(array, np.ndarray):
            populate(array)
    return arrays
