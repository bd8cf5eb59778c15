"""A source as the file object that FFmpeg reads."""

from __future__ import annotations

import os
from functools import partial

from framefeed.sources import _guard
from framefeed.sources.source import Source


class SourceFile:
    """A source as a seekable file object."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._offset = 0

    def read(self, length: int) -> bytes:
        data = self.source.read(self._offset, length)
        self._offset += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self.source.size if whence == os.SEEK_END else self._offset
        if offset < 0:
            return -1
        self._offset = offset
        return offset

    def tell(self) -> int:
        return self._offset

    def seekable(self) -> bool:
        return True


class GuardedStream:
    """A file object that never raises: after a failure it ends, and `check` raises the cause.

    It has no name, so FFmpeg can judge it by its content alone.
    """

    def __init__(self, source: Source) -> None:
        file = SourceFile(source)
        self._failures: list[BaseException] = []
        self.read = partial(_guard.call, self._failures, b"", file.read)
        self.seek = partial(_guard.call, self._failures, -1, file.seek)
        self.tell = partial(self.seek, 0, os.SEEK_CUR)

    def check(self) -> None:
        """Raise what went wrong in a read, Ctrl-C included."""
        if self._failures:
            raise self._failures[0]
