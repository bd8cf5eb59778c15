"""Lists the members of a tar archive from its headers alone.

`tarfile` does the same several times more slowly, and takes a damaged header for the end.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from framefeed.datasets.dataset import warn
from framefeed.errors import DatasetError
from framefeed.sources import Source
from framefeed.sources.compressed import CompressedSource, compression_of

BLOCK = 512
_END = bytes(BLOCK)
_REGULAR = b"0\x007"
_LINKS = b"12"
_WITHOUT_DATA = b"123456"  # links, devices, folders and pipes
_GNU_NAMES = {ord("L"): b"path", ord("K"): b"linkpath"}
_EXTENSIONS = b"LKxX"  # GNU's long names, and pax records, for the header that follows
_MAX_EXTENSION_BYTES = 1 << 20
_MAX_PADDING = 2 << 20  # tar fills its last record, of 10 kB unless told otherwise
_LOCAL_WINDOW = 4 << 10
_REMOTE_WINDOWS = 256 << 10, 16 << 20
_UNSUPPORTED = {"zstd": b"\x28\xb5\x2f\xfd", "lz4": b"\x04\x22\x4d\x18", "zip": b"PK\x03\x04"}


class Member(NamedTuple):
    path: str
    offset: int
    size: int
    target: str | None = None
    """The path that a link points at."""


class ReadAhead:
    """Forward reads through a window. Over a network it grows while little is skipped."""

    def __init__(self, source: Source, *, remote: bool) -> None:
        self.source = source
        self._least, self._most = _REMOTE_WINDOWS if remote else (_LOCAL_WINDOW, _LOCAL_WINDOW)
        self._length = self._least
        self._start = 0
        self._data = b""

    def read(self, offset: int, length: int) -> bytes:
        at = offset - self._start
        if at < 0 or at + length > len(self._data):
            dense = self._data and at - len(self._data) <= self.source.merge_gap
            self._length = min(2 * self._length, self._most) if dense else self._least
            self._data = self.source.read(offset, max(length, self._length))
            self._start, at = offset, 0
        return self._data[at : at + length]


def is_header(block: bytes) -> bool:
    """Whether 512 bytes are a tar header, by their checksum."""
    if len(block) < BLOCK:
        return False
    # The low half of Adler-32 is one more than the sum of the bytes, for up to 256 of them.
    total = (zlib.adler32(block[:148]) & 0xFFFF) + (zlib.adler32(block[156:334]) & 0xFFFF)
    total += (zlib.adler32(block[334:BLOCK]) & 0xFFFF) - 3 + 8 * ord(" ")
    try:
        return total == _number(block[148:156])
    except ValueError:
        return False


def is_archive(start: bytes) -> bool:
    """Whether a file's first 512 bytes are those of a tar, which may be compressed."""
    return is_header(start) or compression_of(start) is not None


def decompressed(source: Source, start: bytes) -> Source:
    """The content of a source that begins with `start`: itself, unless it is compressed."""
    if is_header(start):
        return source
    for codec, magic in _UNSUPPORTED.items():
        if start.startswith(magic):
            raise DatasetError(
                f"{source.name}: this is a {codec} file, which cannot be read in place. Unpack it."
            )
    compression = compression_of(start)
    return CompressedSource(source, compression, in_order=True) if compression else source


def members(archive: ReadAhead, must_end: Callable[[], bool] = lambda: False) -> Iterator[Member]:
    """The regular files and links, in order.

    Where the end marker is missing, `must_end` says whether its writer is known to leave one.
    """
    name, offset, path = archive.source.name, 0, ""
    overrides: dict[bytes, bytes] = {}
    while (header := archive.read(offset, BLOCK)) != _END:
        if len(header) < BLOCK and offset:
            _report_early_end(archive.source, offset, path, is_clean=not (overrides or must_end()))
            return
        try:
            if not is_header(header):
                raise ValueError
            kind, size = header[156], _number(header[124:136])
            if kind in _EXTENSIONS:
                if size > _MAX_EXTENSION_BYTES:
                    raise ValueError
                if len(data := archive.read(offset + BLOCK, size)) == size:
                    record = _GNU_NAMES.get(kind)
                    overrides |= {record: _text(data)} if record else _pax_records(data)
            else:
                path = _decoded(overrides.get(b"path") or _path(header))
                size = 0 if kind in _WITHOUT_DATA else _decimal(overrides.get(b"size"), size)
        except ValueError:
            raise _damaged(archive, offset, path) from None
        if kind == ord("S") or b"GNU.sparse.major" in overrides or b"GNU.sparse.size" in overrides:
            raise DatasetError(f"{name}: it holds sparse files. Write it again without --sparse.")
        if kind in _REGULAR and not path.endswith("/"):
            yield Member(path, offset + BLOCK, size)
        elif kind in _LINKS:
            target = _decoded(overrides.get(b"linkpath") or _text(header[157:257]))
            yield Member(path, offset + BLOCK, 0, target)
        if kind not in _EXTENSIONS:
            overrides = {}
        offset += BLOCK + -(-size // BLOCK) * BLOCK
    # A download that stopped can leave zeros in the middle of a file.
    if archive.read(offset + BLOCK, BLOCK).strip(b"\0"):
        raise _damaged(archive, offset, path)
    rest = archive.source.size - offset
    if rest > _MAX_PADDING or archive.read(offset, rest).strip(b"\0"):
        warn(
            f"{name}: {rest:,} bytes follow the end marker after the member {path!r}, and are not "
            "read. If the download is unfinished, fetch it again; join shards with tar -A, not cat."
        )


def _damaged(archive: ReadAhead, offset: int, path: str) -> DatasetError:
    name = archive.source.name
    if offset == 0:
        start = archive.read(0, 24)
        found = f"it starts with {start!r}" if start else "it is empty"
        return DatasetError(f"{name}: not a tar archive; {found}. Fetch it again, or leave it out.")
    return DatasetError(
        f"{name}: the tar header at byte {offset:,}, after the member {path!r}, is damaged. Fetch "
        "the shard again, or leave it out."
    )


def _report_early_end(source: Source, offset: int, path: str, *, is_clean: bool) -> None:
    if source.size < offset or not is_clean or source.read(offset, BLOCK).strip(b"\0"):
        raise DatasetError(
            f"{source.name}: the shard is truncated: it ends after {source.size:,} bytes, in or "
            f"just after the member {path!r}. Fetch it again, or leave it out."
        )
    warn(
        f"{source.name}: the shard has no end marker after the member {path!r}, so it may be "
        "truncated. Its samples up to there are read."
    )


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _decoded(path: bytes) -> str:
    return path.decode("utf-8", "surrogateescape")


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's form for sizes from 8 GiB
        return int.from_bytes(field[1:], "big")
    if (number := int(_text(field).strip() or b"0", 8)) < 0:
        raise ValueError
    return number


def _decimal(digits: bytes | None, default: int = 0) -> int:
    if digits is not None and not digits.isdigit():
        raise ValueError
    return default if digits is None else int(digits)


def _path(header: bytes) -> bytes:
    if header[345] and header[257:263] == b"ustar\0":
        return _text(header[345:500]) + b"/" + _text(header[:100])
    return _text(header[:100])


def _pax_records(data: bytes) -> dict[bytes, bytes]:
    """Each is `<its length> <key>=<value>` and a newline."""
    records, start = {}, 0
    while start < len(data) and data[start]:
        space = data.index(b" ", start)
        stop = start + _decimal(data[start:space])
        if stop <= space:
            raise ValueError
        key, _, records[key] = data[space + 1 : stop - 1].partition(b"=")
        start = stop
    return records
