"""Remembers which remote bytes have passed their checksum, so that they are fetched for it once.

The memory is a sparse file in the cache folder, which all of a user's processes share. It is a
table of 64-bit digests, each in the slot that its value names. A digest that is overwritten or
damaged only means that its check is made again.
"""

from __future__ import annotations

import os
from contextlib import suppress

from framefeed.datasets.saved.checksums import digest
from framefeed.datasets.saved.index_paths import cache_folder, make_cache_folder
from framefeed.sources import Source
from framefeed.sources.remote.hub import unpinned

_NAME = "verified-1.bin"
_SLOTS, _SLOT_BYTES = 1 << 23, 8


def is_verified(source: Source, fingerprint: str | None, claim: object) -> bool:
    """Whether a claim has been found true of this source, while it had this fingerprint."""
    if not source.is_remote or fingerprint is None:
        return False
    mark, offset = _mark(source, fingerprint, claim)
    with suppress(OSError), open(os.path.join(cache_folder(), _NAME), "rb", 0) as file:
        return os.pread(file.fileno(), _SLOT_BYTES, offset) == mark
    return False


def remember_verified(source: Source, claim: object) -> None:
    """Note that a claim about the content, such as a checksum, holds for the source as it is."""
    if not source.is_remote or source.fingerprint is None:
        return
    with suppress(OSError):
        make_cache_folder()
        with open(os.path.join(cache_folder(), _NAME), "r+b", 0, opener=_creating) as file:
            os.pwrite(file.fileno(), *_mark(source, source.fingerprint, claim))


def _mark(source: Source, fingerprint: str, claim: object) -> tuple[bytes, int]:
    number = digest(unpinned(str(source.location)), fingerprint, claim)
    return number.to_bytes(_SLOT_BYTES, "little"), number % _SLOTS * _SLOT_BYTES


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)
