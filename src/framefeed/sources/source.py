"""The interface of every source of bytes."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Self, TypeAlias

Span: TypeAlias = tuple[int, int]  # of bytes: the first, and the one after the last


class Source(ABC):
    """Random access to bytes. It opens on first use, and is safe across threads and `fork`.

    `identity` tells whether two sources are the same video, and `version` whether that video has
    changed. A cache of anything read from a source is keyed by both.
    """

    name: str
    """What error messages call it."""

    location: str | None = None
    """The absolute path or the URL of the file that holds the bytes, be it an archive.

    It is None for bytes in memory, decrypted ones included. A URL may hold credentials.
    """

    is_remote = False
    """Whether `location` is a URL, so that a read may wait for a server."""

    compression: str | None = None
    """How the file at `location` is compressed: "gzip", "bzip2", "xz" or None."""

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

    def fetch_ahead(self, spans: Iterable[Span]) -> None:  # noqa: B027 - most have nothing to do
        """Say that these bytes will be read. Only a remote source that is fetching ahead acts."""

    @cached_property
    def identity(self) -> Hashable:
        """Equal for sources of the same video, copies included. It takes no I/O.

        A stored video's identity is a `str`, which means the same in every process and may hold
        credentials. Any other identity holds for this process alone, and may keep the video's
        bytes alive. Two paths to one file, such as through a link, count as two videos.
        """
        return object()

    @property
    def version(self) -> str | None:
        """Text that changes whenever the content does, or None where nothing can tell.

        It describes the file as this source found it on opening, and may also change when the
        content has not. Without a version, nothing read may be kept for a later source.
        """
        return self.fingerprint

    @property
    def fingerprint(self) -> str | None:
        """The part of `version` that stays when a file is moved or seen from another machine.

        Saved indexes and packs hold this text, so its form must never change.
        """
        return None

    def copy(self) -> Self:
        """A source of the same bytes that is opened and closed on its own."""
        twin = copy.copy(self)
        twin.identity = self.identity
        return twin

    def close(self) -> None:  # noqa: B027 - most sources hold nothing
        """Release what is held open."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def read_fully(read_part: Callable[[int, int], bytes], offset: int, length: int) -> bytes:
    """A range, from a `read_part(offset, length)` that may give less, and nothing at the end."""
    parts = []
    while length > 0 and (part := read_part(offset, length)):
        parts.append(part)
        offset += len(part)
        length -= len(part)
    return b"".join(parts)
