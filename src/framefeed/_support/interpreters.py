"""Fresh interpreters as workers. They never run the caller's script again, nor outlive it."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

_BOOT = (
    "import json, sys; sys.path[:], arguments = json.loads(sys.argv[1]); "
    f"from {__name__} import outlive_signals; outlive_signals(); "
    "from {0.__module__} import {0.__name__} as main; main(*arguments)"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_ORPHAN_CHECK_SECONDS = 0.25
# What terminals and schedulers send to a whole job. A handler may be set after the workers start.
_TO_JOBS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
# A process has to learn of its own faults, and of its own children's ends.
_OWN = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT, signal.SIGCHLD}


def start_interpreter(
    main: Callable[..., NoReturn], arguments: Sequence[Any], **options: Any
) -> subprocess.Popen[bytes]:
    """Call an importable function with JSON arguments. `options` are those of `Popen`."""
    message = json.dumps([list(map(str, sys.path)), arguments])
    with signals_held():
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT.format(main), message],
            env={**_ONE_THREAD, **os.environ},
            **options,
        )


@contextmanager
def signals_held() -> Iterator[None]:
    """A process started in this block gets none of the caller's signals until `outlive_signals`."""
    handled = {each for each in signal.valid_signals() if callable(signal.getsignal(each))}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, _TO_JOBS | handled)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def outlive_signals() -> None:
    """In a new worker, leave the held signals to the caller. If one ends it, `end_with` follows."""
    signal.set_wakeup_fd(-1)
    held = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    for own in _OWN:
        if own in held or own == signal.SIGCHLD:
            signal.signal(own, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for each in held - _OWN:
        if signal.getsignal(each) != signal.SIG_IGN:
            # Programs that a transform runs would inherit SIG_IGN, and could not be terminated.
            signal.signal(each, lambda number, frame: None)
            signal.siginterrupt(each, False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, held)


def end_with(parent: int) -> None:
    """Have this process end once its parent has."""

    # Not a closed pipe, which others may have inherited, nor PDEATHSIG, which follows a thread.
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_ORPHAN_CHECK_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def describe_ending(status: int) -> str:
    """What became of a process with this return code."""
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed by signal 9 (SIGKILL, as happens when memory runs out)"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
