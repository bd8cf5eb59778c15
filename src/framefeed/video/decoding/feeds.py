"""Packets by number: from byte ranges where possible, else through the demuxer."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import av
import numpy as np

from framefeed.bitstream import syntax_for
from framefeed.bitstream.nal import NalSyntax
from framefeed.errors import DamagedFrameError, SourceError
from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.index.tables import VideoIndex

Payload = tuple[bytes, int, int]
"""A buffer and the range of a packet in it. The range is empty if the packet is lost."""

_LOST: Payload = (b"", 0, 0)
_LARGEST_READ = 8 << 20
_TABLE_ROWS_AT_ONCE = 4096
_BYTE_SEEKABLE = frozenset({"mpegts", "mpeg"})
_CHEAPER_THAN_SEEKING = 32  # packets


def open_feed(source: Source, index: VideoIndex) -> DemuxedFeed | RangeFeed:
    """A reader whose `read(numbers)` yields the packets with these ascending numbers."""
    return DemuxedFeed(source, index) if index.demuxed else RangeFeed(source, index)


def access_units(source: Source, index: VideoIndex) -> Iterator[bytes]:
    """Every packet in decode order; H.264 and H.265 as Annex B, keyframes with their headers."""
    spec = index.info.spec
    syntax = syntax_for(spec.codec, spec.extradata)
    entries = set(index.entries.tolist())
    records = {at: record for at, kind, record in index.info.side_data if kind == "new_extradata"}
    with closing(open_feed(source, index)) as feed:
        for number, (data, start, end) in enumerate(feed.read(range(len(index.sizes)))):
            packet = data[start:end]
            if number in records:
                syntax.configure(records[number])
            if packet and isinstance(syntax, NalSyntax):
                packet = syntax.annex_b(packet, with_headers=number == 0 or number in entries)
            if not packet:
                raise DamagedFrameError(
                    f"{source.name}: packet {number} is damaged or missing. get_frames_at() can "
                    "still read the frames that do not depend on it."
                )
            yield packet


class RangeFeed:
    """Reads payloads straight from the source, neighbours in one request."""

    def __init__(self, source: Source, index: VideoIndex) -> None:
        self._source = source
        self._offsets, self._sizes = index.offsets.data, index.sizes.data

    def read(self, numbers: Sequence[int]) -> Iterator[Payload]:
        offsets, sizes, gap = self._offsets, self._sizes, self._source.merge_gap
        spans: list[tuple[int, int]] = []  # of packets, counted from `base`
        base = end = 0
        for number in numbers:
            offset = offsets[number]
            if not (spans and end <= offset <= end + gap and end - base < _LARGEST_READ):
                if spans:
                    yield from self._fetch(base, spans)
                base, spans = offset, []
            end = offset + sizes[number]
            spans.append((offset - base, end - base))
        if spans:
            yield from self._fetch(base, spans)

    def _fetch(self, base: int, spans: list[tuple[int, int]]) -> list[Payload]:
        data = self._source.read(base, spans[-1][1]) if spans[-1][1] else b""
        return [(data, at, end) if end <= len(data) else _LOST for at, end in spans]

    def close(self) -> None:
        pass


class DemuxedFeed:
    """Seeks in the container, and knows each packet by its position and checksum."""

    def __init__(self, source: Source, index: VideoIndex) -> None:
        self._source = source
        self._index = index
        self._demuxer: Demuxer | None = None
        self._packets: Iterator[av.Packet[Any]] = iter(())
        self._next = 0
        self._current = b""  # the packet before `_next`

    def read(self, numbers: Sequence[int]) -> Iterator[Payload]:
        for number in numbers:
            if not self._index.sizes[number]:
                yield _LOST
                continue
            near = self._demuxer and self._next - 1 <= number <= self._next + _CHEAPER_THAN_SEEKING
            if not ((near and self._advance_to(number)) or self._find(number)):
                raise SourceError(
                    f"{self._source.name}: packet {number} is no longer where it was. The file "
                    "has changed since it was opened; open it again."
                )
            yield self._current, 0, len(self._current)

    def _advance_to(self, number: int) -> bool:
        checksums = self._index.checksums
        while self._next <= number:
            if self._index.sizes[self._next] or checksums[self._next]:  # else not in the file
                packet = next(self._packets, None)
                self._current = b"" if packet is None else bytes(packet)
                if packet is None or zlib.crc32(self._current) != checksums[self._next]:
                    return False
            self._next += 1
        return bool(zlib.crc32(self._current) == checksums[number])

    def _find(self, number: int) -> bool:
        """Seek further and further back until the packet turns up; at last, read from the top."""
        margin = 2
        while margin < number:
            if self._seek(number - margin, number) and self._advance_to(number):
                return True
            margin *= 16
        self.close()
        self._restart()
        self._next = 0
        return self._advance_to(number)

    def _restart(self) -> tuple[Demuxer, av.stream.Stream]:
        self._demuxer = self._demuxer or Demuxer.for_pictures(self._source)
        stream = self._demuxer.video_stream(self._index.info.stream_index)
        self._packets = self._demuxer.packets(stream)
        return self._demuxer, stream

    def _seek(self, target: int, latest: int) -> bool:
        """Land near packet `target` and recognise a packet that is not after `latest`."""
        index = self._index
        demuxer, stream = self._restart()
        in_bytes = index.info.container in _BYTE_SEEKABLE
        position = int((index.offsets if in_bytes else index.seek_ticks)[target])
        if (in_bytes and position < 0) or not demuxer.seek(stream, position, in_bytes=in_bytes):
            return False
        first = max(target - _TABLE_ROWS_AT_ONCE, 0)
        rows = slice(first, latest + _CHEAPER_THAN_SEEKING)
        for _, packet in zip(range(latest - first), self._packets, strict=False):
            self._current = bytes(packet)
            same = np.flatnonzero(
                (index.checksums[rows] == zlib.crc32(self._current))
                & (index.offsets[rows] == packet.pos)
            )
            if len(same) == 1:
                self._next = first + int(same[0]) + 1
                return self._next <= latest + 1
            if packet.pos is not None and packet.pos > index.offsets[rows].max():
                break
        return False

    def close(self) -> None:
        self._packets = iter(())
        if self._demuxer is not None:
            self._demuxer.close()
            self._demuxer = None
