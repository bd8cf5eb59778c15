"""A remote file as a source."""

from __future__ import annotations

import hashlib
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Iterable
from functools import partial
from typing import IO, Any

from framefeed.errors import SourceError
from framefeed.sources.remote import fetched
from framefeed.sources.remote.answers import RemoteVersion
from framefeed.sources.remote.fetched import Block, CannotFetchAheadError
from framefeed.sources.remote.policy import with_retries
from framefeed.sources.remote.transports import download, fetch, lasting_version
from framefeed.sources.remote.urls import is_hub, redact
from framefeed.sources.source import Source, Span, read_fully

_LEAST_REQUEST = 4 << 10
_LARGEST_REQUEST = 16 << 20
_LARGEST_SKIP = 16 << 10  # in reads that still count as going forward
_READ_AHEAD = (0, 0, 32 << 10, 128 << 10, 512 << 10, 2 << 20, 8 << 20)  # by requests in a row
_BLOCKS_KEPT = 3
_DOWNLOADS_KEPT = 8


class _Download:
    """A whole file from a server that ignores ranges, in a temporary file that has no name."""

    def __init__(self, url: str) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._file.close)
        self.version = with_retries(url, partial(download, url, self._file))

    def read(self, start: int, stop: int) -> bytes:
        return os.pread(self._file.fileno(), stop - start, start)


_downloads: dict[tuple[str, RemoteVersion], _Download] = {}  # so that a shard's members share one


class RemoteSource(Source):
    """A file behind a URL. Every byte is of the version first seen, or reading raises.

    Scattered reads fetch what they ask for. Reads that go forward fetch more and more ahead.
    """

    is_remote = True
    merge_gap = 128 << 10
    requests_made = 0
    """By all sources of this process. It may miss some that threads make at the same moment."""

    def __init__(self, url: str) -> None:
        self.identity = self.location = self.url = url
        self.name = redact(url)
        self._pid, self._lock = os.getpid(), threading.Lock()
        self._version: RemoteVersion | None = None
        self._blocks: tuple[tuple[int, bytes], ...] = ()  # replaced whole, so threads need no lock
        self._download: _Download | None = None
        self._ignores_ranges = False
        self._end, self._in_a_row = -_LARGEST_REQUEST, 0

    @property
    def size(self) -> int:
        return self._described().size or 0

    @property
    def fingerprint(self) -> str | None:
        size, tag = self._described()
        if tag is None:
            return None
        # URLs that differ only in what `name` hides may be different files.
        hidden = "" if self.name == self.url else hashlib.sha256(self.url.encode()).hexdigest()[:16]
        return f"{size}:{tag}{hidden}"

    def read(self, offset: int, length: int) -> bytes:
        return read_fully(self._read_part, offset, length)

    def _read_part(self, start: int, length: int) -> bytes:
        if (version := self._known()) is not None:
            if start >= self.size:
                return b""
            if (held := fetched.current.get()) and (
                data := held.read(self.url, version, start, length)
            ):
                return data
        for at, block in self._blocks:
            if at <= start < at + len(block):
                return block[start - at : start - at + length]
        return self._fetched(start, start + min(length, _LARGEST_REQUEST))

    def fetch_ahead(self, spans: Iterable[Span]) -> None:
        held = fetched.current.get()
        if held is None or held.pool is None:
            return
        wanted = fetched.merged(sorted(spans), 0)
        wanted = fetched.missing(wanted, (each for each in held.blocks if each.url == self.url))
        shared, own = held.pool.claim(self.url, wanted, min(held.gap, self.merge_gap))
        try:
            for block in own:
                self._fill(block)
        finally:
            for block in own:
                block.done.set()
        for block in shared:
            block.done.wait()
        held.blocks += own
        held.blocks += (each for each in shared if each.version and each.version.tag)

    def _known(self) -> RemoteVersion | None:
        """The version, if that takes no request."""
        if self._version is None and (held := fetched.current.get()):
            self._version = held.version(self.url)
        return self._version

    def _described(self) -> RemoteVersion:
        if self._known() is None and is_hub(self.url):
            self._version = with_retries(self.url, partial(lasting_version, self.url))
        if self._version is None:
            self._request(0, _LEAST_REQUEST)
        assert self._version is not None
        return self._version

    def _fetched(self, start: int, stop: int) -> bytes:
        if not self._ignores_ranges:
            self._in_a_row = self._in_a_row + 1 if 0 <= start - self._end <= _LARGEST_SKIP else 0
            ahead = _READ_AHEAD[min(self._in_a_row, len(_READ_AHEAD) - 1)]
            if ahead and (held := fetched.current.get()) and held.pool:
                ahead = min(ahead, held.pool.most_ahead())
            data = self._request(start, max(stop + ahead, start + _LEAST_REQUEST))
            if data is not None:
                return data[: stop - start]
        return self._downloaded(self._described()).read(start, stop)

    def _request(self, start: int, stop: int) -> bytes | None:
        block = Block(self.url, start, stop)
        if not self._fill(block):
            return None
        self._blocks = ((start, block.data), *self._blocks[: _BLOCKS_KEPT - 1])
        self._end = block.stop
        if held := fetched.current.get():
            held.keep(block)
        return block.data

    def _fill(self, block: Block) -> bool:
        """Make the request for a block. Return False if the server offers only the whole file."""
        known, held, asked = self._known(), fetched.current.get(), time.monotonic()
        RemoteSource.requests_made += 1
        request = partial(fetch, self.url, block.start, block.stop, known)
        version, data = with_retries(self.url, request)
        if held and held.pool:
            if data is None:
                raise CannotFetchAheadError
            held.versions.setdefault(self.url, version)
            if version != known:  # else the request may have passed by a redirect
                held.pool.learn(self.url, version, asked)
        if version.size is None:
            version = self._downloaded(version).version
        self._expect(version)
        if data is None:
            self._ignores_ranges = True
            return False
        if not data and block.start < self.size:
            raise self._changed()
        block.version, block.data, block.stop = version, data, block.start + len(data)
        block.done.set()
        return True

    def _downloaded(self, announced: RemoteVersion) -> _Download:
        if self._pid != os.getpid():  # the lock may be held by a thread that fork left behind
            self._pid, self._lock = os.getpid(), threading.Lock()
        with self._lock:
            if self._download is None:
                key = self.url, announced
                whole = _downloads.pop(key, None) or _Download(self.url)
                if announced.tag is not None and announced.tag == whole.version.tag:
                    _downloads[key] = whole
                    for old in list(_downloads)[:-_DOWNLOADS_KEPT]:
                        _downloads.pop(old, None)
                self._expect(whole.version)
                self._download = whole
            return self._download

    def _expect(self, version: RemoteVersion) -> None:
        if self._version is None:
            self._version = version
        elif version != self._version:
            raise self._changed()

    def _changed(self) -> SourceError:
        return SourceError(f"{self.name}: the file has changed since it was opened. Open it again.")

    def close(self) -> None:
        self._blocks, self._download = (), None

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteSource, (self.url,)
