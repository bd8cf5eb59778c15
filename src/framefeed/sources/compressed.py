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
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, Self, cast

from framefeed.errors import DatasetError, FramefeedError
from framefeed.sources.guarded_stream import SourceFile
from framefeed.sources.member import DerivedSource
from framefeed.sources.source import Source, read_fully

_MAGIC = {"gzip": b"\x1f\x8b\x08", "bzip2": b"BZh", "xz": b"\xfd7zXZ\0"}
_MODULES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}  # Python can be built without two
_BLOCK_BYTES = 1 << 20
_MAX_BLOCKS = 64
_POINTS_PER_FILE = 32  # of 32 KiB each
_MAX_RUN = 16  # in blocks; indexed_gzip works with a buffer of four times its spacing
_MAX_XZ_BYTES = 128 << 20  # twice what `xz -9` needs

# A decoder steps back within a member, and the libraries would decompress anew for each step.
_blocks: OrderedDict[tuple[Hashable, int], bytes] = OrderedDict()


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
        self._size: int | None = None
        self._token = os.urandom(16)  # stands in for a version where there is none
        self._own_reader = _Decompressor(self._token, compression) if in_order else None

    @property
    def fingerprint(self) -> str | None:
        return self.parent.fingerprint

    @property
    def size(self) -> int:
        """Found by decompressing to the end, which also verifies the checksum."""
        if self._size is None:
            reader = self._own_reader or _Decompressor(self._token, self.compression)
            while reader.read(self.parent, reader.furthest, _BLOCK_BYTES):
                pass
            self._size, self._own_reader = reader.furthest, None
            if self.compression == "gzip" and not self.is_remote and self._size > _BLOCK_BYTES:
                # Points that are found now are inherited by every forked worker.
                self._reader()[0].read(self.parent, self._size - 1, 1)
        return self._size

    def read(self, offset: int, length: int) -> bytes:
        return read_fully(self._read_part, offset, length)

    @property
    def _key(self) -> Hashable:
        return (self.identity, self.version) if self.version else self._token

    def _read_part(self, offset: int, length: int) -> bytes:
        key, (number, at) = self._key, divmod(offset, _BLOCK_BYTES)
        if (data := _blocks.get((key, number))) is None:
            reader, run = self._reader()
            first, at = number - number % run, offset % (run * _BLOCK_BYTES)
            data = reader.read(self.parent, first * _BLOCK_BYTES, run * _BLOCK_BYTES)
            for number, start in enumerate(range(0, len(data), _BLOCK_BYTES), first):
                _blocks[key, number] = data[start : start + _BLOCK_BYTES]
                if len(_blocks) > _MAX_BLOCKS:
                    _blocks.popitem(last=False)
        return data[at : at + length]

    def _reader(self) -> tuple[_Decompressor, int]:
        """The open file, and how many blocks to read at once: more where seeking costs more."""
        if self._own_reader:
            return self._own_reader, 1
        if self.compression != "gzip":
            return _open_without_points(self._key, self.compression), _MAX_RUN
        spacing = min(1 + self.parent.size // (_POINTS_PER_FILE * _BLOCK_BYTES), _MAX_RUN)
        return _open_with_points(self._key, "gzip", spacing), spacing // 2 or 1

    def copy(self) -> Self:
        twin = super().copy()
        twin._own_reader = None
        return twin


@dataclass
class _Decompressor:
    """An open compressed file. With a `spacing`, in blocks, it keeps points to resume from."""

    key: Hashable
    compression: str
    spacing: int = 0
    furthest: int = 0
    _opened: tuple[SourceFile, Any] | None = None
    # By process, since a lock may be held by a thread that fork has left behind.
    _locks: dict[int, threading.Lock] = field(default_factory=dict)

    def read(self, parent: Source, offset: int, length: int) -> bytes:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            opened, self._opened = self._opened, None  # a file that has failed is not used again
            try:
                stored, file = opened or self._open(parent)
                stored.source = parent  # the one that it was opened with may be closed by now
                data = read_fully(partial(_read_some, file), offset, length)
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
        module = importlib.import_module(_MODULES[self.compression])
        if self.compression == "xz":  # `lzma.open` takes no limit, so the header is tried first
            module.LZMADecompressor(memlimit=_MAX_XZ_BYTES).decompress(parent.read(0, 2048), 1)
        return stored, module.open(stored)


def _read_some(file: Any, offset: int, length: int) -> bytes:
    try:
        file.seek(offset)
        return cast(bytes, file.read1(length))
    except OSError as error:
        if str(error).startswith("Not a gzipped file"):  # other bytes after its end
            return b""
        raise


# The files that this process has read last. An open xz file may hold far more than gzip's points.
_open_with_points = lru_cache(maxsize=128)(_Decompressor)
_open_without_points = lru_cache(maxsize=2)(_Decompressor)
