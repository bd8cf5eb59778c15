"""Runs each back end's checks in a process of their own, which a driver may hang or crash."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import subprocess
import time
from collections.abc import Generator
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from framefeed._support.interpreters import describe_ending, end_with, start_interpreter
from framefeed.backends import BACKENDS, backend_for, backend_name
from framefeed.backends.choice import check_device, device_of
from framefeed.errors import BackendError
from framefeed.tools.progress import Progress, no_progress
from framefeed.tools.selftest.findings import (
    BackendCheck,
    CheckedBackend,
    SelfTestReport,
    anonymous,
    versions,
)
from framefeed.tools.selftest.trials import check_names, run_check

_TOTAL_SECONDS = 110.0
_STEP_SECONDS = 40.0  # enough to import PyTorch from a slow disk, and to start the device
_RESERVED_SECONDS = 20.0  # for each back end that has yet to be checked
_DYING_SECONDS = 1.0


def check_backends(
    backend: str | None = None, *, progress: Progress = no_progress
) -> SelfTestReport:
    """Check every usable back end against the CPU, time it, and report within two minutes.

    It makes its own videos, and needs no network. A stream that falls back to the CPU never
    passes. The checks run in other processes, so a driver that hangs or crashes only fails them.

        report = check_backends()
        failed = [each.name for each in report.backends if not each.ok]

    Args:
        backend: Check only this one, such as "CUDA:1", beside the CPU. It must then be usable.
        progress: Called with a back end's name, the checks that are done, and their total.
    """
    started = time.monotonic()
    chosen = None if backend is None else backend_name(backend)
    on_host = [name for name, each in BACKENDS.items() if each.in_host_memory]
    names = list(BACKENDS if chosen is None else dict.fromkeys([*on_host, chosen]))
    checked = []
    for done, name in enumerate(names, 1):
        deadline = started + _TOTAL_SECONDS - _RESERVED_SECONDS * (len(names) - done)
        checked.append(_check_backend(name, name == chosen, deadline, progress))
    ok = all(each.ok for each in checked)
    return SelfTestReport(versions(), tuple(checked), time.monotonic() - started, ok)


def _check_backend(
    name: str, required: bool, deadline: float, progress: Progress
) -> CheckedBackend:
    """After a crash or a hang, a new process goes on with the next check."""
    waiting, checks = check_names(name), list[BackendCheck]()
    total, device, problem, is_missing = len(waiting), "", None, False
    while waiting and problem is None and time.monotonic() < deadline:
        step = None
        try:
            with contextlib.closing(_answers(name, waiting[:], deadline)) as answers:
                device, problem, is_missing = next(answers)
                while waiting and problem is None:
                    progress(name, total - len(waiting), total)
                    step = waiting.pop(0)
                    checks.append(BackendCheck(*next(answers)))
        except _ProcessLostError as loss:
            if step is None:
                problem = loss.args[0]
            else:
                checks.append(BackendCheck(step, "failed", *loss.args))
    if problem is None:
        checks += [BackendCheck(each, "failed", "no time was left for it", 0.0) for each in waiting]
        progress(name, total, total)
    elif required or checks or not is_missing:
        checks.append(BackendCheck("opening", "failed", problem, 0.0))
    return CheckedBackend(
        name,
        usable=problem is None,
        problem=problem and anonymous(problem),
        tested_on_hardware=backend_for(name).tested_on_hardware,
        device=anonymous(device),
        checks=tuple(dataclasses.replace(each, detail=anonymous(each.detail)) for each in checks),
        ok=all(each.outcome != "failed" for each in checks),
    )


class _ProcessLostError(Exception):
    """Its arguments are what became of the process, and how many seconds it was waited for."""


def _answers(backend: str, names: list[str], deadline: float) -> Generator[Any, None, None]:
    """What a new process sends: how opening went, and then the result of each check."""
    reader, writer = Pipe(duplex=False)
    with reader, writer:
        process = start_interpreter(
            serve_checks,
            [backend, names, writer.fileno(), os.getpid()],
            pass_fds=[writer.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # drivers and encoders print, and may name paths
            stderr=subprocess.DEVNULL,
        )
        writer.close()
        try:
            while True:
                yield _receive(reader, process, deadline)
        finally:
            process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):  # stuck inside the driver
                process.wait(_DYING_SECONDS)


def _receive(reader: Connection, process: subprocess.Popen[bytes], deadline: float) -> Any:
    started = time.monotonic()
    limit = max(min(_STEP_SECONDS, deadline - started), 0)
    fate = f"there was no answer for {limit:.0f} s"
    try:
        if reader.poll(limit):
            return json.loads(reader.recv_bytes())
    except EOFError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            fate = f"its process {describe_ending(process.wait(_DYING_SECONDS))}"
    raise _ProcessLostError(fate, time.monotonic() - started)


def serve_checks(backend: str, names: list[str], descriptor: int, parent: int) -> NoReturn:
    """The process that touches the driver. It ends without waiting for that to shut down."""
    end_with(parent)
    os.set_inheritable(descriptor, False)
    writer = Connection(descriptor, readable=False)

    def send(*answer: object) -> None:
        writer.send_bytes(json.dumps(answer).encode())

    device = device_of(backend)
    try:
        check_device(device)
    except Exception as error:  # only a BackendError says that the driver is not installed
        is_missing = isinstance(error, BackendError)
        send("", str(error) if is_missing else f"{type(error).__name__}: {error}", is_missing)
        os._exit(0)
    try:
        description = device.backend.describe(device.number)
    except Exception as error:
        description = f"unknown ({type(error).__name__}: {error})"
    send(description, None, False)
    for name in names:
        send(*dataclasses.astuple(run_check(backend, name)))
    os._exit(0)
