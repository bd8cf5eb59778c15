"""Small files written whole, and large sources read in pieces."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from framefeed._support.atomic import replacing
from framefeed.errors import SourceError
from framefeed.sources import Source

_PIECE_BYTES = 8 << 20


def write_whole(path: Path, data: bytes, work: Path) -> None:
    """Write a file that lies in the folder `work` until it is complete."""
    with replacing(path, work) as partial:
        partial.write_bytes(data)


def write_output(path: Path, data: bytes) -> None:
    """Write a file that a user has named, so that a failure leaves an earlier one as it was.

    A link, a device or a pipe is written through, as is a file that we may not replace.
    """
    may_replace = path.is_file() and all(os.access(each, os.W_OK) for each in (path, path.parent))
    if path.is_symlink() or (path.exists() and not may_replace):
        path.write_bytes(data)
        return
    with replacing(path) as partial:
        partial.write_bytes(data)
        if may_replace:
            shutil.copymode(path, partial)


def pieces(source: Source) -> Iterator[bytes]:
    """All of a source's bytes, a few megabytes at a time."""
    size = source.size
    for offset in range(0, size, _PIECE_BYTES):
        length = min(_PIECE_BYTES, size - offset)
        if len(piece := source.read(offset, length)) != length:
            raise SourceError(f"{source.name}: it has shrunk while being read. Pack it again.")
        yield piece
