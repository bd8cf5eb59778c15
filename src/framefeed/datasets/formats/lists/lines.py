"""A list file's bytes to lines, in whichever encoding it was saved."""

from __future__ import annotations

import gzip
import io
import re
import zlib
from contextlib import closing

from framefeed._support.text import decode_text, encoding_of
from framefeed.errors import DatasetError
from framefeed.limits import Limit
from framefeed.sources import as_source, redact
from framefeed.sources.locations import consulted

LIST_BYTES = Limit("FRAMEFEED_MAX_LIST_BYTES", 4 << 30, "bytes")

_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or zip file. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV",
    b"PAR1": "a Parquet file. Save it as CSV or JSON Lines",
}
_PROBE_BYTES = 4 << 10
_PIECE_BYTES = 16 << 20
_STARTS_AS_TEXT = re.compile(rb"[\t\r\n -~]{5}")


def read_text(location: str) -> str:
    """The whole file, with `\\n` between its lines."""
    consulted(location)
    with closing(as_source(location)) as source:
        start = source.read(0, _PROBE_BYTES)
        if not (is_gzipped := start.startswith(b"\x1f\x8b")):
            _refuse_other_formats(start, location)
        LIST_BYTES.check(source.size, location, "the list")
        data = source.read(0, source.size)
    if is_gzipped:
        data = _gunzipped(data, location)
        _refuse_other_formats(data[:_PROBE_BYTES], location)
    # Files that were joined with `cat` have byte-order marks in the middle too.
    text = decode_text(data, redact(location)).replace("\ufeff", "").rstrip("\x1a\0")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise DatasetError(f"{location}, line {line}: text cannot hold a NUL byte. Remove it.")
    return text


def _gunzipped(data: bytes, name: str) -> bytes:
    text = bytearray()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while piece := file.read(_PIECE_BYTES):
                text += piece
                LIST_BYTES.check(len(text), name, "the list")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DatasetError(f"{name}: cannot be decompressed: {error}. Fetch it again.") from None
    return bytes(text)


def _refuse_other_formats(start: bytes, name: str) -> None:
    """Judge a file by its start, so that a large one of another kind is never read whole."""
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise DatasetError(f"{name}: this is {what}.")
    if not _STARTS_AS_TEXT.match(start) and encoding_of(start) is None:
        raise DatasetError(
            f"{name}: not a list, a tar shard or a video of a known extension; it starts with "
            f"{start[:16]!r}. Check the path."
        )
