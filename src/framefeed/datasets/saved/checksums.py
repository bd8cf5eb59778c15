"""Tells whether bytes are still those that were indexed.

An equal digest of a file's version settles the question at no cost. After a copy, an upload or a
`touch` the version differs, and checksums of the content settle it.
"""

from __future__ import annotations

import hashlib
import os
import time
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from framefeed.bitstream.boxes import find_box
from framefeed.sources import Source
from framefeed.sources.remote.hub import unpinned
from framefeed.sources.source import Span

NO_VERSION = 0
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


def changed_since(status: os.stat_result, moment_ns: int) -> bool:
    """Whether a file may have changed since a moment, given how coarse its times are."""
    slack = _CLOCK_TICK if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return status.st_ctime_ns + slack >= moment_ns


def folder_version(status: os.stat_result) -> int:
    # Tools restore the time of modification, but none can restore the time of change.
    return digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def version_digest(source: Source, *, settled: bool = False) -> int:
    """The version of a source as an index holds it, or `NO_VERSION`.

    A local file is looked at anew, so this also shows a change since the source was opened. With
    `settled`, a file so new that another change could keep its times has no version.
    """
    fingerprint, location = source.fingerprint, source.location
    if fingerprint is None or location is None:
        return NO_VERSION
    if source.is_remote:
        return digest(fingerprint, unpinned(location))
    try:
        status = os.stat(location)
    except OSError:
        return NO_VERSION
    if settled and changed_since(status, time.time_ns()):
        return NO_VERSION
    return digest(fingerprint, status.st_ctime_ns, status.st_ino)


def checksum(source: Source, ranges: Iterable[Range]) -> int:
    value = 0
    for offset, length in ranges:
        for at in range(offset, offset + length, _CHUNK_BYTES):
            value = zlib.crc32(source.read(at, min(offset + length - at, _CHUNK_BYTES)), value)
    return value


def members_checksum(archive: Source, members: Iterable[Range]) -> int:
    """A checksum of each member's tar header and first block: its name, size and any label."""
    return checksum(archive, member_heads(members))


def member_heads(members: Iterable[Range]) -> list[Range]:
    return [(at - _TAR_BLOCK, _TAR_BLOCK + min(size, _TAR_BLOCK)) for at, size in members]


def as_spans(ranges: Iterable[Range], base: int = 0) -> list[Span]:
    return [(base + at, base + at + length) for at, length in ranges]


class ContentChecksums(NamedTuple):
    """Checksums of what opening a video would read: an ordinary MP4's header, or else all."""

    size: int
    ranges: Sequence[Range]
    whole: int | None  # the checksum of the ranges, unless that was not worth a second download
    edges: int  # of the start of each range, and the end of the last

    @classmethod
    def of(
        cls, source: Source, packets: Sequence[Range] | None, *, thorough: bool
    ) -> ContentChecksums:
        """Take the checksums of a video.

        For an MP4 whose header gives its whole index, `packets` are the ranges of a few packets,
        which are sampled along with the header. For any other video it is None.
        """
        size = source.size
        ranges = [(0, size)]
        if packets is not None:
            samples = [(at, min(length, _EDGE_BYTES)) for at, length in packets]
            header = find_box(source.read, size, b"moov") or (0, size)
            ranges = _joined([header, *samples])
        whole = checksum(source, ranges) if thorough or packets is not None else None
        return cls(size, ranges, whole, checksum(source, _edges(ranges)))

    def matches(self, source: Source) -> bool:
        if source.size != self.size:
            return False
        if source.fingerprint is None:
            # This server never gives a version, and reading all for each clip would undo the index.
            return checksum(source, _edges(self.ranges)) == self.edges
        return self.whole is not None and checksum(source, self.ranges) == self.whole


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
