"""The work on a batch's samples, which is the same in a worker and in the caller."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed._support.shortage import is_shortage
from framefeed.backends.fallback import once_for_each_reason
from framefeed.datasets import Sample
from framefeed.errors import BackendError, DatasetError, FramefeedError, SourceError
from framefeed.loading.order.bucket_table import BucketTable
from framefeed.loading.order.steps import Draw, Order
from framefeed.loading.reading.columns import Columns, as_columns
from framefeed.loading.reading.fetch_ahead import FetchAhead
from framefeed.loading.reading.result import Arrays, SampleResult, Shapes, Skipped, frames_dtype
from framefeed.loading.reading.sample_reader import Allocate, Request, SampleReader
from framefeed.loading.workers.shared_memory import populate
from framefeed.sources.remote.policy import RateLimitError

_MAX_SUBSTITUTES = 100
_PATIENCE_WHEN_FETCHED = 4  # rows that are handed to another worker must be fetched again
_ALIGNMENT = 64
_NOT_THE_SAMPLES = BackendError, RateLimitError

_Rows: TypeAlias = Sequence[tuple[Draw, Allocate]]
Memory: TypeAlias = Callable[[int, int], NDArray[np.uint8]]  # (region, size) to its first bytes


def region_arrays(region: int, rows: int, shapes: Shapes, memory: Memory) -> Arrays:
    """An array of `rows` samples for each video. They lie one after another in a region.

    Nobody knows their shapes beforehand. Each writer takes all rows to be like its own, which
    holds in every batch that can be stacked.
    """
    offsets, size = {}, 0
    for name in sorted(shapes, key=str):
        shape, dtype = shapes[name]
        offsets[name] = size
        size += rows * math.prod(shape) * frames_dtype(dtype).itemsize
        size += -size % _ALIGNMENT
    buffer = memory(region, max(size, 1))
    view = _array_view if isinstance(buffer, np.ndarray) else _tensor_view
    return {
        name: view((rows, *shape), dtype, buffer, offsets[name])
        for name, (shape, dtype) in shapes.items()
    }


def _array_view(shape: tuple[int, ...], dtype: str, buffer: Any, offset: int) -> Any:
    return np.ndarray(shape, frames_dtype(dtype), buffer, offset)


def _tensor_view(shape: tuple[int, ...], dtype: str, buffer: Any, offset: int) -> Any:
    part = buffer[offset : offset + math.prod(shape) * frames_dtype(dtype).itemsize]
    return part.view(getattr(sys.modules["torch"], dtype)).view(shape)


@dataclass
class Task:
    """Some rows of a batch, and the memory that their frames go in."""

    draws: list[Draw]
    rows: list[int]
    regions: list[int]
    stacked_rows: int  # how many the batch's one region holds; 0 if each draw has a region
    seconds: float = math.inf  # no other video is begun after this long

    def __len__(self) -> int:
        return len(self.draws)

    def __getstate__(self) -> dict[str, Any]:  # plain tuples pickle ten times as fast
        return {**vars(self), "draws": list(map(tuple, self.draws))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, draws=list(map(Draw._make, state["draws"])))


class Answer(NamedTuple):
    """The results of a task, without their frames. It lacks the rows that there was no time for."""

    rows: list[int]
    columns: Columns
    seconds: dict[str, float]  # by stage
    elapsed: float


class _TaskMemory:
    """Gives each of a task's samples the arrays that its frames go in."""

    def __init__(self, task: Task, memory: Memory) -> None:
        self._task, self._memory = task, memory
        self._shapes: Shapes | None = None
        self._stacked: Arrays = {}

    def allocate(self, number: int, shapes: Shapes) -> Arrays:
        task = self._task
        if task.stacked_rows:
            if shapes != self._shapes:
                stacked = region_arrays(task.regions[0], task.stacked_rows, shapes, self._memory)
                self._shapes, self._stacked = shapes, stacked
            whole, row = self._stacked, task.rows[number]
        else:
            whole, row = region_arrays(task.regions[number], 1, shapes, self._memory), 0
        arrays = {name: whole[name][row, ...] for name in shapes}
        for array in arrays.values():
            if isinstance(array, np.ndarray):
                populate(array)
        return arrays


@dataclass
class ReadingJob:
    """All that it takes to read a dataset's samples and to deal with those that fail."""

    dataset: Sequence[Sample]
    reader: SampleReader
    order: Order
    on_error: str
    buckets: BucketTable | None = None
    default_backend: str = "CPU"  # the caller's, for what the dataset and transforms open
    refusals: set[str] = field(default_factory=set)  # the reasons for fallbacks warned of so far
    substitute_seconds: float = math.inf  # after so long, no further substitute is tried

    @cached_property
    def ahead(self) -> FetchAhead:
        """It can be told of the tasks to come. Only `run` uses it."""
        return FetchAhead(self.dataset, self.reader, self.buckets)

    def run(self, task: Task, memory: Memory) -> Answer:
        """Read samples into their batch's memory."""
        allocate = _TaskMemory(task, memory).allocate
        rows = [(draw, partial(allocate, number)) for number, draw in enumerate(task.draws)]
        with self.ahead.reading(task.draws) as made:
            started = perf_counter()  # a wait for bytes says nothing of how long a task should be
            seconds_allowed = task.seconds * (_PATIENCE_WHEN_FETCHED if made else 1)
            results = self._attempt(rows, started + seconds_allowed, made)
        if made:
            self.ahead.result_bytes = sum(each.nbytes for each in results[0].frames.values())
            self._read_again(rows, results)
        results = self._judged(rows, results)
        done = {row: each for row, each in zip(task.rows, results, strict=True) if each.is_tried}
        written: tuple[Shapes, ...] = ()
        for result in done.values():
            if result.written != written:
                written = result.written
            result.frames, result.written = {}, written  # a pickle holds a shared value once
        seconds = dict(self.reader.seconds)
        self.reader.seconds.clear()
        columns = as_columns(list(done.values()))
        return Answer(list(done), columns, seconds, perf_counter() - started)

    def _read_again(self, rows: _Rows, results: list[SampleResult]) -> None:
        """A file may have changed since its first bytes were fetched, and be sound as it is now."""
        for row, result in enumerate(results):
            if type(result.error) is SourceError:
                (results[row],) = self._attempt(rows[row : row + 1])
                results[row].written = result.written + results[row].written

    def read(self, rows: _Rows) -> list[SampleResult]:
        """A result for each of one or more rows. No sample's error is raised here."""
        return self._judged(rows, self._attempt(rows))

    def _judged(self, rows: _Rows, results: list[SampleResult]) -> list[SampleResult]:
        """The results, with `on_error` applied."""
        results = list(map(self._checked, results))
        for row, result in enumerate(results):
            if result.skipped and self.on_error == "replace":
                results[row] = self._replace(*rows[row], result)
        return results

    def request(self, draw: Draw, allocate: Allocate, sample: Sample | None = None) -> Request:
        bucket = None if self.buckets is None else self.buckets.bucket_of(draw.sample_index)
        sample = self.dataset[draw.sample_index] if sample is None else sample
        return Request(sample, draw, allocate, bucket)

    def _attempt(
        self, rows: _Rows, deadline: float = math.inf, made: Mapping[Draw, Sample] | None = None
    ) -> list[SampleResult]:
        started = perf_counter()
        requests, missing = [], {}
        for row, (draw, allocate) in enumerate(rows):
            self.reader.announce(f"sample {draw.sample_index} of the dataset")
            try:
                requests.append(self.request(draw, allocate, made.get(draw) if made else None))
            except Exception as error:
                missing[row] = SampleResult(draw.sample_index, error=error)
        self.reader.seconds["dataset"] += perf_counter() - started
        with once_for_each_reason(self.refusals):
            results = self.reader.try_to_read(requests, deadline)
        for row, result in missing.items():
            results.insert(row, result)
        return results

    def _checked(self, result: SampleResult) -> SampleResult:
        return result if result.error is None else self._failed(result, result.error)

    def _failed(self, result: SampleResult, error: Exception) -> SampleResult:
        """The result as a skip or an error, without what had been read before it failed."""
        index, key = result.sample_index, result.key
        if is_shortage(error):
            result.may_skip = False
            error.add_note("This process ran out of memory or open files; the sample may be sound.")
        # Anything else is a bug or a failing device, which skipping would hide.
        blames_sample = result.may_skip and isinstance(error, FramefeedError | OSError)
        if self.on_error != "raise" and blames_sample and not isinstance(error, _NOT_THE_SAMPLES):
            skipped = Skipped(index, key, str(error))
            return SampleResult(index, skipped=(skipped,), written=result.written)
        error.add_note(f"While reading sample {index}{'' if key is None else f' ({key})'}.")
        return SampleResult(index, error=error)

    def _replace(self, draw: Draw, allocate: Allocate, failed: SampleResult) -> SampleResult:
        deadline = perf_counter() + self.substitute_seconds
        for other in itertools.islice(self.order.substitutes(draw), _MAX_SUBSTITUTES):
            (result,) = map(self._checked, self._attempt([(other, allocate)]))
            result.skipped = failed.skipped + result.skipped
            result.written = failed.written + result.written
            if result.is_read or result.error is not None:
                return result
            failed = result
            if perf_counter() > deadline:
                break
        failed.error = DatasetError(
            f"Sample {draw.sample_index} cannot be read, nor can the {len(failed.skipped) - 1} "
            f"drawn to replace it. The first error was: {failed.skipped[0].error}"
        )
        return failed
