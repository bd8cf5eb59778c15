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
from framefeed.loading.reading.columns import as_columns, packed
from framefeed.loading.reading.job import Answer, ReadingJob
from framefeed.loading.reading.result import SampleResult
from framefeed.loading.workers import messages
from framefeed.loading.workers.open_files import OpenFile, open_under_same_numbers
from framefeed.loading.workers.shared_memory import Regions
from framefeed.loading.workers.task_queue import claim_tasks
from framefeed.sources.remote.commits import share_commits
from framefeed.sources.remote.policy import on_rate_limit


def run_spawned(
    files: list[int], number: int, parent: int, job_length: int, open_files: list[OpenFile]
) -> NoReturn:
    """A fresh interpreter finds its job in the first box."""
    open_under_same_numbers(open_files, parent)
    descriptors = messages.WorkerFiles(*files)
    run(descriptors, number, parent, partial(messages.collect, descriptors.boxes, 0, job_length))


def run(
    files: messages.WorkerFiles, number: int, parent: int, get_job: Callable[[], ReadingJob]
) -> NoReturn:
    """Serve tasks until the caller goes, then leave without running any of its exit handlers."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the caller to handle
        end_with(parent)
        status = messages.StatusTable(files.status)
        try:
            job = get_job()
        except Exception as error:
            status.write(number, repr(error))
            os._exit(1)
        inherit_backend(job.default_backend)
        job.reader.announce = partial(status.write, number)
        on_rate_limit[:] = [status.excuse]
        share_commits(files.commits)
        _settle_libraries()
        os.write(files.results, messages.TICKET.pack(0, 0))
        _serve(job, files, status)
    except BrokenPipeError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _serve(job: ReadingJob, files: messages.WorkerFiles, status: messages.StatusTable) -> None:
    regions = Regions(files.batches)
    for box, serial, task in claim_tasks(files, job.ahead):
        answer = job.run(task, regions.view) if serial >= status.first_wanted else None
        if answer is None:
            job.ahead.drop(task.draws)
        status.fetch_depth = job.ahead.depth
        flush_output()  # workers are ended without warning
        os.write(files.results, messages.post(files.boxes, box, _pickled(answer)))
        job.reader.announce("")


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _settle_libraries() -> None:
    """Keep to one core, and do not repeat the other workers' global random numbers."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its thread pool would hang after a fork
        torch.default_generator.seed()


def _pickled(answer: Answer | None) -> bytes:
    if answer is None:
        return messages.dumps(None)
    columns = {name: packed(values) for name, values in answer.columns.items()}
    columns["error"] = [None if each is None else _portable(each) for each in columns["error"]]
    try:
        return messages.dumps(answer._replace(columns=columns))
    except Exception as error:
        indices = answer.columns["sample_index"]
        refusal = TypeError(
            f"The label, fields or annotations of sample {', '.join(map(str, indices))} cannot "
            f"leave the worker: {error}. Use values that can be pickled, or workers=0."
        )
        refused = as_columns([SampleResult(index, error=refusal) for index in indices])
        return messages.dumps(answer._replace(columns=refused))


def _portable(error: Exception) -> Exception:
    """The error with its traceback as text, or a stand-in if it would not survive pickling."""
    text = "".join(traceback.format_exception(error)).rstrip()
    try:
        error = pickle.loads(messages.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"\nIn the worker:\n{text}")
    return error
