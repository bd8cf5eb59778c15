"""Device memory, which is kept for reuse because allocating it is slow and fragments the device."""

from __future__ import annotations

import sys
import threading
from typing import Any

from framefeed.backends.ascend.codes import require

_MAX_IDLE_BYTES = 256 << 20
_SMALLEST = 64 << 10


class DeviceMemory:
    """The buffers of one device, shared by threads. The caller has made the device its thread's."""

    def __init__(self, acl: Any, device: int) -> None:
        self._acl, self._device = acl, device
        self._lock = threading.RLock()  # re-entered when garbage collection closes a channel
        self._sizes: dict[int, int] = {}  # by address
        self._spare: dict[int, list[int]] = {}  # by size, the longest unused size first
        self._spare_bytes = 0
        self._stream: Any = None

    @property
    def idle(self) -> list[int]:
        """The addresses that wait for reuse."""
        return [address for addresses in self._spare.values() for address in addresses]

    def take(self, size: int) -> int:
        """The address of at least `size` bytes, which are the caller's until `give_back`."""
        size = max(1 << (size - 1).bit_length(), _SMALLEST)  # few sizes, so that most are reused
        with self._lock:
            if spare := self._spare.get(size):
                self._spare_bytes -= size
                return spare.pop()
            address, code = self._acl.rt.malloc(size, 0)
            if code and self._spare_bytes:
                self._trim(0)
                address, code = self._acl.rt.malloc(size, 0)
            require("malloc", code)
            self._sizes[int(address)] = size
            return int(address)

    def give_back(self, address: int) -> None:
        """Return a buffer that the decoder no longer uses."""
        with self._lock:
            size = self._sizes[address]
            self._spare[size] = self._spare.pop(size, [])
            self._spare[size].append(address)
            self._spare_bytes += size
            self._trim(_MAX_IDLE_BYTES)

    def _trim(self, most_bytes: int) -> None:
        for size, spare in self._spare.copy().items():
            while spare and self._spare_bytes > most_bytes:
                address = spare.pop()
                self._spare_bytes -= size
                del self._sizes[address]
                self._acl.rt.free(address)

    def new_tensor(self, size: int) -> Any:
        """A tensor of `size` bytes, from PyTorch's own pool, which the decoder may write at once.

        PyTorch hands a stream memory that earlier work on that stream may still be reading, and
        the decoder knows no streams. So this comes from a stream on which nothing ever runs.
        Whoever reads it on another must call `record_stream`.
        """
        torch = sys.modules["torch"]
        if self._stream is None:
            self._stream = torch.npu.Stream(self._device)
        with torch.npu.stream(self._stream):
            return torch.empty(size, dtype=torch.uint8, device=f"npu:{self._device}")
