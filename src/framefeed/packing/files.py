"""Files that are whole or absent, and sources read in pieces."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from framefeed.errors import SourceError
from framefeed.sources import RemoteSource, Source

PARTIAL = ".partial"
_PIECE_BYTES = 8 << 20


@contextmanager
def partial_file(folder: Path) -> Iterator[Path]:
    """A path of its own to write to, which is removed unless `publish` has moved it."""
    path = folder / f"{uuid.uuid4().hex}{PARTIAL}"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def publish(partial: Path, path: Path) -> None:
    """Give a finished file its name, once its bytes would survive a loss of power."""
    with partial.open("rb+") as file:
        os.fsync(file.fileno())
    partial.replace(path)


def write_whole(path: Path, data: bytes, work: Path) -> None:
    with partial_file(work) as partial:
        partial.write_bytes(data)
        publish(partial, path)


def pieces(source: Source) -> Iterator[bytes]:
    size = source.size
    for offset in range(0, size, _PIECE_BYTES):
        length = min(_PIECE_BYTES, size - offset)
        if len(piece := source.read(offset, length)) != length:
            raise SourceError(f"{source.name}: it has shrunk while being read. Pack it again.")
        yield piece


def outermost(source: Source) -> Source:
    """The file or URL that a source is, or is part of."""
    while isinstance(parent := getattr(source, "parent", None), Source):
        source = parent
    return source


def is_remote(source: Source) -> bool:
    return isinstance(outermost(source), RemoteSource)
