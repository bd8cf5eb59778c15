"""The system calls that the standard library cannot make as the loader needs them.

`os.read` and its like give up the GIL even for a call that never waits. Beside a busy Python
thread, taking it back costs a switch interval of 5 ms, which is more than reading a clip.
`mmap.mmap` also holds a descriptor, so a user could keep only so many batches, and it can advise
only on mappings of its own. `python -m benchmarks.system_calls` measures each function here
against the standard library, and docs/performance.md has the figures.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import mmap
import os
import sys
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_ssize_t, c_void_p
from typing import Any

_libc = ctypes.PyDLL(None, use_errno=True)
_PUNCH_HOLE = 3  # FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE
_MADV_REMOVE, _MADV_POPULATE_WRITE = 9, 23
_IS_LINUX = sys.platform == "linux"


def _bind(name: str, result: Any, *arguments: Any) -> Callable[..., int]:
    function = _libc[name]
    function.restype, function.argtypes = result, arguments

    def call(*values: Any) -> int:
        returned: int = function(*values)
        if returned == -1:
            code = ctypes.get_errno()
            raise OSError(code, f"{name}: {os.strerror(code)}")
        return returned

    return call


_mmap = _bind("mmap", c_ssize_t, c_void_p, c_size_t, c_int, c_int, c_int, c_int64)
_madvise = _bind("madvise", c_int, c_void_p, c_size_t, c_int)
_read = _libc["read"]  # it often finds nothing, and an exception would cost more than the call
_read.restype, _read.argtypes = c_ssize_t, (c_int, c_void_p, c_size_t)
_write = _bind("write", c_ssize_t, c_int, c_char_p, c_size_t)
_pread = _bind("pread", c_ssize_t, c_int, c_void_p, c_size_t, c_int64)
_pwrite = _bind("pwrite", c_ssize_t, c_int, c_char_p, c_size_t, c_int64)
unmap = _bind("munmap", c_int, c_void_p, c_size_t)
truncate = _bind("ftruncate", c_int, c_int, c_int64)
if _IS_LINUX:
    _fallocate = _bind("fallocate", c_int, c_int, c_int, c_int64, c_int64)


def map_shared(descriptor: int, offset: int, size: int) -> int:
    """The address of a new mapping."""
    return _mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, offset)


def free_range(descriptor: int, offset: int, size: int) -> None:
    """Give part of a file back to the system, where that can be done before the file goes."""
    if _IS_LINUX:
        with contextlib.suppress(OSError):
            _fallocate(descriptor, _PUNCH_HOLE, offset, size)


def free_mapped(address: int, size: int) -> None:
    """`free_range` for the part of a file behind a mapping."""
    if _IS_LINUX:
        with contextlib.suppress(OSError):
            _madvise(address, size, _MADV_REMOVE)


def populate(address: int, size: int) -> None:
    """Fault pages in at one go, which is up to four times as quick as one by one."""
    if _IS_LINUX:
        lead = address % mmap.PAGESIZE
        with contextlib.suppress(OSError):  # before Linux 5.14
            _madvise(address - lead, size + lead, _MADV_POPULATE_WRITE)


def read_ready(descriptor: int, size: int) -> bytes:
    """What a non-blocking pipe holds now."""
    buffer = ctypes.create_string_buffer(size)
    count = _read(descriptor, buffer, size)
    if count < 0 and (code := ctypes.get_errno()) != errno.EAGAIN:
        raise OSError(code, f"read: {os.strerror(code)}")
    return buffer.raw[:count] if count > 0 else b""


def write_ready(descriptor: int, data: bytes) -> int:
    """Write what a non-blocking pipe has room for, and return how much that was."""
    try:
        return _write(descriptor, data, len(data))
    except BlockingIOError:
        return 0


def read_at(descriptor: int, offset: int, size: int) -> bytearray:
    data, done = bytearray(size), 0
    while done < size:
        rest = ctypes.byref(ctypes.c_char.from_buffer(data, done))
        count = _pread(descriptor, rest, min(size - done, 1 << 30), offset + done)
        if not count:
            raise EOFError("A message between the loader and a worker is cut short.")
        done += count
    return data


def write_at(descriptor: int, offset: int, data: bytes) -> None:
    while data:
        count = _pwrite(descriptor, data, min(len(data), 1 << 30), offset)
        data, offset = data[count:], offset + count
