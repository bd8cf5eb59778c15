"""Finds the files that the caller has open for reading, and gives each spawned worker its own.

Forked processes share their position in every open file. With a `TarFile` or `ZipFile` in the
dataset, one worker would seek, another would read, and the bytes would come from the wrong place.
Nothing can tell which files a dataset will use, so every one of them counts.
"""

from __future__ import annotations

import fcntl
import io
import os
import pickle
import stat
import threading
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}


class OpenFile(NamedTuple):
    descriptor: int
    position: int
    path: str


def find_open_files() -> list[OpenFile]:
    """This process's read-only files, apart from standard input and those read with no position."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # closed since it was listed
            status, flags = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
            # O_NONBLOCK marks a `FileSource`. The files of /proc have no size.
            is_read_only = flags & (os.O_ACCMODE | os.O_NONBLOCK) == os.O_RDONLY
            if descriptor and is_read_only and stat.S_ISREG(status.st_mode) and status.st_size:
                position = os.lseek(descriptor, 0, os.SEEK_CUR)
                path = os.path.realpath(f"/dev/fd/{descriptor}")
                found.append(OpenFile(descriptor, position, path))
    # Each `mmap`, as of a saved index or a `numpy.memmap`, keeps a descriptor that it never reads.
    unexplained = Counter(file.path for file in found)
    with suppress(FileNotFoundError), open("/proc/self/maps", "rb") as mappings:
        unexplained.subtract(os.fsdecode(line.split(maxsplit=5)[-1][:-1]) for line in mappings)
    return [file for file in found if unexplained[file.path] > 0]


def open_under_same_numbers(files: list[OpenFile], parent: int) -> None:
    """In a fresh interpreter, make the bare descriptors that a job may hold mean the same files."""
    for descriptor, position, _ in files:
        with suppress(OSError):  # another of the caller's threads has closed it
            own = os.open(f"/proc/{parent}/fd/{descriptor}", os.O_RDONLY)
            os.lseek(own, position, os.SEEK_SET)
            if own != descriptor:
                if fcntl.fcntl(own, fcntl.F_DUPFD_CLOEXEC, descriptor) != descriptor:
                    raise RuntimeError(f"Descriptor {descriptor} is in use in the worker.")
                os.close(own)


def dumps_with_files(job: object) -> bytes:
    """A pickle that opens the job's read-only files again, at the positions that they have now.

    It must be loaded on Linux, while this process still has them open.
    """
    import cloudpickle  # type: ignore[import-untyped]

    class FilePickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if type(value) is io.FileIO and value.mode == "rb":
                path = f"/proc/{os.getpid()}/fd/{value.fileno()}"  # even if it has been deleted
                return _reopened, (io.FileIO, path, value.tell()), vars(value)
            if isinstance(value, io.BufferedReader):  # as is a member of a TarFile
                return _reopened, (type(value), value.raw, value.tell()), vars(value)
            if type(value) in _LOCKS:  # a ZipFile has one
                return _LOCKS[type(value)], ()
            return super().reducer_override(value)

    pickled = io.BytesIO()
    FilePickler(pickled, pickle.HIGHEST_PROTOCOL).dump(job)
    return pickled.getvalue()


def _reopened(kind: Any, inner: Any, position: int) -> Any:
    file = kind.__new__(kind)
    (io.FileIO if kind is io.FileIO else io.BufferedReader).__init__(file, inner)
    file.seek(position)
    return file
