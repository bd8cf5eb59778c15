"""A byte range of another source, such as a member of a tar archive."""

from __future__ import annotations

import copy
from typing import Self

from framefeed.errors import SourceError
from framefeed.sources.source import Source


class MemberSource(Source):
    """`size` bytes of `parent`, from `offset`. Closing it closes the parent.

    Args:
        located_in: The parent's fingerprint when the offset was found. With it, a parent that has
            changed since is refused instead of being read at a stale offset.
    """

    def __init__(
        self, parent: Source, offset: int, size: int, name: str, *, located_in: str | None = None
    ) -> None:
        self.parent = parent
        self.offset = offset
        self.name = name
        self.merge_gap = parent.merge_gap
        self._size = size
        self._located_in = located_in

    @property
    def size(self) -> int:
        return self._size

    @property
    def fingerprint(self) -> str | None:
        whole = self.parent.fingerprint
        return None if whole is None else f"{whole}@{self.offset}+{self._size}"

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, self._size - offset)
        if length <= 0:
            return b""
        data = self.parent.read(self.offset + offset, length)
        if len(data) < length or (self._located_in and self._located_in != self.parent.fingerprint):
            raise SourceError(
                f"{self.name}: {self.parent.name} has changed since its members were listed. "
                "Open the dataset again."
            )
        return data

    def moved(self, offset: int, size: int) -> Self:
        """Another range of the same parent, which is opened and closed on its own."""
        twin = self.copy()
        twin.offset, twin._size = offset, size
        return twin

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.parent = self.parent.copy()
        return twin

    def close(self) -> None:
        self.parent.close()
