"""Small files written whole, and large sources read in pieces."""

from __future__ import annotations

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


def pieces(source: Source) -> Iterator[bytes]:
    """All of a source's bytes, a few megabytes at a time."""
    size = source.size
    for offset in range(0, size, _PIECE_BYTES):
        length = min(_PIECE_BYTES, size - offset)
        if len(piece := source.read(offset, length)) != length:
            raise SourceError(f"{source.name}: it has shrunk while being read. Pack it again.")
        yield piece
