"""Reads the sample tables of an ordinary MP4 or MOV (ISO/IEC 14496-12).

FFmpeg gives presentation times only along with the packets, which means reading the whole file.
Anything out of the ordinary raises `UnusualMp4Error` and is left to FFmpeg.
"""

from __future__ import annotations

import struct
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.backends import CodecSpec
from framefeed.bitstream.appearance import Appearance
from framefeed.bitstream.boxes import BrokenBoxError, child_boxes, find_box
from framefeed.bitstream.mpeg import Mpeg2Syntax, is_progressive, plain_appearance
from framefeed.bitstream.track_headers import VISUAL_ENTRY_BYTES, mp4_track_box, track_appearance
from framefeed.limits import FRAME_COUNT
from framefeed.sources import Source
from framefeed.video.index.tables import Int64s

_CODECS = {
    b"avc1": ("h264", b"avcC"),
    b"avc3": ("h264", b"avcC"),
    b"hvc1": ("hevc", b"hvcC"),
    b"hev1": ("hevc", b"hvcC"),
    b"av01": ("av1", b"av1C"),
    b"vp09": ("vp9", b"vpcC"),
    b"mp4v": ("mpeg2video", b"esds"),
}
_MPEG2_OBJECT_TYPES = range(0x60, 0x66)
_IDENTITY = (1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_MAX_MOOV_BYTES = 1 << 30


class UnusualMp4Error(Exception):
    """The file needs a real demuxer."""


class _Edit(NamedTuple):
    length: int  # on the movie's clock
    start: int  # on the track's clock, or -1 for a delay
    rate: int


class Track(NamedTuple):
    """A video track. Its tables are by packet, and its times in 1 / `timescale` seconds."""

    stream_index: int
    spec: CodecSpec
    matrix: tuple[int, ...]
    audio_tracks: int
    timescale: int
    offsets: Int64s
    sizes: Int64s
    pts: Int64s
    last_duration: int
    hidden: NDArray[np.bool_]  # by the edit list
    edit_lead: int  # as in `StreamInfo`
    keyframes: Int64s
    appearance: Appearance


def read_track(source: Source) -> Track:
    """The file's only video track."""
    at, size = find_box(source.read, source.size, b"moov") or (0, 0)
    require(0 < size <= min(_MAX_MOOV_BYTES, source.size - at))
    try:
        return _read_track(source.name, _children(source.read(at, size))[b"moov"])
    except (BrokenBoxError, KeyError, IndexError, struct.error) as error:
        raise UnusualMp4Error from error


def edit_lead(source: Source, stream_index: int) -> int:
    """`StreamInfo.edit_lead` for a video track of any MP4, whatever its codec and its edits."""

    def box(*path: bytes) -> memoryview:
        return memoryview(mp4_track_box(source.read, source.size, stream_index, *path))

    # A file made only of fragments has empty tables. FFmpeg leaves its frames where they belong.
    with suppress(UnusualMp4Error, IndexError, struct.error):
        if edits := box(b"edts", b"elst"):
            tables = {kind: box(b"mdia", b"minf", b"stbl", kind) for kind in (b"stts", b"ctts")}
            count = int(_table(tables[b"stts"], 2)[:, 0].sum())
            require(0 < count <= FRAME_COUNT.value)
            return _lead(_edits(edits), _times(tables, count)[0])
    return 0


def require(condition: object) -> None:
    """Leave the file to FFmpeg unless the condition holds."""
    if not condition:
        raise UnusualMp4Error


def _require_positive(values: Int64s) -> None:
    require(not np.count_nonzero(values <= 0))  # in half the time of `min` or `all`


def _children(data: bytes | memoryview) -> dict[bytes, memoryview]:
    return dict(child_boxes(data))


def _table(box: memoryview, columns: int, at: int = 4, dtype: str = ">u4") -> Int64s:
    """The rows that follow a count of rows at offset `at` of a box."""
    (rows,) = struct.unpack_from(">I", box, at)
    require(rows * columns * int(dtype[2]) <= len(box) - at - 4)
    return np.ndarray((rows, columns), dtype, box, at + 4).astype(np.int64)


def _timescale(header: memoryview) -> int:
    timescale: int = struct.unpack_from(">i", header, 20 if header[0] else 12)[0]
    require(timescale > 0)
    return timescale


def _read_track(name: str, moov: memoryview) -> Track:
    tracks: list[tuple[bytes, dict[bytes, memoryview], dict[bytes, memoryview]]] = []
    movie: dict[bytes, memoryview] = {}
    for kind, box in child_boxes(moov):
        if kind == b"trak":
            # Cover art before a track is a stream to FFmpeg, which shifts the stream numbers.
            require(b"covr" not in b"".join([movie.get(b"udta", b""), movie.get(b"meta", b"")]))
            track = _children(box)
            media = _children(track[b"mdia"])
            tracks.append((bytes(media[b"hdlr"][8:12]), track, media))
        movie[kind] = box
    handlers = [handler for handler, _, _ in tracks]
    require(handlers.count(b"vide") == 1 and b"mvex" not in movie)
    header = movie[b"mvhd"]
    require(struct.unpack_from(">9i", header, 48 if header[0] else 36) == _IDENTITY)

    stream_index = handlers.index(b"vide")
    _, track, media = tracks[stream_index]
    tables = _children(_children(media[b"minf"])[b"stbl"])
    require(b"stps" not in tables)
    timescale = _timescale(media[b"mdhd"])
    sizes = _sizes(name, tables[b"stsz"])
    pts, durations = _times(tables, len(sizes))
    _require_positive(durations[:-1])
    hidden, lead = np.zeros(len(sizes), dtype=np.bool_), 0
    if b"edts" in track:
        edits = _edits(_children(track[b"edts"])[b"elst"])
        pts, hidden, lead = _edit(edits, pts, timescale, _timescale(header))
    else:
        require(pts.min() >= 0 and (b"ctts" not in tables or not tables[b"ctts"][0]))
    keyframes = _table(tables[b"stss"], 1)[:, 0] - 1 if b"stss" in tables else np.arange(len(sizes))
    require(keyframes[0] == 0 and keyframes[-1] < len(sizes))
    _require_positive(keyframes[1:] - keyframes[:-1])
    return Track(
        stream_index,
        _codec_spec(tables[b"stsd"]),
        struct.unpack_from(">9i", track[b"tkhd"], 52 if track[b"tkhd"][0] else 40),
        handlers.count(b"soun"),
        timescale,
        _offsets(tables, sizes),
        sizes,
        pts,
        int(durations[-1]),
        hidden,
        lead,
        keyframes,
        track_appearance(track[b"tkhd"], tables[b"stsd"][16:]),
    )


def _codec_spec(descriptions: memoryview) -> CodecSpec:
    entries = list(child_boxes(descriptions[8:]))
    require(len(entries) == 1)
    tag, entry = entries[0]
    codec, record_name = _CODECS[tag]
    width, height = struct.unpack_from(">HH", entry, 24)
    boxes = _children(entry[VISUAL_ENTRY_BYTES:])
    record = boxes[record_name]
    colorspace, color_range = 2, 0
    colours = boxes.get(b"colr", b"")
    if colours[:4] in (b"nclx", b"nclc"):
        (colorspace,) = struct.unpack_from(">H", colours, 8)
        if colours[:4] == b"nclx":
            color_range = 2 if colours[10] & 128 else 1
    if codec == "mpeg2video":
        record = _mpeg2_headers(record)
        has_square_pixels, has_no_curve = plain_appearance(bytes(record))
        require((has_square_pixels or b"pasp" in boxes) and (has_no_curve or b"colr" in boxes))
    extradata = b"" if codec == "vp9" else bytes(record)
    return CodecSpec(codec, extradata, width, height, None, min(colorspace, 255), color_range)


def _mpeg2_headers(esds: memoryview) -> memoryview:
    """The sequence header and its extensions, if the stream is MPEG-2 of the plainest kind."""
    stream = _descriptor(esds[4:], tag=3)
    require(not stream[2] & 0xE0)  # flags of optional fields
    decoder = _descriptor(stream[3:], tag=4)
    require(decoder[0] in _MPEG2_OBJECT_TYPES)
    headers = _descriptor(decoder[13:], tag=5)
    require(is_progressive(bytes(headers)) and Mpeg2Syntax(bytes(headers)).self_contained)
    return headers


def _descriptor(data: memoryview, tag: int) -> memoryview:
    """The content of the descriptor that `data` begins with (ISO/IEC 14496-1)."""
    require(data[0] == tag)
    length = 0
    for at in range(1, 5):
        length = length << 7 | data[at] & 127
        if data[at] < 128:
            break
    return data[at + 1 : at + 1 + length]


def _sizes(name: str, box: memoryview) -> Int64s:
    constant, count = struct.unpack_from(">II", box, 4)
    require(count)
    FRAME_COUNT.check(count, name, "the video")
    sizes = np.full(count, constant, dtype=np.int64) if constant else _table(box, 1, at=8)[:, 0]
    require(not np.count_nonzero((sizes == 0) | (sizes >= 1 << 30)))
    return sizes


def _expand(runs: Int64s, count: int) -> Int64s:
    """The values of a table of (repeats, value) rows."""
    repeats = runs[:, 0]
    if len(runs) == 1:  # as for a constant rate
        require(repeats[0] == count)
    else:
        require(repeats.sum() == count and not np.count_nonzero(repeats < 0))
    return runs[:, 1].repeat(repeats)


def _times(tables: dict[bytes, memoryview], count: int) -> tuple[Int64s, Int64s]:
    """When each packet is shown, before any edit, and how long it lasts."""
    durations = _expand(_table(tables[b"stts"], 2, dtype=">i4"), count)
    pts = durations.cumsum() - durations
    if tables.get(b"ctts"):
        pts += _expand(_table(tables[b"ctts"], 2, dtype=">i4"), count)
    return pts, durations


def _edits(box: memoryview) -> list[_Edit]:
    layout = struct.Struct(">qqi" if box[0] else ">Iii")
    (count,) = struct.unpack_from(">I", box, 4)
    return [_Edit(*layout.unpack_from(box, 8 + row * layout.size)) for row in range(count)]


def _lead(edits: list[_Edit], pts: Int64s) -> int:
    """The ticks from the start of the first span to its first whole frame."""
    start = next((edit.start for edit in edits if edit.start >= 0), None)
    if start is None or start > pts.max():
        return 0
    return int(pts[pts >= start].min()) - start


def _edit(
    edits: list[_Edit], pts: Int64s, timescale: int, movie_timescale: int
) -> tuple[Int64s, NDArray[np.bool_], int]:
    """Apply an edit list of one span, perhaps after a delay, as FFmpeg does. Also give its lead."""
    require(len(edits) in (1, 2))
    *delays, (length, start, rate) = edits
    require(rate == 1 << 16 and all(start == -1 for _, start, _ in delays))

    def to_ticks(duration: int) -> int:
        return (duration * timescale + movie_timescale // 2) // movie_timescale

    delay, length = sum(to_ticks(duration) for duration, _, _ in delays), to_ticks(length)
    require(all(0 <= value < 1 << 60 for value in (start, length, delay)))
    hidden = (pts < start) | (pts >= start + length)
    shown = pts[~hidden]
    require(len(shown))
    first = int(shown.min())
    return pts + (delay - first), hidden, first - start


def _offsets(tables: dict[bytes, memoryview], sizes: Int64s) -> Int64s:
    """Each packet's place in the file. The tables give only those of chunks, or runs of packets."""
    wide = b"co64" in tables
    chunks = _table(tables[b"co64" if wide else b"stco"], 1, dtype=">i8" if wide else ">u4")[:, 0]
    runs = _table(tables[b"stsc"], 3)
    repeats = np.concatenate((runs[1:, 0], [len(chunks) + 1])) - runs[:, 0]
    require(runs[0, 0] == 1)
    _require_positive(np.minimum(repeats, runs[:, 1]))
    require(not wide or (chunks.min() >= 0 and chunks.max() < 1 << 60))
    per_chunk = runs[:, 1].repeat(repeats)
    chunk_ends = per_chunk.cumsum()
    require(chunk_ends[-1] == len(sizes))
    before = sizes.cumsum() - sizes
    chunk_bases = chunks - before[chunk_ends - per_chunk]
    offsets: Int64s = chunk_bases.repeat(per_chunk) + before
    return offsets
