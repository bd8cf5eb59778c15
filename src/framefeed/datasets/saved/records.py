"""One video's index as bytes.

A record is a CRC-32 of the rest, the length of the JSON, the digest of the video's version, the
JSON, and the tables. Each record starts at a multiple of 8 bytes, and its wider tables come first,
so all are aligned. After them comes more JSON, which readers of the first release pass over and its
records lack: the revision (see `video.index.revisions`), the stream's appearance, and what relates
it to the sound.

Earlier versions could misnumber the last frames of a cut file that states no length. Records of
such containers are therefore trusted only if their JSON begins with a space, which those versions
never wrote and can still read.
"""

from __future__ import annotations

import json
import operator
import struct
import zlib
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from framefeed.backends import CodecSpec
from framefeed.bitstream.appearance import Appearance
from framefeed.datasets.saved.checksums import NO_VERSION, ContentChecksums, version_digest
from framefeed.datasets.saved.verified import is_verified, remember_verified
from framefeed.pixels import Geometry
from framefeed.sources import Source
from framefeed.video.index.first_appearance import with_appearance
from framefeed.video.index.revisions import REVISION, brought_up_to_date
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
_ITEM_BYTES = [dtype.itemsize for dtype in _TABLES.values()]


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
    text = _json(about)
    if index.info.container in OPEN_ENDED:
        text = _ENDING_CHECKED + text
    text += b" " * (-len(text) % 8)
    content = b"".join(table.tobytes() for table in tables)
    content += bytes(-len(content) % 8)
    appearance = index.info.appearance
    aspect = appearance.pixel_aspect and appearance.pixel_aspect.as_integer_ratio()
    sound = [index.info.audio_tracks, index.info.edit_lead]
    content += _json([REVISION, [*appearance[:2], aspect, *appearance[3:]], sound])
    content += b" " * (-len(content) % 8)
    return with_checksum(_HEAD.pack(len(text), version) + text + content)


def _json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=np.generic.item).encode()


class VideoRecord(NamedTuple):
    """One video's record, of which all but the tables is parsed."""

    data: memoryview
    version: int
    content: ContentChecksums
    lengths: list[int]
    info: list[Any]
    tables_start: int
    revision: int
    appearance: list[Any] | None
    sound: list[int] | None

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
        start = _TEXT_START + length
        end = start + sum(map(operator.mul, lengths, _ITEM_BYTES))
        later = str(data[end + -end % 8 :], "ascii")
        notes: list[Any] = json.loads(later) if later else [0]
        revision, (appearance, sound) = notes[0], [*notes, None, None][1:3]
        content = ContentChecksums(*checksums)
        return cls(data, version, content, lengths, info, start, revision, appearance, sound)

    def describes(self, source: Source) -> bool:
        """Whether the source still has the bytes that were indexed."""
        if self.is_proven(source):
            return True
        if matches := self.content.matches(source):
            remember_verified(source, self.content)
        return matches

    def is_proven(self, source: Source) -> bool:
        """Whether the source's version alone shows that `describes` holds."""
        if self.version != NO_VERSION and self.version == version_digest(source):
            return True
        return source.is_remote and is_verified(source, source.fingerprint, self.content)

    def with_version(self, version: int) -> bytes:
        head = _HEAD.pack(self.tables_start - _TEXT_START, version)
        return with_checksum(head + self.data[_TEXT_START:])

    def current_index(self, source: Source) -> VideoIndex:
        """The index of a source that it describes, corrected if an earlier release saved it."""
        return brought_up_to_date(source, self.video_index(), self.revision)

    def video_index(self) -> VideoIndex:
        """The index as it was saved, whose tables are views of the record and not copies."""
        tables, at = {}, self.tables_start
        for (name, dtype), length in zip(_TABLES.items(), self.lengths, strict=True):
            tables[name] = np.frombuffer(self.data, dtype, length, at)
            at += length * dtype.itemsize
        info = _stream_info(*self.info)
        if self.appearance is not None:
            info = with_appearance(info, _appearance(*self.appearance))
        if self.sound is not None:
            info = replace(info, audio_tracks=self.sound[0], edit_lead=self.sound[1])
        return VideoIndex(info, **tables)


def _appearance(*values: Any) -> Appearance:
    primaries, transfer, aspect, margins, pixel_format, has_alpha_stream, *_ = values
    aspect = aspect and Fraction(*aspect)
    return Appearance(primaries, transfer, aspect, tuple(margins), pixel_format, has_alpha_stream)


def _plain(info: StreamInfo) -> list[Any]:
    return [
        info.container,
        info.stream_index,
        [info.spec.codec, info.spec.extradata.hex(), *info.spec[2:]],
        info.geometry.uncropped()[:4],  # which is what the first release shows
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
        audio_tracks=int(has_audio),
        truncated=truncated,
        skippable=skippable,
        headers=tuple((packet, bytes.fromhex(content)) for packet, content in headers),
        side_data=tuple((packet, kind, bytes.fromhex(content)) for packet, kind, content in side),
    )
