"""The folder in which unpacked tables are kept, and from which unused ones are deleted."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from framefeed._support.atomic import replacing
from framefeed.datasets.saved.index_paths import cache_folder, make_cache_folder

_HOUR = 3600
_DAY = 24 * _HOUR
_KEPT_SECONDS = 30 * _DAY
_MAX_BYTES = 10 << 30


def kept_table(name: str, version: str, write: Callable[[IO[bytes]], None]) -> Path:
    """The file of a table, which `write` fills if it is not there. It raises any `OSError`."""
    path = Path(cache_folder(), "tables", name, f"{version}.rows")
    if not path.exists():
        make_cache_folder()
        _sweep(path.parents[1])
        path.parent.mkdir(parents=True, exist_ok=True)
        _write_once(path, write)
    with suppress(OSError):  # the folder may be read-only
        os.utime(path)
    return path


def _write_once(path: Path, write: Callable[[IO[bytes]], None]) -> None:
    """Of all the workers that want a file at the same time, one writes it and the others wait."""
    with (path.parent / "lock").open("wb") as lock:
        with suppress(OSError):  # where there are no locks, the work is only done twice
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            if not path.exists():
                with replacing(path) as partial, partial.open("wb") as file:
                    write(file)
        finally:
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_UN)  # a fork may have copied the descriptor


def _sweep(folder: Path) -> None:
    """Delete what no run has used for a month, and the oldest files beyond the limit on size.

    Those of the last day stay whatever their size, or a large dataset would be unpacked again and
    again. There may be a file for each episode, so this is done once an hour at most.
    """
    now, mark = time.time(), folder / "swept"
    with suppress(OSError):
        if mark.exists() and abs(now - mark.stat().st_mtime) < _HOUR:
            return
        mark.touch()
        files = [(path.stat(), path) for path in folder.glob("*/*")]
        total = 0
        for status, path in sorted(files, key=lambda each: -each[0].st_mtime):
            total += status.st_size
            if now - status.st_mtime > (_DAY if total > _MAX_BYTES else _KEPT_SECONDS):
                path.unlink(missing_ok=True)
                with suppress(OSError):  # it is not empty yet
                    path.parent.rmdir()
