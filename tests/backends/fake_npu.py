"""What pyACL's double sees of PyTorch's memory on an NPU, and the streams that it belongs to."""

import contextlib
import ctypes
import threading
import weakref

import numpy as np
import torch


class NpuStream:
    def __init__(self, device=None):
        self.synchronisations = 0

    def wait_stream(self, other):
        pass

    def synchronize(self):
        self.synchronisations += 1


class NpuMemory:
    """PyTorch reuses a stream's memory while that stream's work may still be reading it.

    So the decoder may write only what was allocated on a stream that reads nothing.
    """

    def __init__(self, monkeypatch):
        self.default = NpuStream()
        self.unrecorded = set()  # what the decoder wrote, and no stream has claimed
        self._reading = {self.default}
        self._blocks, self._thread = {}, threading.local()
        self._empty = torch.empty
        monkeypatch.setattr(torch, "empty", self._allocate)
        monkeypatch.setattr(torch.Tensor, "record_stream", lambda *both: self._record(*both))
        calls = {"Stream": NpuStream, "stream": self._using, "current_stream": self._current}
        for name, call in calls.items():
            monkeypatch.setattr(torch.npu, name, call, raising=False)

    def _current(self, device=None):
        return getattr(self._thread, "stream", self.default)

    @contextlib.contextmanager
    def _using(self, stream):
        before, self._thread.stream = self._current(), stream
        try:
            yield
        finally:
            self._thread.stream = before

    def _allocate(self, *shape, **options):
        tensor = self._empty(*shape, **options)
        if str(options.get("device")).startswith("npu"):
            self._blocks[tensor.data_ptr()] = weakref.ref(tensor), tensor.nbytes, self._current()
        return tensor

    def _record(self, tensor, stream):
        self._reading.add(stream)
        if stream is self._current():
            self.unrecorded.discard(tensor.data_ptr())

    def tensor_at(self, address):
        """The bytes of a live tensor that nothing may be reading, or None."""
        alive, size, stream = self._blocks.get(address, (lambda: None, 0, None))
        if alive() is None or stream in self._reading:
            return None
        self.unrecorded.add(address)
        return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)
