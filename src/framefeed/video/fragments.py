"""Hides the broken fragments of an MP4, at which FFmpeg would stop or refuse the whole file."""

from __future__ import annotations

from framefeed.bitstream.boxes import BOX_HEADER, BrokenBoxError, box_at, child_boxes
from framefeed.sources import Source

Hole = tuple[int, int]
"""The start and end of bytes that cannot be used. It is empty where the file ends too early."""

_FRAGMENT_HEAD = b"moof\0\0\0\x10mfhd"
_HAS_SIZES, _BEFORE_FIRST_SIZE, _PER_SAMPLE = 0x200, 0x105, 0xF00  # a `trun` box's fields
_LARGEST_MOOF = 1 << 24
_LARGEST_HOLE = (1 << 31) - 4  # that a `free` box can cover
_SEARCH_BYTES = 1 << 20


def find_holes(source: Source) -> list[Hole]:
    """The broken fragments of an MP4; none if it is not fragmented."""
    holes: list[Hole] = []
    at, fragmented = 0, False
    while at + BOX_HEADER.size <= source.size:
        kind, size = box_at(source.read, source.size, at)
        fragmented |= kind == b"moof"
        is_box = size >= BOX_HEADER.size and kind.isalnum()
        if is_box and (kind != b"moof" or _is_whole(source, at)):
            at += size
            if at > source.size and fragmented and kind == b"mdat":
                holes.append((source.size, source.size))
            continue
        following = _next_fragment(source, at + BOX_HEADER.size) if fragmented else source.size
        blanked = fragmented and not any(kind) and any(source.read(source.size - 16, 16))
        if kind == b"moof" or blanked or following < source.size:  # else padding or a trailer
            holes.append((at, following))
        at = following
    return holes


def _is_whole(source: Source, at: int, *, needs_time: bool = False) -> bool:
    """Whether a `moof` box is made of boxes, and damage has not run on into the next one."""
    _, size = box_at(source.read, source.size, at)
    if size > _LARGEST_MOOF or not box_at(source.read, source.size, at + size)[0].isalnum():
        return False
    try:
        boxes = list(child_boxes(source.read(at + BOX_HEADER.size, size - BOX_HEADER.size)))
        boxes += [each for outer, box in boxes if outer == b"traf" for each in child_boxes(box)]
    except BrokenBoxError:
        return False
    if any(kind == b"trun" and _has_empty_sample(box) for kind, box in boxes):
        return False
    return not needs_time or any(kind == b"tfdt" for kind, _ in boxes)


def _has_empty_sample(run: memoryview) -> bool:
    flags = int.from_bytes(run[1:4])
    if not flags & _HAS_SIZES:
        return False
    fields = run[: len(run) // 4 * 4].cast("I")
    first = 2 + (flags & _BEFORE_FIRST_SIZE).bit_count()
    stride = (flags & _PER_SAMPLE).bit_count()
    return not all(fields[first::stride][: int.from_bytes(run[4:8])])


def _next_fragment(source: Source, start: int) -> int:
    """Where the next whole fragment that states its own time begins, or the end of the file."""
    for base in range(start, source.size, _SEARCH_BYTES):
        data, found = source.read(base, _SEARCH_BYTES + 16), 3
        while (found := data.find(_FRAGMENT_HEAD, found + 1)) >= 0:
            at = base + found - 4  # the box's size comes before its type
            if at - start < _LARGEST_HOLE and _is_whole(source, at, needs_time=True):
                return at
    return source.size


class PatchedSource(Source):
    """A source in which each hole is a `free` box, or is cut off if nothing follows it."""

    def __init__(self, source: Source, holes: list[Hole]) -> None:
        self.name, self._source = source.name, source
        self._size = holes[-1][0] if holes[-1][1] == source.size else source.size
        self._patches = [
            (start, BOX_HEADER.pack(end - start, b"free"))
            for start, end in holes
            if end < source.size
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
