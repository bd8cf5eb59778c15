"""The indexes of recently read videos."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

from framefeed.video.index.tables import VideoIndex


class IndexCache:
    """Holds at most `max_bytes`, and forgets the least recently used first."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._entries: OrderedDict[Hashable, tuple[VideoIndex, int]] = OrderedDict()

    def get(self, key: Hashable) -> VideoIndex | None:
        entry = self._entries.get(key)
        return None if entry is None else entry[0]

    def put(self, key: Hashable, index: VideoIndex) -> None:
        known, known_size = self._entries.pop(key, (None, 0))
        size = known_size if known is index else index.nbytes
        self._bytes -= known_size
        if size <= self._max_bytes:
            self._entries[key] = index, size
            self._bytes += size
        while self._bytes > self._max_bytes:
            self._bytes -= self._entries.popitem(last=False)[1][1]

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexCache, (self._max_bytes,)
