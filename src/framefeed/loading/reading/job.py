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

from framefeed._support.shortage import is_shortage
from framefeed.backends.fallback import once_for_each_reason
from framefeed.datasets import Sample
from framefeed.errors import BackendError, DatasetError, FramefeedError
from framefeed.loading.order.steps import Draw, Order
from framefeed.loading.reading.result import Arrays, SampleResult, Shapes, Skipped, frames_dtype
from framefeed.loading.reading.sample_reader import Allocate, Request, SampleReader
from framefeed.loading.workers.shared_memory import populate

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
        """All the rows of each video's array, not only this slot's."""
        offsets, size = {}, 0
        for name in sorted(shapes, key=str):
            shape, dtype = shapes[name]
            offsets[name] = size
            size += self.rows * math.prod(shape) * frames_dtype(dtype).itemsize
            size += -size % _ALIGNMENT
        buffer = memory(self.region, max(size, 1))
        view = _array_view if isinstance(buffer, np.ndarray) else _tensor_view
        return {
            name: view((self.rows, *shape), dtype, buffer, offsets[name])
            for name, (shape, dtype) in shapes.items()
        }


def _array_view(shape: tuple[int, ...], dtype: str, buffer: Any, offset: int) -> Any:
    return np.ndarray(shape, frames_dtype(dtype), buffer, offset)


def _tensor_view(shape: tuple[int, ...], dtype: str, buffer: Any, offset: int) -> Any:
    part = buffer[offset : offset + math.prod(shape) * frames_dtype(dtype).itemsize]
    return part.view(getattr(sys.modules["torch"], dtype)).view(shape)


Task: TypeAlias = Sequence[tuple[Draw, Slot]]


@dataclass
class ReadingJob:
    """All that it takes to read a dataset's samples and to deal with those that fail."""

    dataset: Sequence[Sample]
    reader: SampleReader
    order: Order
    on_error: str
    default_backend: str = "CPU"  # the caller's, for what the dataset and transforms open
    refusals: set[str] = field(default_factory=set)  # the reasons for fallbacks warned of so far

    def run(self, task: Task, memory: Memory) -> list[SampleResult]:
        """Read samples into their slots. The results come back without their frames."""
        results = self.read([(draw, partial(_allocate, slot, memory)) for draw, slot in task])
        for result in results:
            result.frames = {}
        return results

    def read(self, rows: Sequence[tuple[Draw, Allocate]]) -> list[SampleResult]:
        """A result for each of one or more rows. No sample's error is raised here."""
        results = self._attempt(rows)
        for row, result in enumerate(results):
            if result.skipped and self.on_error == "replace":
                results[row] = self._replace(*rows[row], result)
        results[0].seconds = dict(self.reader.seconds)
        self.reader.seconds.clear()
        return results

    def _attempt(self, rows: Sequence[tuple[Draw, Allocate]]) -> list[SampleResult]:
        started = perf_counter()
        requests, missing = [], {}
        for row, (draw, allocate) in enumerate(rows):
            self.reader.announce(f"sample {draw.sample_index} of the dataset")
            try:
                requests.append(Request(self.dataset[draw.sample_index], draw, allocate))
            except Exception as error:
                missing[row] = SampleResult(draw.sample_index, error=error)
        self.reader.seconds["dataset"] += perf_counter() - started
        with once_for_each_reason(self.refusals):
            results = self.reader.try_to_read(requests)
        for row, result in missing.items():
            results.insert(row, result)
        return [each if each.error is None else self._failed(each, each.error) for each in results]

    def _failed(self, result: SampleResult, error: Exception) -> SampleResult:
        """The result as a skip or an error, without what had been read before it failed."""
        index, key = result.sample_index, result.key
        if is_shortage(error):
            result.may_skip = False
            error.add_note("This process ran out of memory or open files; the sample may be sound.")
        # Anything else is a bug or a failing device, which skipping would hide.
        blames_sample = result.may_skip and isinstance(error, FramefeedError | OSError)
        if self.on_error != "raise" and blames_sample and not isinstance(error, BackendError):
            skipped = Skipped(index, key, str(error))
            return SampleResult(index, skipped=(skipped,), written=result.written)
        error.add_note(f"While reading sample {index}{'' if key is None else f' ({key})'}.")
        return SampleResult(index, error=error)

    def _replace(self, draw: Draw, allocate: Allocate, failed: SampleResult) -> SampleResult:
        for other in itertools.islice(self.order.substitutes(draw), _MAX_SUBSTITUTES):
            (result,) = self._attempt([(other, allocate)])
            result.skipped = failed.skipped + result.skipped
            result.written = failed.written + result.written
            if result.is_read or result.error is not None:
                return result
            failed = result
        failed.error = DatasetError(
            f"Sample {draw.sample_index} cannot be read, nor can the {len(failed.skipped) - 1} "
            f"drawn to replace it. The first error was: {failed.skipped[0].error}"
        )
        return failed


def _allocate(slot: Slot, memory: Memory, shapes: Shapes) -> Arrays:
    arrays = {name: rows[slot.row, ...] for name, rows in slot.arrays(shapes, memory).items()}
    for array in arrays.values():
        if isinstance(array, np.ndarray):
            populate(array)
    return arrays
