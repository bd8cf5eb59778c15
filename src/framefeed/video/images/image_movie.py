"""An image sequence as one file: a QuickTime movie whose samples are the untouched images.

Other programs play it if all its images have one format. A brand of its own tells framefeed to
decode each image by itself, as it does those in a folder. The layout is fixed:

    ftyp, free (the count, the rate and where the sizes lie), moov (which ends with them), mdat
"""

from __future__ import annotations

import struct
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.sources import Source

_TAGS = {"mjpeg": b"jpeg", "png": b"png ", "bmp": b"WRLE", "tiff": b"tiff", "jpeg2000": b"mjp2"}
_MATRIX = struct.pack(">9i", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_START = b"\0\0\0\x18ftypqt  \0\0\0\0qt  ffi1\0\0\0\x18free"
_FACTS = struct.Struct(">4I")
_MDAT = struct.Struct(">I4sQ")


class MovieTable(NamedTuple):
    """The rate of a movie, and the byte range of each image in it."""

    rate: Fraction
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int32]


def movie_header(sizes: list[int], rate: Fraction, codec: str, height: int, width: int) -> bytes:
    """All that comes before the images, whose sizes in bytes are given."""
    shape = codec, min(height, 0xFFFF), min(width, 0xFFFF)
    end = len(_START) + _FACTS.size + len(_moov(sizes, rate, *shape, 0))
    facts = _FACTS.pack(len(sizes), rate.numerator, rate.denominator, end - 4 * len(sizes))
    mdat = _MDAT.pack(1, b"mdat", _MDAT.size + sum(sizes))
    return _START + facts + _moov(sizes, rate, *shape, end + _MDAT.size) + mdat


def movie_table(source: Source) -> MovieTable | None:
    """The table of such a movie. It is None for any other file, or one that a tool has changed."""
    head = source.read(0, len(_START) + _FACTS.size)
    if head[: -_FACTS.size] != _START:
        return None
    count, ticks, step, at = _FACTS.unpack_from(head, len(_START))
    table = source.read(at, 4 * count + _MDAT.size)
    if not (count and ticks and step) or table[4 * count :][:8] != b"\0\0\0\1mdat":
        return None
    sizes = np.frombuffer(table, ">u4", count).astype(np.int64)
    offsets = at + len(table) + sizes.cumsum() - sizes
    return MovieTable(Fraction(ticks, step), offsets, sizes.astype(np.int32))


def _box(kind: bytes, *parts: bytes) -> bytes:
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)


def _moov(sizes: list[int], rate: Fraction, codec: str, height: int, width: int, at: int) -> bytes:
    pack, count = struct.pack, len(sizes)
    duration = count * rate.denominator
    clock = pack(">B19xIQ", 1, rate.numerator, duration)
    description = pack(">6xH16x2H2I4xH32xHh", 1, width, height, 72 << 16, 72 << 16, 1, 24, -1)
    samples = _box(
        b"stbl",
        _box(b"stsd", pack(">4xI", 1), _box(_TAGS.get(codec, b"imag"), description)),
        _box(b"stts", pack(">4x3I", 1, count, rate.denominator)),
        _box(b"stsc", pack(">4x4I", 1, 1, count, 1)),
        _box(b"stco", pack(">4x2I", 1, at)),
        _box(b"stsz", pack(">8xI", count), np.array(sizes, ">u4").tobytes()),
    )
    place = _box(b"dinf", _box(b"dref", pack(">4xI", 1), _box(b"url ", pack(">I", 1))))
    media = _box(
        b"mdia",
        _box(b"mdhd", clock, pack(">H2x", 0x7FFF)),
        _box(b"hdlr", pack(">4x4s4s13x", b"mhlr", b"vide")),
        _box(b"minf", _box(b"vmhd", pack(">I8x", 1)), place, samples),
    )
    track = pack(">B2xB16xI4xQ16x36s2I", 1, 3, 1, duration, _MATRIX, width << 16, height << 16)
    movie = pack(">IH10x36s24xI", 1 << 16, 1 << 8, _MATRIX, 2)
    return _box(b"moov", _box(b"mvhd", clock, movie), _box(b"trak", _box(b"tkhd", track), media))
