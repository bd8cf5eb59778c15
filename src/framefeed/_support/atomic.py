"""Files and folders that appear under their names whole, or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial"
"""The ending of whatever is still being written. Its name also starts with a dot."""


@contextmanager
def partial_path(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """A new path in `folder`. What is written there is removed unless `publish` has moved it."""
    path = Path(folder, f".framefeed-{os.urandom(8).hex()}{PARTIAL}")
    try:
        yield path
    finally:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.exists():
            path.unlink(missing_ok=True)


def publish(partial: Path, path: str | os.PathLike[str]) -> None:
    """Give a finished file or folder its name. A file's bytes are on the disk before that."""
    if partial.is_file():
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
    partial.replace(path)


@contextmanager
def replacing(
    path: str | os.PathLike[str], work: str | os.PathLike[str] | None = None
) -> Iterator[Path]:
    """A path to write to, which becomes `path` if the block ends well.

    Until then it lies in `work`, by default beside `path`. Both must be on one file system.
    """
    with partial_path(work or Path(path).parent) as partial:
        yield partial
        publish(partial, path)
