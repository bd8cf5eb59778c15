"""A list file's text, a piece at a time, in whichever encoding it was saved."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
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


def read_text(location: str) -> Iterator[str]:
    """Pieces of the text, with `\\n` for every line ending."""
    endings, line = io.IncrementalNewlineDecoder(None, translate=True), 1
    for piece in _decoded(location):
        # Files that were joined with `cat` have byte-order marks in the middle too.
        text = endings.decode(piece).replace("\ufeff", "").rstrip("\x1a\0")
        line += text.partition("\0")[0].count("\n")
        if "\0" in text:
            raise DatasetError(f"{location}, line {line}: text cannot hold a NUL byte. Remove it.")
        yield text


def lines_of(pieces: Iterable[str]) -> Iterator[str]:
    rest = ""
    for piece in chain(pieces, ["\n"]):
        whole, ending, rest = (rest + piece).rpartition("\n")
        yield from re.findall(".*\n", whole + ending)


def _decoded(location: str) -> Iterator[str]:
    pieces, done = _read_bytes(location), 0
    start = next(pieces, b"")
    try:
        for text in codecs.iterdecode(chain([start], pieces), _encoding(start, location)):
            done += len(text)
            yield text
    except UnicodeError:  # only the whole file tells Windows-1252 from damage
        yield decode_text(b"".join(_read_bytes(location)), redact(location))[done:]


def _encoding(start: bytes, location: str) -> str:
    """The Unicode encoding of a file that starts so. Files of other kinds are refused."""
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        cause = "this is a workbook or zip file. Save a workbook as CSV."
        raise DatasetError(f"{location}: {cause} {conversion_advice('zip')}")
    if start.startswith((b"<?xml", b"<annotations")):
        raise DatasetError(f"{location}: {conversion_advice('CVAT XML')}")
    is_ascii = start[:5].isascii() and 0 not in start[:5]
    encoding = None if is_ascii and 0 not in start else encoding_of(start)  # which takes a while
    if encoding is None and not is_ascii:
        raise DatasetError(
            f"{location}: not a list, a tar shard or a video of a known extension; it starts with "
            f"{start[:16]!r}. Check the path."
        )
    return "utf-8" if encoding in (None, "cp1252") else str(encoding)


def _read_bytes(location: str) -> Iterator[bytes]:
    """The first piece is short, so that a large file of another kind is never read."""
    locations.consulted(location)
    with closing(as_source(location)) as source:
        file: Any = SourceFile(source)
        if source.read(0, 2) == b"\x1f\x8b":
            file = gzip.GzipFile(fileobj=file)
        try:
            while piece := file.read(4 << 20 if file.tell() else 4 << 10):
                LIST_BYTES.check(file.tell(), location, "the list")
                yield piece
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            message = f"{location}: cannot be decompressed: {error}. Fetch it again."
            raise DatasetError(message) from None
