"""The memory that workers write batches into.

It is one nameless sparse file, cut into regions so large that any batch fits. Only the pages that
are written exist, so nobody needs a batch's size beforehand, and nothing is left to clean up.
"""

from __future__ import annotations

import os
import tempfile
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed._support.allocation import empty
from framefeed.errors import LimitError
from framefeed.loading.workers import libc

_HAS_MEMFD = hasattr(os, "memfd_create")
REGION_BYTES = 1 << 36
_MAX_MAPPINGS = 512
_MAX_ROWS_REMEMBERED = 1024
_MAX_POPULATED_BYTES = 64 << 20  # a video may claim a huge size and then fail to decode


def nameless_file() -> int:
    """A sparse file that goes when its last user does, and takes no room in /dev/shm."""
    if _HAS_MEMFD:
        return os.memfd_create("framefeed")
    with tempfile.TemporaryFile(prefix="framefeed") as file:
        return os.dup(file.fileno())


class MappedRange:
    """Part of a file, mapped for as long as this object lives."""

    def __init__(self, descriptor: int, offset: int, size: int) -> None:
        self.address, self.size = libc.map_shared(descriptor, offset, size), size
        self.populated: set[int] = set()
        weakref.finalize(self, libc.unmap, self.address, size).atexit = False


class _Buffer:
    """Ordinary memory."""

    def __init__(self, size: int) -> None:
        self._bytes = empty((size,), np.dtype(np.uint8), size)
        self.address, self.size = self._bytes.ctypes.data, size
        self.populated: set[int] = set()


class _Lease:
    """The base of every array, view and tensor of one use of the memory that `owner` holds."""

    def __init__(self, owner: Any, size: int) -> None:
        self.owner = owner
        self.__array_interface__: dict[str, Any] = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (owner.address, False),
        }


def populate(row: NDArray[Any]) -> None:
    """Fault in the pages of part of a lent array, unless an earlier batch has."""
    lease: Any = row.base
    while not isinstance(lease, _Lease):
        lease = lease.base
    address = row.__array_interface__["data"][0]
    if address not in lease.owner.populated:
        if len(lease.owner.populated) < _MAX_ROWS_REMEMBERED:
            lease.owner.populated.add(address)
        libc.populate(address, min(row.nbytes, _MAX_POPULATED_BYTES))


class PrivateBuffers:
    """Ordinary memory for a loader without workers, used again once nobody holds it.

    Up to `spare` free buffers are kept for each power of two, as batches may differ in size.
    """

    def __init__(self, spare: int) -> None:
        self._spare = spare
        self._free: dict[int, deque[_Buffer]] = {}

    def lend(self, size: int) -> NDArray[np.uint8]:
        free = self._free.setdefault(size.bit_length(), deque(maxlen=self._spare))
        buffer = free.pop() if free else None
        if buffer is None or buffer.size < size:
            buffer = _Buffer(size)
        lease = _Lease(buffer, size)
        weakref.finalize(lease, _keep, weakref.ref(free), buffer).atexit = False
        return np.asarray(lease)


def _keep(free: weakref.ref[deque[_Buffer]], buffer: _Buffer) -> None:
    if (still_wanted := free()) is not None:
        still_wanted.append(buffer)


class Regions:
    """One process's view of the file. Mappings are kept, or their pages would fault in again."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._mappings: dict[int, MappedRange] = {}

    def view(self, region: int, size: int) -> NDArray[np.uint8]:
        return np.asarray(self._lease(region, size))

    def _lease(self, region: int, size: int) -> _Lease:
        if size > REGION_BYTES:
            raise LimitError(
                f"A batch of {size:,} bytes is above the limit of {REGION_BYTES:,}. Use a smaller "
                "batch_size, fewer frames or a Resize."
            )
        mapping = self._mappings.pop(region, None)
        if mapping is None or mapping.size < size:
            mapping = MappedRange(self.descriptor, region * REGION_BYTES, size)
        self._mappings[region] = mapping
        if len(self._mappings) > _MAX_MAPPINGS:
            del self._mappings[next(iter(self._mappings))]
        return _Lease(mapping, size)


class Arena(Regions):
    """The caller's side: it hands regions out, and takes them back when nobody holds them."""

    def __init__(self) -> None:
        super().__init__(nameless_file())
        self._pid = os.getpid()
        self._count = 0
        self._lent: set[int] = set()
        self._warm: deque[int] = deque()  # free, and still has its pages
        self._cold: list[int] = []
        self._closed = False

    def take(self) -> int:
        if self._warm or self._cold:
            return (self._warm or self._cold).pop()
        self._count += 1
        libc.truncate(self.descriptor, self._count * REGION_BYTES)
        return self._count - 1

    def give_back(self, region: int) -> None:
        self._warm.append(region)

    def lend(self, region: int, size: int) -> NDArray[np.uint8]:
        """A view of a taken region, which is given back when all that was made from it is gone."""
        lease = self._lease(region, size)
        self._lent.add(region)
        finalizer = weakref.finalize(lease, self._returned, region, lease.owner)
        finalizer.atexit = False
        return np.asarray(lease)

    def _returned(self, region: int, mapping: MappedRange) -> None:
        # Any thread may get here, at any moment, and so may a forked copy of this process.
        self._lent.discard(region)
        if not self._closed:
            self.give_back(region)
        elif self._pid == os.getpid():
            libc.free_mapped(mapping.address, mapping.size)

    def trim(self, spare: int) -> None:
        """Release the pages of all free regions but `spare`."""
        while len(self._warm) > spare:
            self._cold.append(self._warm.popleft())
            self._free(self._cold[-1])

    def _free(self, region: int) -> None:
        self._mappings.pop(region, None)
        libc.free_range(self.descriptor, region * REGION_BYTES, REGION_BYTES)

    def close(self) -> None:
        """Release all but what the caller still holds. The workers must have ended."""
        self._closed = True
        for region in set(range(self._count)) - self._lent:
            self._free(region)
        self._mappings.clear()
        os.close(self.descriptor)
