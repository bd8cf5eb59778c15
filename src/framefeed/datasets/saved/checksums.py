"""Whether bytes are still those that were indexed.

A *stamp* is what the file system or server says of a file. An equal one settles the question at
no cost. A *seal* holds checksums of the content, and settles it after a copy, upload or `touch`.
"""

from __future__ import annotations

import hashlib
import os
import struct
import time
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from framefeed.sources import Source
from framefeed.sources.member import MemberSource

NO_STAMP = 0
Range = Sequence[int]  # an offset and a length

_EDGE_BYTES = 4 << 10
_CHUNK_BYTES = 4 << 20
_TAR_BLOCK = 512
_SECOND = 10**9
_CLOCK_TICK = 20_000_000  # nanoseconds by which a file's times may lag


def digest(*parts: object) -> int:
    """A number of 64 bits that stands for some texts and numbers."""
    text = "\0".join(map(str, parts)).encode("utf-8", "surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


def stored_in(source: Source) -> tuple[str, int] | None:
    """The path or URL that holds a source, and where in it; -1 for a whole file.

    None for all other kinds of source, so that nothing decrypted is ever indexed.
    """
    if source.location is None:
        return None
    return source.location, source.offset if isinstance(source, MemberSource) else -1


def changed_since(status: os.stat_result, moment_ns: int) -> bool:
    """Whether a file may have changed since a moment, given how coarse its times are."""
    slack = _CLOCK_TICK if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return status.st_ctime_ns + slack >= moment_ns


def local_stamp(status: os.stat_result) -> int:
    # Tools restore the time of modification, but none can restore the time of change.
    return digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def stamp(source: Source, location: str, *, lasting: bool = False) -> int:
    """With `lasting`, a file so new that another change could keep its times has no stamp."""
    fingerprint = source.fingerprint
    if fingerprint is None:
        return NO_STAMP
    if not location.startswith("/"):
        return digest(fingerprint, location)
    try:
        status = os.stat(location)
    except OSError:
        return NO_STAMP
    if lasting and changed_since(status, time.time_ns()):
        return NO_STAMP
    return digest(fingerprint, status.st_ctime_ns, status.st_ino)


def checksum(source: Source, ranges: Iterable[Range]) -> int:
    value = 0
    for offset, length in ranges:
        for at in range(offset, offset + length, _CHUNK_BYTES):
            value = zlib.crc32(source.read(at, min(offset + length - at, _CHUNK_BYTES)), value)
    return value


def members_checksum(archive: Source, members: Iterable[Range]) -> int:
    """Of the tar header and first block of each member: its name, size and any label."""
    return checksum(
        archive, ((at - _TAR_BLOCK, _TAR_BLOCK + min(size, _TAR_BLOCK)) for at, size in members)
    )


class Seal(NamedTuple):
    """Covers what opening a video without an index reads: an ordinary MP4's header, else all."""

    size: int
    ranges: Sequence[Range]
    whole: int | None  # the checksum of the ranges, unless that was not worth a second download
    edges: int  # of the start of each range, and the end of the last

    @classmethod
    def of(cls, source: Source, packets: Sequence[Range] | None, *, thorough: bool) -> Seal:
        """`packets` are some packets of an MP4 whose header tells all, or None."""
        size = source.size
        ranges = [(0, size)]
        if packets is not None:
            samples = [(at, min(length, _EDGE_BYTES)) for at, length in packets]
            ranges = _joined([_moov(source), *samples])
        whole = checksum(source, ranges) if thorough or packets is not None else None
        return cls(size, ranges, whole, checksum(source, _edges(ranges)))

    def fits(self, source: Source) -> bool:
        if source.size != self.size:
            return False
        if source.fingerprint is None:
            # This server never gives a stamp, and reading all for each clip would undo the index.
            return checksum(source, _edges(self.ranges)) == self.edges
        return self.whole is not None and checksum(source, self.ranges) == self.whole


def _moov(source: Source) -> tuple[int, int]:
    at = 0
    while at + 16 <= source.size:
        size, kind, large = struct.unpack(">I4sQ", source.read(at, 16))
        size = large if size == 1 else size
        if size < 8:
            break
        if kind == b"moov":
            return at, size
        at += size
    return 0, source.size


def _joined(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for at, length in sorted(ranges):
        if joined and at <= sum(joined[-1]) + _EDGE_BYTES:
            start, before = joined.pop()
            at, length = start, max(before, at + length - start)
        joined.append((at, length))
    return joined


def _edges(ranges: Sequence[Range]) -> list[tuple[int, int]]:
    starts = [(at, min(length, _EDGE_BYTES)) for at, length in ranges]
    last = starts[-1][1]
    return _joined([*starts, (sum(ranges[-1]) - last, last)])
