"""Random access to a gzip, bzip2 or xz file, in bounded memory and with no temporary file.

Such a file can only be read forwards. Each process therefore keeps the blocks it decompressed
last, its last few positions, and copies of gzip's state (the others' cannot be copied).
"""

from __future__ import annotations

import importlib
import os
import threading
import zlib
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from framefeed.errors import DatasetError
from framefeed.sources.member import DerivedSource
from framefeed.sources.source import Source

_MAGIC = {"gzip": b"\x1f\x8b\x08", "bzip2": b"BZh", "xz": b"\xfd7zXZ\0"}
_BLOCK_BYTES = 1 << 20
_FEED_BYTES = 16 << 10  # a copy of gzip's state holds on to this much input
_MAX_BLOCKS = 64
_MAX_CURSORS = 2
_MAX_CHECKPOINTS = 1024  # of about 55 kB each
_MAX_XZ_BYTES = 128 << 20  # twice what `xz -9` needs


def compression_of(start: bytes) -> str | None:
    """The `codec` of a file that begins with these bytes, or None if it has none of the three."""
    return next((codec for codec, magic in _MAGIC.items() if start.startswith(magic)), None)


class CompressedSource(DerivedSource):
    """What `parent` decompresses to. `codec` is "gzip", "bzip2" or "xz"."""

    def __init__(self, parent: Source, codec: str) -> None:
        super().__init__(parent, parent.name)
        self.compression = self.codec = codec
        self.identity = self._identity_of_part(codec)
        self._size: int | None = None
        self._token = os.urandom(16)  # stands in for a fingerprint where there is none

    @property
    def fingerprint(self) -> str | None:
        return self.parent.fingerprint

    @property
    def size(self) -> int:
        """Found by decompressing to the end, which also verifies the checksum."""
        if self._size is None:
            number = _memory.position(self._identity)
            while len(block := _memory.block(self, number)) == _BLOCK_BYTES:
                number += 1
            self._size = number * _BLOCK_BYTES + len(block)
        return self._size

    def read(self, offset: int, length: int) -> bytes:
        parts = []
        while length > 0:
            number, at = divmod(offset, _BLOCK_BYTES)
            if not (part := _memory.block(self, number)[at : at + length]):
                break
            parts.append(part)
            offset, length = offset + len(part), length - len(part)
        return b"".join(parts)

    @property
    def _identity(self) -> Hashable:
        return self.location, self.version or self._token


@dataclass
class _Cursor:
    """A position in a compressed file, at the start of a block."""

    number: int = 0  # of the block
    offset: int = 0  # of the first byte that the decompressor has not taken
    decompressor: Any = None  # None between two streams, as parallel compressors write several
    ahead: memoryview | bytes = b""  # the bytes from `offset` that are already fetched
    ended: bool = False

    def checkpoint(self) -> _Cursor:
        return replace(self, decompressor=self.decompressor and self.decompressor.copy(), ahead=b"")

    def next_block(self, source: CompressedSource) -> bytes:
        parts, missing = [], _BLOCK_BYTES
        while missing and not self.ended:
            if len(self.ahead) < _FEED_BYTES and self.offset + len(self.ahead) < source.parent.size:
                length = max(_BLOCK_BYTES, source.parent.merge_gap)
                self.ahead = memoryview(source.parent.read(self.offset, length))
            if self.decompressor is None:
                magic = _MAGIC[source.codec]
                self.ended = self.ahead[: len(magic)] != magic
                self.decompressor = _decompressor(source.codec)
            else:
                parts.append(self._decompress(source.name, missing))
                missing -= len(parts[-1])
        self.number += not missing
        return b"".join(parts)

    def _decompress(self, name: str, most: int) -> bytes:
        state = self.decompressor
        wants_input = getattr(state, "needs_input", True)
        given = self.ahead[: _FEED_BYTES * wants_input]
        try:
            data: bytes = state.decompress(given, most)
        except Exception as error:  # each library has its own
            raise DatasetError(
                f"{name}: cannot be decompressed near byte {self.offset:,}: {error}. Fetch it "
                "again, or leave it out."
            ) from error
        if state.eof:
            # What is left over may have been given in an earlier call.
            self.offset += len(given) - len(state.unused_data)
            used = len(given) - len(state.unused_data)
            self.ahead, self.decompressor = self.ahead[used:] if used >= 0 else b"", None
        elif wants_input and not given and not data:
            raise DatasetError(
                f"{name}: the shard is truncated: its compressed data stops after "
                f"{self.offset:,} bytes. Fetch it again, or leave it out."
            )
        else:
            used = len(given) - len(getattr(state, "unconsumed_tail", b""))
            self.offset, self.ahead = self.offset + used, self.ahead[used:]
        return data


def _decompressor(codec: str) -> Any:
    if codec == "gzip":
        return zlib.decompressobj(zlib.MAX_WBITS | 16)
    # Python can be built without these two.
    if codec == "bzip2":
        return importlib.import_module("bz2").BZ2Decompressor()
    return importlib.import_module("lzma").LZMADecompressor(memlimit=_MAX_XZ_BYTES)


class _Memory:
    """What this process remembers of all compressed files."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks: OrderedDict[tuple[Hashable, int], bytes] = OrderedDict()
        self._cursors: OrderedDict[Hashable, _Cursor] = OrderedDict()
        self._checkpoints: dict[tuple[Hashable, int], _Cursor] = {}
        self._spacing = 1  # in blocks; doubled whenever there are too many checkpoints

    def position(self, identity: Hashable) -> int:
        """A block that is known not to lie past the end."""
        return self._cursors.get(identity, _Cursor()).number

    def block(self, source: CompressedSource, number: int) -> bytes:
        identity = source._identity
        with self._lock:
            if (identity, number) in self._blocks:
                self._blocks.move_to_end((identity, number))
                return self._blocks[identity, number]
            cursor = self._take_cursor(identity, number)
        reached, data = -1, b""
        while reached < number and not cursor.ended:
            reached, data = cursor.number, cursor.next_block(source)
            with self._lock:
                _remember(self._blocks, (identity, reached), data, _MAX_BLOCKS)
                if source.codec == "gzip" and not cursor.ended:
                    self._mark(identity, cursor)
        with self._lock:
            _remember(self._cursors, identity, cursor, _MAX_CURSORS)
        return data if reached == number else b""

    def _take_cursor(self, identity: Hashable, number: int) -> _Cursor:
        """The nearest known position at or before a block, for this thread alone."""
        last = self._cursors.pop(identity, _Cursor())
        if last.number + last.ended > number:
            last = _Cursor()
        for before in range(number - number % self._spacing, last.number, -self._spacing):
            if saved := self._checkpoints.get((identity, before)):
                return saved.checkpoint()
        return last

    def _mark(self, identity: Hashable, cursor: _Cursor) -> None:
        if cursor.number % self._spacing == 0:
            self._checkpoints[identity, cursor.number] = cursor.checkpoint()
        if len(self._checkpoints) > _MAX_CHECKPOINTS:
            self._spacing *= 2
            kept = self._checkpoints.items()
            self._checkpoints = {key: each for key, each in kept if key[1] % self._spacing == 0}


def _remember(recent: OrderedDict[Any, Any], key: Hashable, value: object, most: int) -> None:
    recent[key] = value
    recent.move_to_end(key)
    while len(recent) > most:
        recent.popitem(last=False)


_memory = _Memory()
os.register_at_fork(
    before=lambda: _memory._lock.acquire(),
    after_in_parent=lambda: _memory._lock.release(),
    after_in_child=lambda: _memory._lock.release(),
)
