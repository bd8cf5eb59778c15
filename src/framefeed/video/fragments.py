"""Hides the broken fragments of an MP4, at which FFmpeg would stop or refuse the whole file."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from framefeed.sources import Source

Hole = tuple[int, int]
"""The start and end of bytes that cannot be used. It is empty where the file ends too early."""

_HEADER = struct.Struct(">I4s")
_FRAGMENT_HEAD = b"moof\0\0\0\x10mfhd"
_HAS_SIZES, _BEFORE_FIRST_SIZE, _PER_SAMPLE = 0x200, 0x105, 0xF00  # a `trun` box's fields
_LARGEST_MOOF = 1 << 24
_SEARCH_BYTES = 1 << 20


def find_holes(source: Source) -> list[Hole]:
    """The broken fragments of an MP4; none if it is not fragmented."""
    holes: list[Hole] = []
    at, fragmented = 0, False
    while at + _HEADER.size <= source.size:
        size, kind = _box(source, at)
        fragmented |= kind == b"moof"
        if size >= _HEADER.size and kind.isalnum() and (kind != b"moof" or _is_whole(source, at)):
            at += size
            if at > source.size and fragmented and kind == b"mdat":
                holes.append((source.size, source.size))
            continue
        following = _next_fragment(source, at + _HEADER.size) if fragmented else source.size
        blanked = fragmented and not any(kind) and any(source.read(source.size - 16, 16))
        if kind == b"moof" or blanked or following < source.size:  # else padding or a trailer
            holes.append((at, following))
        at = following
    return holes


def _box(source: Source, at: int) -> tuple[int, bytes]:
    head = source.read(at, 16).ljust(16, b"\0")
    size, kind = _HEADER.unpack_from(head)
    return (int.from_bytes(head[8:]) if size == 1 else size or source.size - at), kind


def _children(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Boxes and their contents. Bytes that are no box come last, with an empty type."""
    at = 0
    while at + _HEADER.size <= len(data):
        size, kind = _HEADER.unpack_from(data, at)
        if not _HEADER.size <= size <= len(data) - at:
            yield b"", b""
            return
        yield kind, data[at + _HEADER.size : at + size]
        at += size


def _is_whole(source: Source, at: int, *, needs_time: bool = False) -> bool:
    """Whether a `moof` box is made of boxes, and damage has not run on into the next one."""
    size, _ = _box(source, at)
    if size > _LARGEST_MOOF or not _box(source, at + size)[1].isalnum():
        return False
    boxes = list(_children(source.read(at + _HEADER.size, size - _HEADER.size)))
    boxes += [each for outer, box in boxes if outer == b"traf" for each in _children(box)]
    kinds = [kind for kind, _ in boxes]
    if any(kind == b"trun" and _has_empty_sample(box) for kind, box in boxes):
        return False
    return b"" not in kinds and (b"tfdt" in kinds or not needs_time)


def _has_empty_sample(run: bytes) -> bool:
    flags = int.from_bytes(run[1:4])
    if not flags & _HAS_SIZES:
        return False
    fields = memoryview(run[: len(run) // 4 * 4]).cast("I")
    first = 2 + (flags & _BEFORE_FIRST_SIZE).bit_count()
    stride = (flags & _PER_SAMPLE).bit_count()
    return not all(fields[first::stride][: int.from_bytes(run[4:8])])


def _next_fragment(source: Source, start: int) -> int:
    """Where the next whole fragment that states its own time begins, or the end of the file."""
    for base in range(start, source.size, _SEARCH_BYTES):
        data, found = source.read(base, _SEARCH_BYTES + 16), 3
        while (found := data.find(_FRAGMENT_HEAD, found + 1)) >= 0:
            if base + found - start < 1 << 31 and _is_whole(
                source, base + found - 4, needs_time=True
            ):
                return base + found - 4
    return source.size


class Mended(Source):
    """A source in which each hole is a `free` box, or is cut off if nothing follows it."""

    def __init__(self, source: Source, holes: list[Hole]) -> None:
        self.name, self._source = source.name, source
        self._size = holes[-1][0] if holes[-1][1] == source.size else source.size
        self._patches = [
            (start, _HEADER.pack(end - start, b"free")) for start, end in holes if end < source.size
        ]

    @property
    def size(self) -> int:
        return self._size

    def read(self, offset: int, length: int) -> bytes:
        data = bytearray(self._source.read(offset, max(min(length, self._size - offset), 0)))
        for start, patch in self._patches:
            low, high = max(start, offset), min(start + len(patch), offset + len(data))
            if low < high:
                data[low - offset : high - offset] = patch[low - start : high - start]
        return bytes(data)
