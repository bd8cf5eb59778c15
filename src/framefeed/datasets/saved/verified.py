"""Remembers which remote bytes have passed their checksum, so that they are fetched for it once.

The memory is a sparse file in the cache folder, which all of a user's processes share. It is a
table of 64-bit digests, each in the slot that its value names. A digest that is overwritten or
damaged only means that its check is made again.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from framefeed.datasets.saved.checksums import digest
from framefeed.datasets.saved.index_paths import cache_folder, make_cache_folder
from framefeed.sources import Source
from framefeed.sources.remote.hub import unpinned

_NAME = "verified-1.bin"
_SLOTS, _SLOT_BYTES = 1 << 23, 8


def passes(
    source: Source, fingerprint: str | None, claim: object, check: Callable[[], bool]
) -> bool:
    """The result of `check`, which tests a `claim` about the source with this fingerprint."""
    if not source.is_remote or fingerprint is None:
        return check()
    number = digest(unpinned(str(source.location)), fingerprint, claim)
    mark, offset = number.to_bytes(_SLOT_BYTES, "little"), number % _SLOTS * _SLOT_BYTES
    with suppress(OSError), open(os.path.join(cache_folder(), _NAME), "rb", buffering=0) as file:
        if os.pread(file.fileno(), _SLOT_BYTES, offset) == mark:
            return True
    if not check():
        return False
    if source.fingerprint == fingerprint:
        with suppress(OSError):
            make_cache_folder()
            with open(os.path.join(cache_folder(), _NAME), "r+b", 0, opener=_creating) as file:
                os.pwrite(file.fileno(), mark, offset)
    return True


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)
