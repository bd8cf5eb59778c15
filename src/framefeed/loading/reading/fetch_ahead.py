"""`FetchAhead`: fetches the bytes of the coming remote samples while earlier ones are decoded."""

from __future__ import annotations

import math
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from framefeed.datasets import Dataset, Sample
from framefeed.datasets.sample import short_name
from framefeed.loading.order.bucket_table import BucketTable
from framefeed.loading.order.steps import Draw
from framefeed.loading.reading.rehearsal import Rehearsal, is_remote
from framefeed.loading.reading.sample_reader import Request, SampleReader
from framefeed.sources import RemoteSource
from framefeed.sources.remote.fetched import BlockPool, CannotFetchAheadError, FetchedBytes

MAX_REQUESTS = 32  # a thread makes one at a time
MAX_BYTES = 128 << 20
_LEAST_DEPTH, _FIRST_DEPTH, _MOST_DEPTH = 4, 32, 128
_MARGIN = 2  # a sample is begun this many times as early as it would just be in time
_SMOOTHING = 0.1
_GAP_WITH_CACHE = 16 << 10  # the packets between two checked ranges may never be needed


@dataclass(eq=False)
class _ComingSample:
    draw: Draw
    sample: Sample | None = None  # None until it is made, and if it must be made again
    fetched: FetchedBytes | None = None
    seconds: float = 0.0  # that fetching took
    done: threading.Event = field(default_factory=threading.Event)


class FetchAhead:
    """One reader's threads, which run only while there is something to fetch.

    It does nothing until the dataset proves to be remote. Whatever goes wrong ahead of time is
    forgotten, so that the sample meets the error itself when it is read. Only one thread may
    call its methods, and a pickled copy starts empty.
    """

    def __init__(
        self, dataset: Sequence[Sample], reader: SampleReader, buckets: BucketTable | None
    ) -> None:
        self._dataset, self._reader, self._buckets = dataset, reader, buckets
        self._is_on = "://" in str(getattr(dataset, "name", ""))
        self._has_given_up = False
        self.result_bytes = 0
        """The size of a sample's frames, since a batch has its memory from when it is expected."""
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid = os.getpid()
        self._pool, self._rehearsal = BlockPool(MAX_BYTES), Rehearsal(self._reader)
        self._coming: dict[Draw, _ComingSample] = {}
        self._lock = threading.Lock()  # for the next two
        self._queue: deque[_ComingSample] = deque()
        self._threads = 0
        self._epoch: int | None = None
        self._depth = float(_FIRST_DEPTH)

    def __reduce__(self) -> tuple[Any, ...]:
        return FetchAhead, (self._dataset, self._reader, self._buckets)

    @property
    def depth(self) -> int:
        """How many samples it wants to know of beyond those that are being read."""
        return math.ceil(self._depth) if self._is_on and not self._has_given_up else 0

    def expect(self, draws: Iterable[Draw]) -> None:
        """Start on samples that will be read in this order, after those expected so far."""
        if not self.depth:
            return
        if self._pid != os.getpid():  # the threads have stayed behind
            self._start_afresh()
        for draw in draws:
            if draw not in self._coming:
                self._begin(draw)
        self._start_threads()

    def _begin(self, draw: Draw) -> None:
        if draw.epoch != self._epoch:
            self._epoch = draw.epoch
            self._pool.distrust()
        coming = self._coming[draw] = _ComingSample(draw)
        # Any other dataset may be the user's code, which need not be safe in threads.
        dataset = self._dataset
        if not (isinstance(dataset, Dataset) and dataset.reads_to_make(draw.sample_index)):
            with suppress(Exception):
                coming.sample = dataset[draw.sample_index]
            if not is_remote(coming.sample):
                coming.done.set()
                return
        self._queue.append(coming)

    def has_arrived(self, draws: Iterable[Draw], seconds: float) -> bool:
        """Whether the bytes of some samples are here. It waits so long for each."""
        return all(each.done.wait(seconds) for each in map(self._coming.get, draws) if each)

    def drop(self, draws: Iterable[Draw] | None = None) -> None:
        """Give up some expected samples, or all."""
        if self._pid != os.getpid():
            self._start_afresh()
        if draws is None:
            self._pool.distrust()
        self._remove(list(self._coming) if draws is None else draws)

    def _remove(self, draws: Iterable[Draw]) -> list[_ComingSample]:
        """Those of the samples that a thread has begun, or that need none."""
        found = [each for draw in draws if (each := self._coming.pop(draw, None))]
        with self._lock:
            for coming in found:
                if coming in self._queue:
                    self._queue.remove(coming)
                    coming.done.set()
        return found

    @contextmanager
    def reading(self, draws: Sequence[Draw]) -> Iterator[dict[Draw, Sample]]:
        """Wait for the bytes of some samples, and have sources use them inside the block.

        It gives the samples that have been made already.
        """
        if not self.depth and not self._coming:
            requests = RemoteSource.requests_made
            yield {}
            self._is_on |= requests != RemoteSource.requests_made
            return
        started = perf_counter()
        self.expect(draws)
        ready = self._wait_for(draws)
        self._reader.seconds["open"] += perf_counter() - started
        started = perf_counter()
        fetched = FetchedBytes.joined(each.fetched for each in ready if each.fetched)
        with fetched.as_current():
            yield {each.draw: each.sample for each in ready if each.sample is not None}
        self._adapt(ready, perf_counter() - started, fetched.nbytes)

    def _wait_for(self, draws: Sequence[Draw]) -> list[_ComingSample]:
        """Samples for which there is no room are not waited for, and fetch their own bytes."""
        for coming in filter(None, map(self._coming.get, draws)):
            self._reader.announce(_name_of(coming))
            while self._threads and not coming.done.wait(0.05):
                pass
        found = self._remove(draws)
        for coming in found:
            coming.done.wait()
        return found

    def _adapt(self, ready: list[_ComingSample], seconds: float, size: int) -> None:
        """Stay as many samples ahead as are read while one is fetched, if they fit in memory."""
        if not ready:
            return
        in_time = _MARGIN * sum(each.seconds for each in ready) / max(seconds, 1e-6)
        sample_bytes = max(size / len(ready), self.result_bytes / 2, 1)
        wanted = max(min(in_time, MAX_BYTES / 2 / sample_bytes, _MOST_DEPTH), _LEAST_DEPTH)
        # Too little depth costs time at once, while too much costs little.
        self._depth = max(wanted, self._depth + _SMOOTHING * (wanted - self._depth))
        self._start_threads()

    def _start_threads(self) -> None:
        if not self._queue or self._pool.is_full():
            return
        with self._lock:
            count = min(len(self._queue), MAX_REQUESTS - self._threads)
            self._threads += count
        for _ in range(count):
            try:
                threading.Thread(target=self._work, name="framefeed-fetch", daemon=True).start()
            except RuntimeError:  # the system allows no more
                with self._lock:
                    self._threads -= 1

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._queue or self._has_given_up or self._pool.is_full():
                    self._threads -= 1
                    return
                coming = self._queue.popleft()
            started = perf_counter()
            try:
                self._fetch(coming)
            except CannotFetchAheadError:
                self._has_given_up = True
            except Exception:
                pass
            finally:
                coming.seconds = perf_counter() - started
                coming.done.set()

    def _fetch(self, coming: _ComingSample) -> None:
        gap = RemoteSource.merge_gap if self._reader.copies is None else _GAP_WITH_CACHE
        fetched, sample = FetchedBytes(self._pool, gap), coming.sample
        with fetched.as_current():
            if sample is None:
                sample = self._dataset[coming.draw.sample_index]
            if is_remote(sample):
                draw, buckets = coming.draw, self._buckets
                bucket = None if buckets is None else buckets.bucket_of(draw.sample_index)
                sample = self._rehearsal.run(Request(sample, draw, bucket=bucket))
        coming.sample, coming.fetched = sample, fetched


def _name_of(coming: _ComingSample) -> str:
    if not isinstance(coming.sample, Sample):
        return f"sample {coming.draw.sample_index} of the dataset"
    return short_name(coming.sample.video)
