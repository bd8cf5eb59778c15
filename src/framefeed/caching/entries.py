"""What a cache's files hold: the index of a source, or the packets of one part of its copy.

An entry is `FFC`, the version as one byte, a CRC-32, the length of its head, the head and a body.
The CRC covers the entry's name and its head. Numbers are little-endian.

- The head of an index is its record as a saved index has it.
- The head of a part is a count, a row for each packet in decode order, and the codec's description
  as JSON. A row has the frame counted in the part, its role, where the packet ends in the body, and
  the packet's CRC-32. A part without packets says that its frames must come from the source.
"""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

from framefeed.backends import CodecSpec
from framefeed.bitstream import syntax_for
from framefeed.bitstream.syntax import Trait
from framefeed.datasets.saved import records
from framefeed.datasets.saved.checksums import NO_VERSION, ContentChecksums
from framefeed.sources import BufferSource
from framefeed.video.index.building import build_index
from framefeed.video.index.tables import VideoIndex

FORMAT_VERSION = 1
"""It must rise when the layout changes."""

_MAGIC = b"FFC" + bytes([FORMAT_VERSION])
_START = struct.Struct("<4sIQ")
_COUNT = struct.Struct("<I")
_ROW = struct.Struct("<HHQI")
_KEYFRAME, _REFERENCE, _DISPOSABLE = range(3)


class DamagedEntryError(Exception):
    """An entry is absent, or is not as it was written."""


class PartPackets(NamedTuple):
    """What a decoder needs for some frames: each packet, after the frame that it shows."""

    spec: CodecSpec
    packets: list[tuple[int, memoryview]]


def index_entry(name: str, index: VideoIndex) -> bytes:
    return _entry(name, records.encode(index, NO_VERSION, ContentChecksums(0, (), None, 0)))


def read_index(name: str, entry: bytes) -> VideoIndex:
    """Raises `DamagedEntryError`."""
    record = records.VideoRecord.parse(_head_and_body(name, entry)[0])
    if record is None:
        raise DamagedEntryError
    return record.video_index()


def part_entry(name: str, movie: bytes | None) -> bytes:
    """The entry for an encoded excerpt, or with None for frames that cannot be copied."""
    if movie is None:
        return _entry(name, _COUNT.pack(0))
    index = build_index(BufferSource(movie))
    spec, keyframes = index.info.spec, set(index.entries.tolist())
    syntax = syntax_for(spec.codec, spec.extradata)
    rows, body = [], bytearray()
    for number, (at, size) in enumerate(zip(index.offsets.data, index.sizes.data, strict=True)):
        role = _KEYFRAME if number in keyframes else _REFERENCE
        if syntax.inspect(movie, at, at + size) & Trait.DISPOSABLE:
            role = _DISPOSABLE
        body += (packet := movie[at : at + size])
        rows.append(_ROW.pack(index.packet_frames[number], role, len(body), zlib.crc32(packet)))
    codec = [spec.codec, spec.extradata.hex(), spec.width, spec.height, spec.pixel_format]
    description = json.dumps([*codec, int(spec.colorspace), int(spec.color_range)]).encode()
    return _entry(name, _COUNT.pack(len(rows)) + b"".join(rows) + description) + body


def read_part(name: str, entry: bytes, frames: Container[int]) -> PartPackets | None:
    """The packets that some frames need, or None if they must come from the source.

    Raises:
        DamagedEntryError: The head or one of those packets is damaged. No other is checked.
    """
    head, body = _head_and_body(name, entry)
    rows_end = _COUNT.size + _COUNT.unpack_from(head)[0] * _ROW.size
    if rows_end == _COUNT.size:
        return None
    needed: list[tuple[int, int, int, int]] = []
    references: list[tuple[int, int, int, int]] = []  # of this group, and not yet needed
    start = 0
    for frame, role, end, checksum in _ROW.iter_unpack(head[_COUNT.size : rows_end]):
        if role == _KEYFRAME:
            references = []
        if frame in frames:
            needed += *references, (frame, start, end, checksum)
            references = []
        elif role != _DISPOSABLE:
            references.append((frame, start, end, checksum))
        start = end
    if any(zlib.crc32(body[start:end]) != checksum for _, start, end, checksum in needed):
        raise DamagedEntryError
    packets = [(frame, body[start:end]) for frame, start, end, _ in needed]
    return PartPackets(_spec(bytes(head[rows_end:])), packets)


@lru_cache(maxsize=64)
def _spec(description: bytes) -> CodecSpec:
    codec, extradata, *rest = json.loads(description)
    return CodecSpec(codec, bytes.fromhex(extradata), *rest)._replace(
        reorder_depth=1, interchangeable=True
    )


def _entry(name: str, head: bytes) -> bytes:
    return _START.pack(_MAGIC, _checksum(name, head), len(head)) + head


def _head_and_body(name: str, entry: bytes) -> tuple[memoryview, memoryview]:
    if len(entry) < _START.size:
        raise DamagedEntryError
    magic, checksum, length = _START.unpack_from(entry)
    rest = memoryview(entry)[_START.size :]
    if magic != _MAGIC or checksum != _checksum(name, rest[:length]):
        raise DamagedEntryError
    return rest[:length], rest[length:]


def _checksum(name: str, head: bytes | memoryview) -> int:
    return zlib.crc32(head, zlib.crc32(name.encode()))
