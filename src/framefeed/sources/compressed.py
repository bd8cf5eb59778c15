"""Random access to a gzip, bzip2 or xz file, in bounded memory and with no temporary file.

The standard library reads such a file forwards and verifies it. For gzip, `indexed_gzip` can also
resume from points that it has passed, but it notices neither a cut nor a wrong checksum. So a
file is first read through with the former, and only then out of order with the latter.
"""

from __future__ import annotations

import importlib
import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, Self

from framefeed.errors import DatasetError, FramefeedError
from framefeed.sources.guarded_stream import SourceFile
from framefeed.sources.member import DerivedSource
from framefeed.sources.source import Source

_MAGIC = {"gzip": b"\x1f\x8b\x08", "bzip2": b"BZh", "xz": b"\xfd7zXZ\0"}
_MODULES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}  # Python can be built without two
_BLOCK_BYTES = 1 << 20
_MAX_BLOCKS = 64
_MAX_POINTS = 2048  # of 32 KiB each
_MAX_SPACING = 16  # in blocks; indexed_gzip works with a buffer of four times this
_MAX_XZ_BYTES = 128 << 20  # twice what `xz -9` needs


def compression_of(start: bytes) -> str | None:
    """Whether a file that begins with these bytes is "gzip", "bzip2", "xz" or none of them."""
    return next((name for name, magic in _MAGIC.items() if start.startswith(magic)), None)


class CompressedSource(DerivedSource):
    """What `parent` decompresses to.

    With `in_order`, it is read forwards by a verifying reader of its own, until `size` is asked.
    Otherwise, as in every copy, it shares a reader with this process's other sources of the file.
    """

    compression: str

    def __init__(self, parent: Source, compression: str, *, in_order: bool = False) -> None:
        super().__init__(parent, parent.name)
        self.compression = compression
        self.identity = self._identity_of_part(compression)
        self._own_reader = _Decompressor(compression) if in_order else None
        self._size: int | None = None
        self._token = os.urandom(16)  # stands in for a version where there is none

    @property
    def fingerprint(self) -> str | None:
        return self.parent.fingerprint

    @property
    def size(self) -> int:
        """Found by decompressing to the end, which also verifies the checksum."""
        if self._size is None:
            reader, self._own_reader = self._own_reader or _Decompressor(self.compression), None
            while reader.read(self.parent, reader.furthest, _BLOCK_BYTES):
                pass
            self._size = reader.furthest
            if self.compression == "gzip" and not self.is_remote and self._size > _BLOCK_BYTES:
                # Points that are found now are inherited by every forked worker.
                _cache.reader(self._key, self).read(self.parent, self._size - 1, 1)
        return self._size

    def read(self, offset: int, length: int) -> bytes:
        parts = []
        while length > 0:
            number, at = divmod(offset, _BLOCK_BYTES)
            if not (part := self._block(number)[at : at + length]):
                break
            parts.append(part)
            offset, length = offset + len(part), length - len(part)
        return b"".join(parts)

    @property
    def _key(self) -> Hashable:
        return (self.identity, self.version) if self.version else self._token

    def _block(self, number: int) -> bytes:
        key = self._key
        if (data := _cache.block(key, number)) is None:
            reader = self._own_reader or _cache.reader(key, self)
            # Each read resumes from a point, so where those are far apart it takes more.
            length = (reader.spacing // 2 or 1) * _BLOCK_BYTES
            data = reader.read(self.parent, number * _BLOCK_BYTES, length)
            _cache.keep(key, number, data)
        return data[:_BLOCK_BYTES]

    def copy(self) -> Self:
        twin = super().copy()
        twin._own_reader = None
        return twin


class _Decompressor:
    """An open compressed file. With a `spacing`, in blocks, it keeps points to resume from."""

    def __init__(self, compression: str, spacing: int = 0) -> None:
        self.spacing = spacing
        self.furthest = 0
        self.lock = threading.Lock()
        self._compression = compression
        self._opened: tuple[SourceFile, Any] | None = None

    @property
    def points(self) -> int:
        """Its memory, counted in points. Two readers without points fill the cache."""
        if not self.spacing:
            return _MAX_POINTS // 2
        return 2 + self.furthest // (self.spacing * _BLOCK_BYTES)

    def read(self, parent: Source, offset: int, length: int) -> bytes:
        with self.lock:
            opened, self._opened = self._opened, None  # a file that has failed is not used again
            try:
                stored, file = opened or self._open(parent)
                stored.source = parent  # the one that it was opened with may be closed by now
                data = _read_range(file, offset, length)
            except EOFError:
                raise DatasetError(
                    f"{parent.name}: the shard is truncated: its compressed data stops after "
                    f"{parent.size:,} bytes. Fetch it again, or leave it out."
                ) from None
            except Exception as error:  # each library has its own
                for cause in (error, error.__cause__):  # indexed_gzip wraps what `parent` raises
                    if isinstance(cause, FramefeedError | KeyboardInterrupt | SystemExit):
                        raise cause from None
                raise DatasetError(
                    f"{parent.name}: cannot be decompressed: {error}. Fetch it again, or leave it "
                    "out."
                ) from error
            self._opened = stored, file
            self.furthest = max(self.furthest, offset + len(data) if data else 0)
            return data

    def _open(self, parent: Source) -> tuple[SourceFile, Any]:
        stored = SourceFile(parent)
        if self.spacing:
            from indexed_gzip import IndexedGzipFile  # type: ignore[import-untyped]

            spacing = max(self.spacing * _BLOCK_BYTES, 1 << 16)  # it must exceed gzip's window
            buffers = {"readbuf_size": 1 << 18, "buffer_size": 1 << 12}
            return stored, IndexedGzipFile(fileobj=stored, spacing=spacing, **buffers)
        module = importlib.import_module(_MODULES[self._compression])
        if self._compression == "xz":  # `lzma.open` takes no limit, so the header is tried first
            module.LZMADecompressor(memlimit=_MAX_XZ_BYTES).decompress(parent.read(0, 2048), 1)
        return stored, module.open(stored)


def _read_range(file: Any, offset: int, length: int) -> bytes:
    parts = []
    try:
        file.seek(offset)
        while length and (part := file.read1(length)):
            parts.append(part)
            length -= len(part)
    except OSError as error:
        if not str(error).startswith("Not a gzipped file"):  # other bytes after its end
            raise
    return b"".join(parts)


class _DecompressionCache:
    """The blocks and the open files that this process has used last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks: OrderedDict[tuple[Hashable, int], bytes] = OrderedDict()
        self._readers: dict[Hashable, _Decompressor] = {}
        self._gzip_sizes: dict[Hashable, int] = {}

    def block(self, key: Hashable, number: int) -> bytes | None:
        with self._lock:
            if (key, number) in self._blocks:
                self._blocks.move_to_end((key, number))
            return self._blocks.get((key, number))

    def reader(self, key: Hashable, source: CompressedSource) -> _Decompressor:
        """The more gzip a process has met, the further apart the points of a new reader are."""
        size = source.parent.size
        with self._lock:
            if (reader := self._readers.pop(key, None)) is None:
                spacing = 0
                if source.compression == "gzip":
                    self._gzip_sizes[key] = size
                    blocks = sum(self._gzip_sizes.values()) // _BLOCK_BYTES
                    spacing = min(1 + 2 * blocks // _MAX_POINTS, _MAX_SPACING)
                reader = _Decompressor(source.compression, spacing)
            self._readers[key] = reader
            return reader

    def keep(self, key: Hashable, first: int, data: bytes) -> None:
        with self._lock:
            for number, at in enumerate(range(0, len(data), _BLOCK_BYTES), first):
                self._blocks[key, number] = data[at : at + _BLOCK_BYTES]
            while len(self._blocks) > _MAX_BLOCKS:
                self._blocks.popitem(last=False)
            points = sum(reader.points for reader in self._readers.values())
            while points > _MAX_POINTS and len(self._readers) > 1:
                points -= self._readers.pop(next(iter(self._readers))).points

    def after_fork(self) -> None:
        """The threads that were reading are gone, and have left their files in any state."""
        self._lock = threading.Lock()
        self._readers = {key: each for key, each in self._readers.items() if not each.lock.locked()}


_cache = _DecompressionCache()
os.register_at_fork(after_in_child=lambda: _cache.after_fork())
