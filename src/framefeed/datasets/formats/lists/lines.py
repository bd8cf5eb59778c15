"""A list file's bytes to lines, in whichever encoding it was saved."""

from __future__ import annotations

import codecs
import re
from contextlib import closing

from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.shards.compressed import CompressedSource
from framefeed.errors import DatasetError
from framefeed.limits import Limit
from framefeed.sources import Source, as_source
from framefeed.sources.locations import consulted

LIST_BYTES = Limit("FRAMEFEED_MAX_LIST_BYTES", 4 << 30, "bytes")

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, with which it starts
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or zip file. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV",
    b"PAR1": "a Parquet file. Save it as CSV or JSON Lines",
}
_PROBE_BYTES = 4 << 10
_STARTS_AS_TEXT = re.compile(rb"[\t\r\n -~]{5}")


def read_text(location: str) -> str:
    """The whole file, with `\\n` between its lines."""
    consulted(location)
    source: Source = as_source(location)
    with closing(source):
        if source.read(0, 2) == b"\x1f\x8b":
            source = CompressedSource(source, "gzip")
        encoding = _encoding(source.read(0, _PROBE_BYTES), location)
        LIST_BYTES.check(source.size, location, "the list")
        data = source.read(0, source.size)
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        text = _fall_back(data, encoding, error, location)
    # Files that were joined with `cat` have byte-order marks in the middle too.
    text = text.replace("\ufeff", "").rstrip("\x1a\0")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(start: bytes, name: str) -> str | None:
    """None where nothing tells."""
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise DatasetError(f"{name}: this is {what}.")
    if b"\0" not in start.rstrip(b"\0"):
        return None
    # In UTF-16, the high byte of a line's end is zero, and a pair of zeros is no character.
    even, odd = start[0::2], start[1::2]
    if (0, 0) not in zip(even, odd, strict=False) and max(even.count(0), odd.count(0)) > len(
        odd
    ) / 4:
        return "utf-16-le" if odd.count(0) > even.count(0) else "utf-16-be"
    if _STARTS_AS_TEXT.match(start):
        line = start.count(b"\n", 0, start.index(0)) + 1
        raise DatasetError(f"{name}, line {line}: text cannot hold a NUL byte. Remove it.")
    raise DatasetError(
        f"{name}: not a list, a tar shard or a video of a known extension; it starts with "
        f"{start[:16]!r}. Check the path."
    )


def _fall_back(data: bytes, encoding: str | None, error: UnicodeDecodeError, name: str) -> str:
    before = data[: error.start].decode(encoding or "utf-8", "replace")
    where = f"{name}, line {before.count(chr(10)) + 1}"
    if encoding is None and before.isascii():
        try:
            text = data.decode("cp1252")
        except UnicodeDecodeError:
            pass
        else:
            warn(
                f"{where}: not UTF-8, so the file is read as Windows-1252. If "
                f"{text[error.start]!r} is wrong there, save it as UTF-8."
            )
            return text
    raise DatasetError(
        f"{where}: the byte {data[error.start]:#04x} is not valid "
        f"{(encoding or 'utf-8').upper()}. Save the file as UTF-8."
    )
