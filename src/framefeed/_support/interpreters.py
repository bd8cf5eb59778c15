"""Fresh interpreters as workers. They never run the caller's script again, nor outlive it."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

_BOOT = (
    "import json, signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "sys.path[:], arguments = json.loads(sys.argv[1]); "
    "from {0.__module__} import {0.__name__} as main; main(*arguments)"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_ORPHAN_CHECK_SECONDS = 0.25


def start_interpreter(
    main: Callable[..., NoReturn], arguments: Sequence[Any], **options: Any
) -> subprocess.Popen[bytes]:
    """Call an importable function with JSON arguments. `options` are those of `Popen`."""
    message = json.dumps([list(map(str, sys.path)), arguments])
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _BOOT.format(main), message],
        env={**_ONE_THREAD, **os.environ},
        **options,
    )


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
