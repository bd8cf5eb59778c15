"""The interface of every source of bytes."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import Self


class Source(ABC):
    """Random access to bytes. It opens on first use, and is safe across threads and `fork`."""

    name: str
    """What error messages call it."""

    merge_gap: int = 32 << 10
    """Ranges at most this many bytes apart are cheaper to read as one."""

    encrypted = False
    """Whether the bytes are stored encrypted, and so must not be written anywhere unasked."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The length in bytes."""

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes:
        """The bytes of a range; fewer only where the source ends."""

    @property
    def fingerprint(self) -> str | None:
        """Text that changes when the content does, or None where nothing can tell."""
        return None

    @property
    def revision(self) -> str | None:
        """A stricter fingerprint for caches, which may also change when the content has not."""
        return self.fingerprint

    def copy(self) -> Self:
        """A source of the same bytes that is opened and closed on its own."""
        return copy.copy(self)

    def close(self) -> None:  # noqa: B027 - most sources hold nothing
        """Release what is held open."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
