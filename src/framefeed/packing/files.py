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

    A link stays, and its target is replaced. A device or a pipe is written through, as are
    `/dev/stdout` and a file that we may not replace.
    """
    target = Path(os.path.realpath(path))
    may_replace = target.is_file() and all(os.access(at, os.W_OK) for at in (target, target.parent))
    if _is_descriptor(path) or (path.exists() and not may_replace):
        path.write_bytes(data)
        return
    with replacing(target) as partial:
        partial.write_bytes(data)
        if may_replace:
            shutil.copymode(target, partial)


def _is_descriptor(path: Path) -> bool:
    return os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))


def pieces(source: Source) -> Iterator[bytes]:
    """All of a source's bytes, a few megabytes at a time."""
    size = source.size
    for offset in range(0, size, _PIECE_BYTES):
        length = min(_PIECE_BYTES, size - offset)
        if len(piece := source.read(offset, length)) != length:
            raise SourceError(f"{source.name}: it has shrunk while being read. Pack it again.")
        yield piece
