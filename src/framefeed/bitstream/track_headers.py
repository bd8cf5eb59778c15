"""What an MP4 or Matroska file states about its tracks. PyAV shows only part of it."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from itertools import islice

from framefeed.bitstream.appearance import UNSPECIFIED, Appearance, aspect_of, margins_within
from framefeed.bitstream.boxes import BrokenBoxError, Read, box_at, child_boxes, find_box

VISUAL_ENTRY_BYTES = 78
"""The fields of a video's sample description, which its boxes follow."""

_MAX_HEADER_BYTES = 1 << 20
_MAX_SIBLINGS = 1024

# Matroska's elements (RFC 9559).
_SEGMENT, _SEEK_HEAD, _TRACKS, _CLUSTER = 0x18538067, 0x114D9B74, 0x1654AE6B, 0x1F43B675
_SEEK_ID, _SEEK_POSITION = 0x53AB, 0x53AC
_TRACK_ENTRY, _TRACK_TYPE, _CODEC_ID, _VIDEO = 0xAE, 0x83, 0x86, 0xE0
_PIXEL_SIZE, _DISPLAY_SIZE, _DISPLAY_UNIT = (0xBA, 0xB0), (0x54BA, 0x54B0), 0x54B2
_PIXEL_CROP = 0x54BB, 0x54AA, 0x54CC, 0x54DD
_COLOUR, _TRANSFER, _PRIMARIES, _ALPHA_MODE, _STEREO_MODE = 0x55B0, 0x55BA, 0x55BB, 0x53C0, 0x53B8
_UNKNOWN_UNIT = 4
_SOUND_TYPE = 2
_STREAM_TYPES = (1, _SOUND_TYPE, 17, 33)  # the kinds of track that FFmpeg makes a stream of
# The display size of a stereo picture is that of one eye's half.
_STEREO_STRETCH = dict.fromkeys([1, 8, 9, 11], Fraction(2)) | dict.fromkeys(
    [2, 3, 6, 7], Fraction(1, 2)
)

_Span = tuple[int, int]  # where some content starts and ends in the file


def mp4_appearance(read: Read, file_size: int, stream_index: int) -> Appearance:
    """That of a stream, found without reading the track's tables."""
    with suppress(LookupError, ValueError):
        track = _track(read, _movie(read, file_size), stream_index)
        header = _child(read, track, b"tkhd")
        descriptions = _child(read, track, b"mdia", b"minf", b"stbl", b"stsd")
        return track_appearance(_content(read, header), _content(read, descriptions)[16:])
    return Appearance()


def mp4_track_box(read: Read, file_size: int, stream_index: int, *path: bytes) -> bytes:
    """The content of the box that `path` leads to from a stream's track; empty if there is none."""
    with suppress(LookupError):
        start, end = _child(read, _track(read, _movie(read, file_size), stream_index), *path)
        return read(start, max(min(end, file_size) - start, 0))
    return b""


def mp4_sound_tracks(read: Read, file_size: int) -> int:
    tracks = (span for kind, span in _boxes(read, _movie(read, file_size)) if kind == b"trak")
    handlers = (_content(read, _child(read, track, b"mdia", b"hdlr")) for track in tracks)
    return sum(handler[8:12] == b"soun" for handler in handlers)


def _movie(read: Read, file_size: int) -> _Span:
    at, size = find_box(read, file_size, b"moov") or (0, 0)
    return at + 8, at + size


def _track(read: Read, movie: _Span, stream_index: int) -> _Span:
    """To FFmpeg each track is a stream, and so is each picture of the cover art among them."""
    streams = []
    for kind, span in _boxes(read, movie):
        if kind == b"trak":
            streams.append(span)
        elif kind in (b"udta", b"meta"):
            tags = _content(read, span)
            if (at := tags.find(b"covr")) >= 4:
                end = span[0] + at - 4 + int.from_bytes(tags[at - 4 : at])
                streams += [(0, 0) for _ in _boxes(read, (span[0] + at + 4, end))]
        if len(streams) > stream_index:
            break
    return streams[stream_index]


def _child(read: Read, parent: _Span, *path: bytes) -> _Span:
    for wanted in path:
        parent = next((span for kind, span in _boxes(read, parent) if kind == wanted), (0, 0))
    return parent


def _boxes(read: Read, parent: _Span) -> Iterator[tuple[bytes, _Span]]:
    at, end = parent
    for _ in range(_MAX_SIBLINGS):
        kind, size = box_at(read, end, at) if at + 8 <= end else (b"", 0)
        if size < 8:
            break
        yield kind, (at + 8, at + size)
        at += size


def _content(read: Read, span: _Span) -> bytes:
    return read(span[0], min(span[1] - span[0], _MAX_HEADER_BYTES))


def track_appearance(header: bytes | memoryview, entry: bytes | memoryview) -> Appearance:
    """From the content of an MP4's `tkhd` box and of its first sample description."""
    boxes: dict[bytes, memoryview] = {}
    with suppress(BrokenBoxError):  # QuickTime may leave other bytes after them
        for kind, box in child_boxes(entry[VISUAL_ENTRY_BYTES:]):
            if kind != b"colr" or bytes(box[:4]) in (b"nclx", b"nclc"):  # or it is an ICC profile
                boxes.setdefault(kind, box)
    try:
        width, height = struct.unpack_from(">HH", entry, 24)
        margins = _clean_aperture(boxes[b"clap"], height, width) if b"clap" in boxes else ()
        aspect = aspect_of(*struct.unpack_from(">II", boxes[b"pasp"])) if b"pasp" in boxes else None
        return Appearance(
            *_colours(boxes), aspect or _track_stretch(header, height, width, margins), margins
        )
    except (struct.error, IndexError, ZeroDivisionError):
        return Appearance()


def _colours(boxes: Mapping[bytes, memoryview]) -> tuple[int, int]:
    if b"colr" in boxes:
        return struct.unpack_from(">HH", boxes[b"colr"], 4)
    if b"vpcC" in boxes and boxes[b"vpcC"][0] == 1:
        return boxes[b"vpcC"][7], boxes[b"vpcC"][8]
    return UNSPECIFIED, UNSPECIFIED


def _clean_aperture(box: memoryview, height: int, width: int) -> tuple[int, ...]:
    """The box gives the size of what is shown, and how far its centre is from the picture's."""
    pairs = struct.iter_unpack(">ii", struct.unpack_from("32s", box)[0])
    wide, tall, across, down = (Fraction(count, unit or 1) for count, unit in pairs)
    top, left = int((height - tall) / 2 + down), int((width - wide) / 2 + across)
    bottom, right = height - top - round(tall), width - left - round(wide)
    return margins_within(height, width, top, bottom, left, right)


def _track_stretch(
    header: bytes | memoryview, height: int, width: int, margins: tuple[int, ...]
) -> Fraction | None:
    """The pixel shape that follows from a track's matrix, or from the size that it is shown at."""
    a, b, _, c, d, *_, wide, tall = struct.unpack_from(">9i2I", header, 52 if header[0] else 40)
    across, down = abs(a) + abs(b), abs(c) + abs(d)
    if abs(across - down) * 100 > down:
        return aspect_of(across, down)
    shown = wide >> 16, tall >> 16
    if shown in ((width, height), (height, width)):  # some writers give the turned size
        return None
    height, width = height - sum(margins[:2]), width - sum(margins[2:])
    return None if shown == (width, height) else aspect_of(shown[0] * height, shown[1] * width)


def matroska_appearance(read: Read, file_size: int, stream_index: int) -> Appearance:
    """That of a stream, found without reading any cluster."""
    with suppress(LookupError, ValueError):
        return _video_appearance(_streams(read, file_size, _STREAM_TYPES)[stream_index][_VIDEO])
    return Appearance()


def matroska_sound_tracks(read: Read, file_size: int) -> int:
    with suppress(LookupError, ValueError):
        return len(_streams(read, file_size, (_SOUND_TYPE,)))
    return 0


def _streams(read: Read, file_size: int, types: tuple[int, ...]) -> list[dict[int, bytes]]:
    tracks = [dict(_children(entry)) for entry in _track_entries(read, file_size)]
    return [
        track
        for track in tracks
        if _CODEC_ID in track and int.from_bytes(track.get(_TRACK_TYPE, b"")) in types
    ]


def _track_entries(read: Read, file_size: int) -> list[bytes]:
    segment = dict(islice(_elements(read, (0, file_size)), 2))[_SEGMENT]
    found: dict[int, _Span] = {}
    for kind, span in islice(_elements(read, segment), _MAX_SIBLINGS):
        found.setdefault(kind, span)
        if kind in (_TRACKS, _CLUSTER):
            break
    if _TRACKS not in found:  # an editor has moved them to the end
        seeks = [dict(_children(each)) for _, each in _children(_content(read, found[_SEEK_HEAD]))]
        places = {seek.get(_SEEK_ID): seek.get(_SEEK_POSITION, b"") for seek in seeks}
        at = segment[0] + int.from_bytes(places[_TRACKS.to_bytes(4)])
        found.update(islice(_elements(read, (at, file_size)), 1))
    tracks = _children(_content(read, found[_TRACKS]))
    return [content for kind, content in tracks if kind == _TRACK_ENTRY]


@lru_cache(maxsize=64)
def _video_appearance(settings: bytes) -> Appearance:
    video = dict(_children(settings))

    def number(kind: int, default: int = 0, within: Mapping[int, bytes] = video) -> int:
        return int.from_bytes(within[kind]) if kind in within else default

    height, width = map(number, _PIXEL_SIZE)
    margins = margins_within(height, width, *map(number, _PIXEL_CROP))
    height, width = height - sum(margins[:2]), width - sum(margins[2:])
    tall, wide = map(number, _DISPLAY_SIZE, (height, width))
    stretch = _STEREO_STRETCH.get(number(_STEREO_MODE), 1) if _DISPLAY_SIZE[1] in video else 1
    is_stated = number(_DISPLAY_UNIT) != _UNKNOWN_UNIT
    colour = dict(_children(video.get(_COLOUR, b"")))
    return Appearance(
        number(_PRIMARIES, UNSPECIFIED, colour),
        number(_TRANSFER, UNSPECIFIED, colour),
        aspect_of(wide * height * stretch, tall * width) if is_stated else None,
        margins,
        has_alpha_stream=bool(number(_ALPHA_MODE)),
    )


def _children(data: bytes) -> Iterator[tuple[int, bytes]]:
    for kind, (at, end) in _elements(lambda at, size: data[at : at + size], (0, len(data))):
        yield kind, data[at:end]


def _elements(read: Read, parent: _Span) -> Iterator[tuple[int, _Span]]:
    """The ID and content of each element. Leading zeros give the length of an ID or size."""
    at, end = parent
    while at < end and len(head := read(at, 12)) > 1:
        size_at = 9 - head[0].bit_length()
        length = 9 - head[size_at].bit_length()
        size = int.from_bytes(head[size_at : size_at + length]) & (1 << 7 * length) - 1
        start = at + size_at + length
        at = end if size == (1 << 7 * length) - 1 else min(start + size, end)  # all ones: unknown
        yield int.from_bytes(head[:size_at]), (start, max(at, start))
