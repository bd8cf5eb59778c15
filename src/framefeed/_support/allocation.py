"""Memory for large results.

Touching fresh pages costs more than converting the colours, so the last block is used again.
"""

from __future__ import annotations

import contextlib
import mmap
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SMALLEST = 16 << 20  # malloc reuses smaller blocks itself
_LARGEST = 1 << 30

_spare: list[mmap.mmap] = []  # at most one; list operations need no lock


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> NDArray[Any]:
    """`np.empty` for an array of `size` bytes."""
    if not _SMALLEST <= size <= _LARGEST:
        return np.empty(shape, dtype)
    block = _take(size)
    # Every view of the result keeps `whole` alive.
    whole = np.frombuffer(block, np.uint8, size)
    weakref.finalize(whole, _give_back, block).atexit = False
    return whole.view(dtype).reshape(shape)


def _take(size: int) -> mmap.mmap:
    with contextlib.suppress(IndexError):
        block = _spare.pop()
        if size <= len(block) <= 2 * size:
            return block
    try:
        block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes for the frames") from error
    _advise(block, "MADV_HUGEPAGE")
    return block


def _give_back(block: mmap.mmap) -> None:
    if _advise(block, "MADV_FREE"):  # the system takes the pages whenever it needs them
        _spare[:] = [block]


def _advise(block: mmap.mmap, advice: str) -> bool:
    try:
        block.madvise(getattr(mmap, advice))
    except (AttributeError, OSError):
        return False
    return True
