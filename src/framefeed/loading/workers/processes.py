"""Starts and ends worker processes, without ever running the caller's script again."""

from __future__ import annotations

import gc
import os
import signal
import subprocess
import sys
import warnings
from threading import active_count

from framefeed._support.interpreters import (
    describe_ending,
    outlive_signals,
    signals_held,
    start_interpreter,
)
from framefeed.backends import backend_for
from framefeed.loading.reading.job import ReadingJob
from framefeed.loading.workers import worker
from framefeed.loading.workers.messages import WorkerFiles
from framefeed.loading.workers.open_files import OpenFile, find_open_files


def start_methods(backend: str, asked: str | None) -> list[str]:
    """The ways to start workers, the best first: "fork", "spawn", or "reopen".

    A fork is immediate and shares the dataset, but it copies locks that other threads hold, and
    devices do not survive it. In doubt it is only the last resort, for what cannot be pickled.
    There is never a fork beside open files: "reopen" spawns, and opens them again.
    """
    can_fork = sys.platform == "linux" and backend_for(backend).survives_fork
    if asked == "spawn" or not (asked or can_fork):
        return ["spawn"]
    if find_open_files():
        return ["reopen"]
    cuda = sys.modules.get("torch.cuda")
    in_doubt = active_count() > 1 or (cuda is not None and cuda.is_initialized())
    return ["spawn", "fork"] if in_doubt and not asked else ["fork"]


class WorkerProcess:
    def __init__(self, pid: int, handle: subprocess.Popen[bytes] | None = None) -> None:
        self.pid = pid
        self._handle = handle
        self._status: int | None = None

    @classmethod
    def fork(cls, files: WorkerFiles, number: int, job: ReadingJob) -> WorkerProcess:
        worker.flush_output()  # or the child would print it again
        parent = os.getpid()
        with signals_held():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # about libraries' idle threads
                pid = os.fork()
            if pid:
                return cls(pid)
            try:
                gc.freeze()  # collecting would copy the caller's pages and finalise its objects
                outlive_signals()  # and so never run a handler that saves a checkpoint
                worker.run(files, number, parent, lambda: job)
            finally:
                os._exit(1)

    @classmethod
    def spawn(
        cls, files: WorkerFiles, number: int, job_length: int, open_files: list[OpenFile]
    ) -> WorkerProcess:
        arguments = files, number, os.getpid(), job_length, open_files
        handle = start_interpreter(
            worker.run_spawned, arguments, stdin=subprocess.DEVNULL, pass_fds=files
        )
        return cls(handle.pid, handle)

    def ending(self, *, wait: bool = False) -> str | None:
        """How the process ended, or None while it runs."""
        if self._handle is not None:
            self._status = self._handle.wait() if wait else self._handle.poll()
        elif self._status is None:
            try:
                pid, status = os.waitpid(self.pid, 0 if wait else os.WNOHANG)
                self._status = os.waitstatus_to_exitcode(status) if pid else None
            except ChildProcessError:  # the caller's own code has collected it
                self._status = 0
        return None if self._status is None else describe_ending(self._status)

    def kill(self) -> None:
        if self.ending() is None:
            os.kill(self.pid, signal.SIGKILL)
