"""Walks the boxes that MP4 and MOV files are made of (ISO/IEC 14496-12, section 4.2)."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator

BOX_HEADER = struct.Struct(">I4s")
"""A box's size in bytes, this header included, and its type."""

_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"skip")
_MAX_TOP_LEVEL_BOXES = 64

Read = Callable[[int, int], bytes]
"""Gives the bytes of a file, from an offset and a length."""


class BrokenBoxError(Exception):
    """Bytes that should be a row of boxes are not."""


def looks_like_mp4(head: bytes) -> bool:
    """Whether a file's first eight bytes are those of an MP4 or MOV."""
    return head[4:8] in _FIRST_BOXES


def box_at(read: Read, file_size: int, at: int) -> tuple[bytes, int]:
    """The type and stated size of the box at an offset. Past the file's end the type is zeros."""
    head = read(at, 16).ljust(16, b"\0")
    size, kind = BOX_HEADER.unpack_from(head)
    return kind, int.from_bytes(head[8:]) if size == 1 else size or file_size - at


def find_box(read: Read, file_size: int, kind: bytes) -> tuple[int, int] | None:
    """The offset and size of a top-level box, if it is among a file's first few."""
    at = 0
    for _ in range(_MAX_TOP_LEVEL_BOXES):
        found, size = box_at(read, file_size, at)
        if found == kind:
            return at, size
        if not BOX_HEADER.size <= size < file_size - at:
            break
        at += size
    return None


def child_boxes(data: bytes | memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """The type and content of each box in `data`. Raises BrokenBoxError if one does not fit."""
    view, at = memoryview(data), 0
    while at + BOX_HEADER.size <= len(view):
        size, kind = BOX_HEADER.unpack_from(view, at)
        if not BOX_HEADER.size <= size <= len(view) - at:
            raise BrokenBoxError
        yield kind, view[at + BOX_HEADER.size : at + size]
        at += size
