"""What the caller and its workers share, apart from the batches' memory.

A message lies in a numbered box of a sparse file, and only a small ticket goes through a pipe. So
no writer waits for its reader, and whichever worker is free takes the next ticket.
"""

from __future__ import annotations

import mmap
import pickle
import struct
import time
from typing import Any, NamedTuple

from framefeed.loading.workers import libc

TICKET = struct.Struct("=QQ")  # the box, and the length of the message in it
_BOX_BYTES = 1 << 36
LINE_BYTES = 2048  # the status table has a line for the caller, then one for each worker
_NUMBER = struct.Struct("=Q")
_DEPTH_AT, _EXCUSE_AT = 8, 16  # in the caller's line


class WorkerFiles(NamedTuple):
    """The descriptors that a worker needs."""

    tasks: int
    results: int
    boxes: int
    status: int
    batches: int
    commits: int


def dumps(value: Any) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except Exception:
        return dumps_with_code(value)


def dumps_with_code(value: Any) -> bytes:
    """A pickle that also holds lambdas, and what a script or notebook has defined."""
    import cloudpickle  # type: ignore[import-untyped]

    return cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL)  # type: ignore[no-any-return]


def post(boxes: int, box: int, message: bytes) -> bytes:
    """Put a message in a box, and return its ticket."""
    libc.write_at(boxes, box * _BOX_BYTES, message)
    return TICKET.pack(box, len(message))


def collect(boxes: int, box: int, length: int) -> Any:
    return pickle.loads(libc.read_at(boxes, box * _BOX_BYTES, length))


class StatusTable:
    """Shared memory that says which tasks are still wanted, and what each worker is reading.

    A worker's line outlasts it, so that the caller can name the file on which it died.
    """

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, 0)

    @property
    def first_wanted(self) -> int:
        """Tasks are numbered as they are sent. Those before this one need no work."""
        return int(_NUMBER.unpack_from(self._memory)[0])

    @first_wanted.setter
    def first_wanted(self, number: int) -> None:
        self._memory[: _NUMBER.size] = _NUMBER.pack(number)

    @property
    def fetch_depth(self) -> int:
        """How many samples a worker has lately wanted to know of beforehand."""
        return int(_NUMBER.unpack_from(self._memory, _DEPTH_AT)[0])

    @fetch_depth.setter
    def fetch_depth(self, samples: int) -> None:
        self._memory[_DEPTH_AT : _DEPTH_AT + _NUMBER.size] = _NUMBER.pack(samples)

    @property
    def is_excused(self) -> bool:
        """Whether a worker has said that it must wait, and so has not stalled."""
        return bool(time.monotonic_ns() < _NUMBER.unpack_from(self._memory, _EXCUSE_AT)[0])

    def excuse(self, seconds: float) -> None:
        (before,) = _NUMBER.unpack_from(self._memory, _EXCUSE_AT)
        until = max(time.monotonic_ns() + int(seconds * 1e9), before)
        self._memory[_EXCUSE_AT : _EXCUSE_AT + _NUMBER.size] = _NUMBER.pack(until)

    def write(self, worker: int, text: str) -> None:
        line = text.encode(errors="backslashreplace")[: LINE_BYTES - 1] + b"\0"
        start = (worker + 1) * LINE_BYTES
        self._memory[start : start + len(line)] = line

    def read(self, worker: int) -> str:
        start = (worker + 1) * LINE_BYTES
        return self._memory[start : start + LINE_BYTES].split(b"\0")[0].decode(errors="replace")

    def close(self) -> None:
        self._memory.close()
