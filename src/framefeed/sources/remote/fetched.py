"""Bytes that are fetched before they are read.

A thread fills a `FetchedBytes` by using sources while it is current. Whoever makes it current
later gets the same answers from any source of those URLs, without a request. Every block keeps
the version that it came with, and serves only a source of that version.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakSet

from framefeed.sources.remote.answers import RemoteVersion
from framefeed.sources.remote.recent import Recent
from framefeed.sources.source import Span

_FRESH_SECONDS = 2.0  # for so long, what one sample has learnt of a file also serves others
_LARGEST_BLOCK = 8 << 20
_COPIES_IN_A_SCAN = 8  # the blocks that a source keeps, and those on their way to it


class CannotFetchAheadError(Exception):
    """The storage can be read only as a whole or in order."""


@dataclass(eq=False)
class Block:
    """A range of a file. Once `done` is set, it has as much of the data as it will get."""

    url: str
    start: int
    stop: int
    asked: float = field(default_factory=time.monotonic)
    version: RemoteVersion | None = None
    data: bytes = b""
    done: threading.Event = field(default_factory=threading.Event)


class BlockPool:
    """What the threads of one reader share: `max_bytes` of memory, and what is freshly known.

    A block lasts as long as a `FetchedBytes` holds it.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._lock = threading.Lock()
        self._blocks: WeakSet[Block] = WeakSet()
        self._versions = Recent[tuple[RemoteVersion, float]](4096)
        self._distrusted = 0.0
        self._scanners: WeakSet[threading.Thread] = WeakSet()

    def distrust(self) -> None:
        """Share nothing that has been asked for so far."""
        self._distrusted = time.monotonic()

    def _fresh_since(self) -> float:
        return max(self._distrusted, time.monotonic() - _FRESH_SECONDS)

    def version(self, url: str) -> RemoteVersion | None:
        version, asked = self._versions.get(url) or (None, 0.0)
        return version if asked > self._fresh_since() else None

    def learn(self, url: str, version: RemoteVersion, asked: float) -> None:
        if version.tag is not None:
            self._versions.put(url, (version, asked))

    def is_full(self) -> bool:
        """Whether so little room is left that no more samples should be begun."""
        with self._lock:
            return _size(self._blocks) > self.max_bytes // 2

    def most_ahead(self) -> int:
        """How far this thread may read ahead, as one of the threads that go through a file."""
        with self._lock:
            self._scanners.add(threading.current_thread())
            return self.max_bytes // (_COPIES_IN_A_SCAN * len(self._scanners))

    def add(self, block: Block) -> bool:
        """Count a block, unless there is no room for it."""
        with self._lock:
            if fits := _size([block, *self._blocks]) <= self.max_bytes:
                self._blocks.add(block)
            return fits

    def claim(self, url: str, spans: list[Span], gap: int) -> tuple[list[Block], list[Block]]:
        """Blocks that cover sorted spans: those of others, and new ones for the caller to fetch."""
        with self._lock:
            blocks, since = list(self._blocks), self._fresh_since()
            first, last = (spans[0][0], spans[-1][1]) if spans else (0, 0)
            near = [each for each in blocks if first < each.stop and each.start < last]
            shared = []
            for block in (each for each in near if each.url == url and each.asked > since):
                if (rest := _outside(spans, block)) != spans:
                    shared.append(block)
                    spans = rest
            own, room = [], self.max_bytes - _size(blocks)
            for start, stop in merged(spans, gap):
                if (room := room - (stop - start)) >= 0:
                    own.append(Block(url, start, stop))
            self._blocks.update(own)
            return shared, own


class FetchedBytes:
    """The blocks and versions that some samples need. Only with a `pool` does it take in more.

    `gap` is how far apart two spans may be for one request to fetch both, at most.
    """

    def __init__(self, pool: BlockPool | None = None, gap: int = 0) -> None:
        self.pool, self.gap = pool, gap
        self.blocks: list[Block] = []
        self.versions: dict[str, RemoteVersion] = {}

    @classmethod
    def joined(cls, parts: Iterable[FetchedBytes]) -> FetchedBytes:
        whole = cls()
        for part in parts:
            whole.blocks += part.blocks
            whole.versions |= part.versions
        return whole

    @property
    def nbytes(self) -> int:
        return _size(self.blocks)

    def version(self, url: str) -> RemoteVersion | None:
        if url not in self.versions and self.pool and (fresh := self.pool.version(url)):
            self.versions[url] = fresh
        return self.versions.get(url)

    def read(self, url: str, version: RemoteVersion, start: int, length: int) -> bytes:
        """The start of a range or all of it; empty if no block has its first byte."""
        for block in self.blocks:
            at = start - block.start
            if 0 <= at < len(block.data) and block.url == url and block.version == version:
                return block.data[at : at + length]
        return b""

    def keep(self, block: Block) -> None:
        if self.pool is not None and self.pool.add(block):
            self.blocks.append(block)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)


current: ContextVar[FetchedBytes | None] = ContextVar("fetched", default=None)


def merged(spans: Iterable[Span], gap: int) -> list[Span]:
    """The requests for sorted spans."""
    joined: list[Span] = []
    for start, stop in spans:
        if joined and start <= joined[-1][1] + gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], stop)
        else:
            joined.append((start, stop))
    return [
        (at, min(at + _LARGEST_BLOCK, stop))
        for start, stop in joined
        for at in range(start, stop, _LARGEST_BLOCK)
    ]


def missing(spans: list[Span], blocks: Iterable[Block]) -> list[Span]:
    """The parts of some spans that none of the blocks covers."""
    for block in blocks:
        spans = _outside(spans, block)
    return spans


def _outside(spans: list[Span], block: Block) -> list[Span]:
    parts = (
        part
        for start, stop in spans
        for part in ((start, min(stop, block.start)), (max(start, block.stop), stop))
    )
    return [(start, stop) for start, stop in parts if start < stop]


def _size(blocks: Iterable[Block]) -> int:
    return sum(block.stop - block.start for block in blocks)
