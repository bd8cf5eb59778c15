"""The commit that each revision on the Hub stands for, which a loader's processes agree on."""

from __future__ import annotations

import fcntl
import json
import os
import threading
from collections.abc import Callable

_known: dict[str, str] = {}
_lock = threading.Lock()
_shared: int | None = None  # a file that holds what any worker knows


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


def commit_of(revision: str, ask: Callable[[], str], *, anew: bool = False) -> str:
    """The commit that `ask` gave when the revision was first met, or that it gives `anew`."""
    if anew or revision not in _known:
        with _lock:
            if anew:
                _known[revision] = ask()
            elif revision not in _known:
                _known[revision] = ask() if _shared is None else _agreed(_shared, revision, ask)
    return _known[revision]


def write_commits(descriptor: int) -> None:
    """Fill an empty file for `share_commits` with what this process knows."""
    os.pwrite(descriptor, json.dumps(_known).encode(), 0)


def share_commits(descriptor: int) -> None:
    """From now on, agree with all processes that use this file."""
    global _shared
    _shared = descriptor


def _agreed(descriptor: int, revision: str, ask: Callable[[], str]) -> str:
    fcntl.lockf(descriptor, fcntl.LOCK_EX)
    try:
        commits: dict[str, str] = json.loads(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
        if revision not in commits:
            commits[revision] = ask()
            os.pwrite(descriptor, json.dumps(commits).encode(), 0)
        return commits[revision]
    finally:
        fcntl.lockf(descriptor, fcntl.LOCK_UN)
