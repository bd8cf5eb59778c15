"""The life of a worker process."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from framefeed._support.interpreters import end_with
from framefeed.backends.choice import inherit_backend
from framefeed.loading.reading.job import Job, Outcome, Report
from framefeed.loading.workers.messages import TICKET, Board, Wire, collect, dumps, post
from framefeed.loading.workers.shared_memory import Regions


def run_spawned(wire: list[int], number: int, parent: int, job_length: int) -> NoReturn:
    """A fresh interpreter finds its job in the first box."""
    descriptors = Wire(*wire)
    run(descriptors, number, parent, partial(collect, descriptors.boxes, 0, job_length))


def run(wire: Wire, number: int, parent: int, get_job: Callable[[], Job]) -> NoReturn:
    """Serve tasks until the caller goes, then leave without running any of its exit handlers."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the caller to handle
        end_with(parent)
        board = Board(wire.board)
        try:
            job = get_job()
        except Exception as error:
            board.write(number, repr(error))
            os._exit(1)
        inherit_backend(job.default_backend)
        job.reader.announce = partial(board.write, number)
        _settle_libraries()
        os.write(wire.reports, TICKET.pack(0, 0))
        _serve(job, wire, board)
    except BrokenPipeError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _serve(job: Job, wire: Wire, board: Board) -> None:
    regions = Regions(wire.batches)
    while ticket := os.read(wire.tasks, TICKET.size):
        box, length = TICKET.unpack(ticket)
        serial, task = collect(wire.boxes, box, length)
        report = job.run(task, regions.view) if serial >= board.first_wanted else ([], {})
        for stream in (sys.stdout, sys.stderr):  # workers are ended without warning
            with contextlib.suppress(Exception):
                stream.flush()
        os.write(wire.reports, post(wire.boxes, box, _pickled(report)))
        job.reader.announce("")


def _settle_libraries() -> None:
    """Keep to one core, and do not repeat the other workers' global random numbers."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its thread pool would hang after a fork
        torch.default_generator.seed()


def _pickled(report: Report) -> bytes:
    outcomes, seconds = report
    for outcome in outcomes:
        if outcome.error is not None:
            outcome.error = _portable(outcome.error)
    try:
        return dumps(report)
    except Exception as error:
        indices = [outcome.item.sample_index for outcome in outcomes if outcome.item]
        refusal = TypeError(
            f"The label, fields or annotations of sample {', '.join(map(str, indices))} cannot "
            f"leave the worker: {error}. Use values that can be pickled, or workers=0."
        )
        return dumps(([Outcome(error=refusal) for _ in outcomes], seconds))


def _portable(error: BaseException) -> BaseException:
    """The error with its traceback as text, or a stand-in if it would not survive pickling."""
    text = "".join(traceback.format_exception(error)).rstrip()
    try:
        error = pickle.loads(dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"\nIn the worker:\n{text}")
    return error
