"""A list file's text, a piece at a time, in whichever encoding it was saved."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import Any

from framefeed._support.text import decode_text, encoding_of
from framefeed.datasets.formats.foreign import conversion_advice
from framefeed.errors import DatasetError
from framefeed.limits import Limit
from framefeed.sources import as_source, locations, redact
from framefeed.sources.guarded_stream import SourceFile

LIST_BYTES = Limit("FRAMEFEED_MAX_LIST_BYTES", 4 << 30, "bytes")
_OTHER_FORMATS = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "this is a workbook or zip file. Save a workbook as CSV. "
    + conversion_advice("zip"),
    (b"<?xml", b"<annotations"): conversion_advice("CVAT XML"),
}


def read_text(location: str) -> Iterator[str]:
    """Pieces of the text, with `\\n` for every line ending."""
    endings, line = io.IncrementalNewlineDecoder(None, translate=True), 1
    for text in chain(_decoded(location), [None]):
        # Files that were joined with `cat` have byte-order marks in the middle too.
        text = endings.decode(text or "", text is None).replace("\ufeff", "")
        line += text.partition("\0")[0].count("\n")
        if "\0" in text.rstrip("\x1a\0"):
            raise DatasetError(f"{location}, line {line}: text cannot hold a NUL byte. Remove it.")
        yield text.rstrip("\x1a\0")


def _decoded(location: str) -> Iterator[str]:
    pieces, done = _pieces(location), 0
    start = next(pieces, b"")
    for magic, cause in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise DatasetError(f"{location}: {cause}")
    if not (encoding := encoding_of(start)) and not (start[:5].isascii() and 0 not in start[:5]):
        raise DatasetError(
            f"{location}: not a list, a tar shard or a video of a known extension; it starts with "
            f"{start[:16]!r}. Check the path."
        )
    encoding = (encoding or "utf-8").replace("cp1252", "utf-8")
    try:
        for text in codecs.iterdecode(chain([start], pieces), encoding):
            done += len(text)
            yield text
    except UnicodeError:  # only the whole file tells Windows-1252 from damage
        yield decode_text(b"".join(_pieces(location)), redact(location))[done:]


def _pieces(location: str) -> Iterator[bytes]:
    """The first is short, so that a large file of another kind is never read."""
    locations.consulted(location)
    with closing(as_source(location)) as source:
        file: Any = SourceFile(source)
        file = gzip.GzipFile(fileobj=file) if source.read(0, 2) == b"\x1f\x8b" else file
        try:
            while piece := file.read(4 << 20 if file.tell() else 4 << 10):
                LIST_BYTES.check(file.tell(), location, "the list")
                yield piece
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            message = f"{location}: cannot be decompressed: {error}. Fetch it again."
            raise DatasetError(message) from None
