"""Worker processes for jobs over a whole dataset.

`ProcessPoolExecutor` either forks beside running threads or runs the caller's script again, and
one crash breaks it for every task.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import select
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NoReturn, TypeVar

from framefeed._support.interpreters import describe_ending, end_with, start_interpreter
from framefeed.errors import FramefeedError

T = TypeVar("T")

_BEAT_SECONDS = 0.1
_ALIVE, _ANSWER = b".", b"!"

_answers: int | None = None  # in a worker, the descriptor that leads to the caller
_last_beat = 0.0


class TaskLostError(FramefeedError, RuntimeError):
    """The process that ran a task crashed, was killed or ran out of time."""


class ProcessExecutor(Executor):
    """Runs calls in up to `workers` fresh interpreters, which never outlive the caller.

    A call that loses its process, or neither ends nor calls `beat` for `timeout` seconds, fails
    with `TaskLostError`, and the others go on. Functions must be importable.
    """

    def __init__(self, workers: int, *, timeout: float | None = None) -> None:
        self.workers = workers
        self._timeout = timeout
        self._threads = ThreadPoolExecutor(workers, "framefeed-task")
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
        self._started: set[subprocess.Popen[bytes]] = set()
        self._abandoned = False

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self._threads.submit(self._run, pickle.dumps((fn, args, kwargs)))

    def _run(self, call: bytes) -> Any:
        process = self._take()
        assert process.stdin is not None and process.stdout is not None
        try:
            pickle.dump(call, process.stdin)
            process.stdin.flush()
            watch = select.poll()
            watch.register(process.stdout, select.POLLIN)
            sign = _ALIVE
            while sign == _ALIVE:
                if not watch.poll(self._timeout and 1000 * self._timeout):
                    self._end(process)
                    raise TaskLostError(f"its worker gave no answer in {self._timeout:g} s")
                sign = os.read(process.stdout.fileno(), 1)
            answer = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise TaskLostError(f"its worker {describe_ending(self._end(process))}") from None
        self._idle.put(process)
        value, error = pickle.loads(answer)
        if error is not None:
            raise error
        return value

    def _take(self) -> subprocess.Popen[bytes]:
        """An idle worker that is still alive, or else a new one."""
        with contextlib.suppress(queue.Empty):
            while (process := self._idle.get_nowait()).poll() is not None:
                self._end(process)
            return process
        pipe = subprocess.PIPE
        process = start_interpreter(serve, [os.getpid()], stdin=pipe, stdout=pipe)
        self._started.add(process)
        if self._abandoned:
            process.kill()
        return process

    def _end(self, process: subprocess.Popen[bytes]) -> int:
        self._started.discard(process)
        process.kill()
        with contextlib.suppress(BrokenPipeError), process:
            pass  # leaving closes its pipes
        return process.wait()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End the workers, and always wait for that. `cancel_futures` ends running calls too."""
        if cancel_futures:
            self._threads.shutdown(wait=False, cancel_futures=True)
            self._abandoned = True
            for process in list(self._started):
                process.kill()
        self._threads.shutdown()
        for process in list(self._started):
            self._end(process)

    def __exit__(self, kind: object, *exception: object) -> None:
        self.shutdown(cancel_futures=kind is not None)


def beat() -> None:
    """Start the running call's `timeout` afresh. Outside a worker it does nothing."""
    global _last_beat
    if _answers is not None and (now := time.monotonic()) >= _last_beat + _BEAT_SECONDS:
        _last_beat = now
        os.write(_answers, _ALIVE)


def serve(parent: int) -> NoReturn:
    """A worker's main function: answer calls from standard input until it is closed."""
    global _answers
    end_with(parent)
    with open(os.dup(0), "rb") as calls, open(os.dup(1), "wb") as answers:
        _answers = answers.fileno()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # what a library prints must not get among the answers
        with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
            while True:
                answer = _answer(pickle.load(calls))
                answers.write(_ANSWER)
                pickle.dump(answer, answers)
                answers.flush()
        os._exit(0)


def _answer(call: bytes) -> bytes:
    try:
        function, arguments, options = pickle.loads(call)
        return pickle.dumps((function(*arguments, **options), None))
    except Exception as error:
        try:
            return pickle.dumps((None, pickle.loads(pickle.dumps(error))))
        except Exception:
            return pickle.dumps((None, RuntimeError(f"{type(error).__name__}: {error}")))
