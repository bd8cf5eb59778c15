"""One video's index as bytes.

A record is a CRC-32 of the rest, the length of the JSON, the digest of the video's version, the
JSON, and the tables. Each record starts at a multiple of 8 bytes, and its wider tables come first,
so all are aligned.

Earlier versions could misnumber the last frames of a cut file that states no length. Records of
such containers are therefore trusted only if their JSON begins with a space, which those versions
never wrote and can still read.
"""

from __future__ import annotations

import json
import struct
import zlib
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from framefeed.backends import CodecSpec
from framefeed.datasets.saved.checksums import NO_VERSION, ContentChecksums, version_digest
from framefeed.pixels import Geometry
from framefeed.sources import Source
from framefeed.video.index.scan import OPEN_ENDED
from framefeed.video.index.tables import Evidence, StreamInfo, VideoIndex

_CHECKSUM = struct.Struct("<I")
_HEAD = struct.Struct("<IQ")
_TEXT_START = _CHECKSUM.size + _HEAD.size
_ENDING_CHECKED = b" "
_TABLES: dict[str, np.dtype[Any]] = {
    **dict.fromkeys(["offsets", "ticks", "seek_ticks"], np.dtype("<i8")),
    **dict.fromkeys(["sizes", "packet_frames", "frame_packets"], np.dtype("<i4")),
    **dict.fromkeys(["entries", "entry_frames"], np.dtype("<i4")),
    "checksums": np.dtype("<u4"),
    "disposable": np.dtype("?"),
}


def with_checksum(content: bytes) -> bytes:
    return _CHECKSUM.pack(zlib.crc32(content)) + content


def checked(data: memoryview) -> memoryview | None:
    """What `with_checksum` was given, or None if it is damaged."""
    content = data[_CHECKSUM.size :]
    is_whole = len(content) and _CHECKSUM.unpack_from(data)[0] == zlib.crc32(content)
    return content if is_whole else None


def encode(index: VideoIndex, version: int, checksums: ContentChecksums) -> bytes:
    tables = [np.asarray(getattr(index, name), dtype) for name, dtype in _TABLES.items()]
    about = [checksums, [len(table) for table in tables], _plain(index.info)]
    text = json.dumps(about, separators=(",", ":"), default=np.generic.item).encode()
    if index.info.container in OPEN_ENDED:
        text = _ENDING_CHECKED + text
    text += b" " * (-len(text) % 8)
    content = b"".join(table.tobytes() for table in tables)
    return with_checksum(_HEAD.pack(len(text), version) + text + content + bytes(-len(content) % 8))


class VideoRecord(NamedTuple):
    """One video's record, of which all but the tables is parsed."""

    data: memoryview
    version: int
    content: ContentChecksums
    lengths: list[int]
    info: list[Any]
    tables_start: int

    @classmethod
    def parse(cls, data: memoryview) -> VideoRecord | None:
        """The record in some bytes, or None if they are damaged or cannot be trusted."""
        if checked(data) is None:
            return None
        length, version = _HEAD.unpack_from(data, _CHECKSUM.size)
        text = bytes(data[_TEXT_START : _TEXT_START + length])
        checksums, lengths, info = json.loads(text.decode("ascii"))
        if info[0] in OPEN_ENDED and not text.startswith(_ENDING_CHECKED):
            return None
        return cls(data, version, ContentChecksums(*checksums), lengths, info, _TEXT_START + length)

    def describes(self, source: Source) -> bool:
        """Whether the source still has the bytes that were indexed."""
        is_unchanged = self.version != NO_VERSION and self.version == version_digest(source)
        return is_unchanged or self.content.matches(source)

    def with_version(self, version: int) -> bytes:
        head = _HEAD.pack(self.tables_start - _TEXT_START, version)
        return with_checksum(head + self.data[_TEXT_START:])

    def video_index(self) -> VideoIndex:
        """The video's index, whose tables are views of the record and not copies."""
        tables, at = {}, self.tables_start
        for (name, dtype), length in zip(_TABLES.items(), self.lengths, strict=True):
            tables[name] = np.frombuffer(self.data, dtype, length, at)
            at += length * dtype.itemsize
        return VideoIndex(_stream_info(*self.info), **tables)


def _plain(info: StreamInfo) -> list[Any]:
    return [
        info.container,
        info.stream_index,
        [info.spec.codec, info.spec.extradata.hex(), *info.spec[2:]],
        info.geometry,
        info.time_base.as_integer_ratio(),
        info.end_tick,
        info.average_rate.as_integer_ratio(),
        info.evidence,
        [info.has_audio, info.truncated, info.skippable],
        [(packet, content.hex()) for packet, content in info.headers],
        [(packet, kind, content.hex()) for packet, kind, content in info.side_data],
    ]


def _stream_info(*values: Any) -> StreamInfo:
    container, stream, spec, geometry, base, end, rate, evidence, flags, headers, side = values
    has_audio, truncated, skippable = flags
    return StreamInfo(
        container=container,
        stream_index=stream,
        spec=CodecSpec(spec[0], bytes.fromhex(spec[1]), *spec[2:]),
        geometry=Geometry(*geometry),
        time_base=Fraction(*base),
        end_tick=end,
        average_rate=Fraction(*rate),
        evidence=Evidence(evidence),
        has_audio=has_audio,
        truncated=truncated,
        skippable=skippable,
        headers=tuple((packet, bytes.fromhex(content)) for packet, content in headers),
        side_data=tuple((packet, kind, bytes.fromhex(content)) for packet, kind, content in side),
    )
