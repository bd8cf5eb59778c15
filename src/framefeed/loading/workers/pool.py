"""The caller's side of the workers. It has no thread, so a busy caller cannot starve them."""

from __future__ import annotations

import os
import select
import time
from collections.abc import Callable, Iterable

from framefeed.errors import FramefeedError
from framefeed.loading.reading.job import Answer, ReadingJob, Task
from framefeed.loading.workers import libc, messages
from framefeed.loading.workers.open_files import dumps_with_files, find_open_files
from framefeed.loading.workers.processes import WorkerProcess
from framefeed.loading.workers.shared_memory import Arena, nameless_file
from framefeed.sources.remote.commits import write_commits

CHECK_SECONDS = 0.2
_MIN_START_SECONDS = 120  # a short timeout is meant for videos, not for imports
_ATOMIC_BYTES = 512  # the least PIPE_BUF, so that no ticket is ever split


class WorkerError(FramefeedError, RuntimeError):
    """A loader's worker process could not start, has died or has stalled.

    The loader keeps its place, so another loop starts new workers and goes on from there.
    """


def stalled_error(timeout: float, reading: Iterable[str]) -> WorkerError:
    """`reading` has what each worker is reading, if anything."""
    return WorkerError(
        f"The workers have stalled: nothing came for {timeout:g} s while reading "
        f"{', '.join(filter(None, reading)) or 'no file'}. Check the storage, or raise `timeout`."
    )


class Pool:
    """Worker processes that take tasks from one queue."""

    def __init__(self, job: ReadingJob, workers: int, method: str, timeout: float | None) -> None:
        self.pid, self.size = os.getpid(), workers
        self.arena, self.dataset = Arena(), job.dataset
        self._timeout = timeout
        self._processes: list[WorkerProcess] = []
        # The caller keeps both ends of each pipe, so that a death shows in just one way.
        task_reader, self._tasks = os.pipe()
        self._results, result_writer = os.pipe()
        os.set_blocking(task_reader, False)
        os.set_blocking(self._tasks, False)
        os.set_blocking(self._results, False)
        boxes, status, commits = nameless_file(), nameless_file(), nameless_file()
        write_commits(commits)
        os.ftruncate(status, (workers + 1) * messages.LINE_BYTES)
        self._status = messages.StatusTable(status)
        self._status.fetch_depth = job.ahead.depth
        self._files = messages.WorkerFiles(
            task_reader, result_writer, boxes, status, self.arena.descriptor, commits
        )
        self._poll = select.poll()
        self._poll.register(self._results, select.POLLIN)
        self._unsent = bytearray()
        self._receivers: dict[int, Callable[[Answer | None], None]] = {}
        self._free_boxes: list[int] = []
        self._serial = 0
        self._checked = time.monotonic()
        try:
            self._start(job, workers, method)
        except BaseException:
            self.close()
            raise

    def _start(self, job: ReadingJob, workers: int, method: str) -> None:
        if method == "fork":
            for number in range(workers):
                self._processes.append(WorkerProcess.fork(self._files, number, job))
            return
        advice = "The dataset, sampler and transforms must be picklable; or pass workers=0."
        try:
            message = dumps_with_files(job) if method == "reopen" else messages.dumps_with_code(job)
        except Exception as error:
            raise WorkerError(
                f"The workers cannot be given their job: {error}. {advice}"
            ) from error
        messages.post(self._files.boxes, 0, message)
        reopened = find_open_files() if method == "reopen" else []
        for number in range(workers):
            self._processes.append(WorkerProcess.spawn(self._files, number, len(message), reopened))
        deadline = time.monotonic() + max(self._timeout or float("inf"), _MIN_START_SECONDS)
        while workers:
            self._poll.poll(CHECK_SECONDS * 1000)
            workers -= len(self._tickets())
            for number, process in enumerate(self._processes):
                if ending := process.ending():
                    cause = self._status.read(number) or f"it {ending}"
                    raise WorkerError(f"A worker could not start: {cause}. {advice}")
            if workers and time.monotonic() > deadline:
                raise WorkerError("The workers did not start in time. Raise `timeout`.")
        os.ftruncate(self._files.boxes, 0)

    @property
    def fetch_depth(self) -> int:
        """How many samples the workers want to be given early, so as to fetch their bytes."""
        return self._status.fetch_depth * self.size

    def submit(self, task: Task, receiver: Callable[[Answer | None], None]) -> None:
        """Queue a task; `exchange` sends it, and later calls `receiver`."""
        box = self._free_boxes.pop() if self._free_boxes else len(self._receivers)
        self._unsent += messages.post(self._files.boxes, box, messages.dumps((self._serial, task)))
        self._receivers[box] = receiver
        self._serial += 1

    def cancel(self) -> None:
        """Have the tasks that nobody has begun answered with None."""
        self._status.first_wanted = self._serial

    def exchange(self) -> bool:
        """Send and receive what can be without waiting. Return whether anything came."""
        self._send()
        tickets = self._tickets()
        for box, length in tickets:
            if length:  # else it only says that a worker is ready
                answer = messages.collect(self._files.boxes, box, length)
                self._free_boxes.append(box)
                self._receivers.pop(box)(answer)
        self._send()  # a receiver may have submitted more
        return bool(tickets)

    def _send(self) -> None:
        while self._unsent:
            sent = libc.write_ready(self._tasks, bytes(self._unsent[:_ATOMIC_BYTES]))
            if not sent:
                break
            del self._unsent[:sent]

    def _tickets(self) -> list[tuple[int, int]]:
        return list(
            messages.TICKET.iter_unpack(libc.read_ready(self._results, 256 * messages.TICKET.size))
        )

    def wait(self) -> None:
        """Receive the results of at least one task."""
        waited = 0.0  # counted in polls, as the clock also runs while a whole job is suspended
        may_have_come = True
        reading: list[str] = []
        while True:
            if time.monotonic() - self._checked >= CHECK_SECONDS:
                self._check_alive()
            if (may_have_come or self._unsent) and self.exchange():
                return
            if self._timeout is not None and waited >= self._timeout:
                raise stalled_error(self._timeout, reading)
            may_have_come = bool(self._poll.poll(CHECK_SECONDS * 1000))
            if not may_have_come:
                # A task may hold many samples, and a worker that goes on to another is at work.
                before, reading = reading, [*filter(None, map(self._status.read, range(self.size)))]
                is_at_work = reading != before or self._status.is_excused
                waited = 0.0 if is_at_work else waited + CHECK_SECONDS

    def _check_alive(self) -> None:
        self._checked = time.monotonic()
        for number, process in enumerate(self._processes):
            if ending := process.ending():
                name = self._status.read(number)
                raise WorkerError(
                    f"Worker {number} (process {process.pid}) {ending} while "
                    f"{f'reading {name}' if name else 'idle'}. Iterate again to go on from the "
                    "last batch, or pass workers=0 to look into it."
                )

    def close(self) -> None:
        """End the workers. It is called once, and does nothing in a forked copy of the caller."""
        if self.pid != os.getpid():
            return
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.ending(wait=True)
        self._status.close()
        os.ftruncate(self._files.boxes, 0)  # another loader's forked workers may hold the file
        for descriptor in {self._tasks, self._results, *self._files} - {self.arena.descriptor}:
            os.close(descriptor)
        self.arena.close()
