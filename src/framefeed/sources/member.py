"""A byte range of another source, such as a member of a tar archive."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Self

from framefeed.errors import SourceError
from framefeed.sources.source import Source, Span


class DerivedSource(Source):
    """Bytes that are read out of `parent`, and change with it. Closing it closes the parent."""

    def __init__(self, parent: Source, name: str) -> None:
        self.parent = parent
        self.name = name
        self.location = parent.location
        self.is_remote = parent.is_remote
        self.compression = parent.compression

    def _identity_of_part(self, part: str) -> Hashable:
        whole = self.parent.identity
        return f"{whole}\0{part}" if isinstance(whole, str) else (whole, part)

    @property
    def version(self) -> str | None:
        return self.parent.version

    def copy(self) -> Self:
        twin = super().copy()
        twin.parent = self.parent.copy()
        return twin

    def close(self) -> None:
        self.parent.close()


class MemberSource(DerivedSource):
    """`size` bytes of `parent`, from `offset`.

    Args:
        parent_fingerprint: The parent's fingerprint when the offset was found. With it, a parent
            that has changed since is refused instead of being read at a stale offset.
    """

    def __init__(
        self,
        parent: Source,
        offset: int,
        size: int,
        name: str,
        parent_fingerprint: str | None = None,
    ) -> None:
        super().__init__(parent, name)
        self.offset = offset
        self.parent_fingerprint = parent_fingerprint
        self.merge_gap = parent.merge_gap
        self._size = size

    @cached_property
    def identity(self) -> Hashable:
        return self._identity_of_part(f"{self.offset}+{self._size}")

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
        expected = self.parent_fingerprint
        if len(data) < length or (expected and expected != self.parent.fingerprint):
            raise SourceError(
                f"{self.name}: {self.parent.name} has changed since its members were listed. "
                "Open the dataset again."
            )
        return data

    def fetch_ahead(self, spans: Iterable[Span]) -> None:
        at = self.offset
        self.parent.fetch_ahead((at + start, at + min(stop, self._size)) for start, stop in spans)

    def moved(self, offset: int, size: int) -> MemberSource:
        """Another range of the same parent, which is opened and closed on its own."""
        return MemberSource(self.parent.copy(), offset, size, self.name, self.parent_fingerprint)
