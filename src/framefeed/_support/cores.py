"""How many cores a process may use."""

from __future__ import annotations

import math
import multiprocessing
import os
import sys
from functools import cache
from pathlib import Path


def usable_cores() -> int:
    """The cores that this process may run on, within its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _quota() or cores)


def default_threads() -> int:
    """One inside a worker process, whose siblings use the other cores; else all of them."""
    in_worker = multiprocessing.parent_process() is not None or "RAY_JOB_ID" in os.environ
    return 1 if in_worker else usable_cores()


@cache
def _quota() -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files)
            quota, period = map(int, text.split())
        except (OSError, ValueError):
            continue
        return math.ceil(quota / period) if quota > 0 else None
    return None
