"""Workers as threads of the training process, for frames that stay on the decoding device."""

from __future__ import annotations

import copy
import itertools
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from framefeed.backends.choice import device_of
from framefeed.backends.pictures import new_tensor
from framefeed.datasets import Dataset, Sample
from framefeed.datasets.dataset import SampleList
from framefeed.loading.reading.job import Answer, ReadingJob, Task
from framefeed.loading.workers.pool import CHECK_SECONDS, stalled_error
from framefeed.sources.remote.policy import on_rate_limit

_JOIN_SECONDS = 30  # a thread cannot be ended, so one that hangs in a read is left behind


def stays_on(job: ReadingJob, device: str | None) -> bool:
    """Whether `device` decodes the frames, and no function needs them as arrays."""
    decoder = device_of(job.reader.backend)
    is_there = decoder.torch_name == device and not decoder.backend.in_host_memory
    return is_there and not job.reader.steps.has_functions


class DeviceArena:
    """The batches' memory on a device, and the stream on which the threads write it.

    That is not the caller's stream, so that the threads' work does not queue behind training.
    """

    def __init__(self, device: str) -> None:
        self._device = device
        self._module = getattr(sys.modules["torch"], device.partition(":")[0])
        self._stream = self._module.Stream(device)
        self._numbers = itertools.count()
        self._regions: dict[int, dict[int, Any]] = {}  # a tensor for each size that was asked for
        self._lock = threading.Lock()

    def on_stream(self) -> Any:
        return self._module.stream(self._stream)

    def take(self) -> int:
        self._regions[region := next(self._numbers)] = {}
        return region

    def view(self, region: int, size: int) -> Any:
        with self._lock:
            tensors = self._regions.get(region, {})
            if size not in tensors:
                tensors[size] = new_tensor([size], "uint8", self._device)
            return tensors[size]

    def lend(self, region: int, size: int) -> Any:
        """Hand a region over to the caller's stream. PyTorch recycles it when it is dropped."""
        tensor, stream = self._regions.pop(region)[size], self._module.current_stream(self._device)
        stream.wait_stream(self._stream)
        tensor.record_stream(stream)
        return tensor

    def give_back(self, region: int) -> None:
        self._regions.pop(region, None)

    def trim(self, spare: int) -> None:
        """It keeps nothing that is free."""

    def close(self) -> None:
        self._regions.clear()


class _OneThreadDataset(Dataset):
    """Makes samples on one thread only, since that may run code that was written for a process."""

    def __init__(self, dataset: Sequence[Sample]) -> None:
        self._dataset = dataset
        self.name, self.classes = getattr(dataset, "name", ""), []
        self.shares_videos = getattr(dataset, "shares_videos", False)
        self._thread = ThreadPoolExecutor(1, "framefeed-dataset")  # it ends when this is dropped

    def __len__(self) -> int:
        return len(self._dataset)

    def reads_to_make(self, position: int) -> bool:
        return isinstance(self._dataset, Dataset) and self._dataset.reads_to_make(position)

    def _sample(self, position: int) -> Sample:
        if self.reads_to_make(position):  # which any thread may do
            return self._dataset[position]
        return self._thread.submit(self._dataset.__getitem__, position).result()


class _QueuedTask(NamedTuple):
    serial: int
    task: Task


class ThreadPool:
    """What a `Prefetcher` needs of a `Pool`, on threads. Decoders release the GIL as they work."""

    def __init__(self, job: ReadingJob, workers: int, device: str, timeout: float | None) -> None:
        self.pid, self.size = os.getpid(), workers
        self.arena = DeviceArena(device)
        is_list = type(job.dataset) in (list, tuple, SampleList)
        self.dataset = job.dataset if is_list else _OneThreadDataset(job.dataset)
        self._timeout = timeout
        self._tasks: SimpleQueue[_QueuedTask | None] = SimpleQueue()  # None ends a thread
        self._answers: SimpleQueue[tuple[int, Answer | BaseException | None]] = SimpleQueue()
        self._receivers: dict[int, Callable[[Answer | None], None]] = {}
        self._serial = self._first_wanted = 0
        self._reading = [""] * workers
        self._excused_until = 0.0
        self._has_stalled = False
        self._jobs = [self._own_job(job, number) for number in range(workers)]
        self._threads = [
            threading.Thread(target=self._serve, args=[own], name="framefeed-decode", daemon=True)
            for own in self._jobs
        ]
        on_rate_limit.append(self._excuse)
        for thread in self._threads:
            thread.start()

    def _own_job(self, job: ReadingJob, number: int) -> ReadingJob:
        """A reader and an order are for one thread, so each gets a copy, as a process would."""
        shared = {id(each): each for each in (job.buckets, job.refusals)}
        own = copy.deepcopy(job, {**shared, id(job.dataset): self.dataset})
        own.reader.announce = partial(self._reading.__setitem__, number)
        return own

    def _excuse(self, seconds: float) -> None:
        self._excused_until = max(self._excused_until, time.monotonic() + seconds)

    def _serve(self, job: ReadingJob) -> None:
        try:
            with self.arena.on_stream():
                for serial, task in self._claim_tasks(job):
                    if serial < self._first_wanted:
                        job.ahead.drop(task.draws)
                        self._answers.put((serial, None))
                    else:
                        self._answers.put((serial, job.run(task, self.arena.view)))
                        job.reader.announce("")
        except BaseException as error:  # no sample's, since those are in the answers
            self._answers.put((-1, error))
        finally:
            job.ahead.drop()

    def _claim_tasks(self, job: ReadingJob) -> Iterator[_QueuedTask]:
        """Tasks in turn. For remote data, they are claimed and fetched early."""
        claimed: deque[_QueuedTask] = deque()
        while True:
            early = sum(len(each.task) for each in itertools.islice(claimed, 1, None))
            try:
                if not claimed or early < job.ahead.depth:
                    if (queued := self._tasks.get(block=not claimed)) is None:
                        return
                    claimed.append(queued)
                    job.ahead.expect(queued.task.draws)
                    continue
            except Empty:
                pass
            yield claimed.popleft()

    @property
    def fetch_depth(self) -> int:
        return sum(job.ahead.depth for job in self._jobs)

    def submit(self, task: Task, receiver: Callable[[Answer | None], None]) -> None:
        self._receivers[self._serial] = receiver
        self._tasks.put(_QueuedTask(self._serial, task))
        self._serial += 1

    def cancel(self) -> None:
        self._first_wanted = self._serial

    def exchange(self) -> bool:
        has_answers = not self._answers.empty()
        while not self._answers.empty():
            self._receive(*self._answers.get())
        return has_answers

    def _receive(self, serial: int, answer: Answer | BaseException | None) -> None:
        if isinstance(answer, BaseException):
            raise answer
        self._receivers.pop(serial)(answer)

    def wait(self) -> None:
        waited = 0.0  # counted in polls, as the clock also runs while a whole job is suspended
        reading: list[str] = []
        while self._timeout is None or waited < self._timeout:
            try:
                received = self._answers.get(timeout=CHECK_SECONDS)
            except Empty:
                before, reading = reading, list(self._reading)
                is_at_work = reading != before or time.monotonic() < self._excused_until
                waited = 0.0 if is_at_work else waited + CHECK_SECONDS
            else:
                return self._receive(*received)
        self._has_stalled = True
        raise stalled_error(self._timeout, reading)

    def close(self) -> None:
        """End the threads, once they have finished the videos that they are reading."""
        if self.pid != os.getpid():
            return
        self.cancel()
        on_rate_limit.remove(self._excuse)
        for _ in self._threads:
            self._tasks.put(None)
        # Garbage collection may get here on one of the threads, which may hold another's lock.
        if not self._has_stalled and threading.current_thread() not in self._threads:
            deadline = time.monotonic() + _JOIN_SECONDS
            for thread in self._threads:
                thread.join(max(deadline - time.monotonic(), 0))
        self.arena.close()
        self._receivers.clear()
