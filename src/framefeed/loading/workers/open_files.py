"""Finds the open files that a job holds, and gives each worker its own.

Forked processes share their position in every open file. With a `TarFile` or `ZipFile` in the
dataset, one worker would seek, another would read, and the bytes would come from the wrong place.
"""

from __future__ import annotations

import fcntl
import gc
import io
import os
import pickle
import stat
import sys
import threading
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from framefeed.sources import FileSource
from framefeed.video.cache import VideoCache

# The globals of these packages hold none of the user's files.
_LIBRARIES = {*sys.stdlib_module_names, "framefeed", "numpy", "torch"}
# These lead to nothing, or only to files that are read without a position.
_DEAD_ENDS = {str, bytes, int, float, bool, type(None), ModuleType, FileSource, VideoCache}
_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}


def find_open_files(job: object) -> tuple[bool, list[str]]:
    """Whether `job` leads to a file that is open for reading, and the types that may hide one.

    A native object, such as another library's video reader, does not show its files.
    """
    if not any(_has_position(int(descriptor)) for descriptor in os.listdir("/dev/fd")):
        return False, []
    examples = {}
    for found in _reachable(job):
        examples[type(found)] = found
        if (
            issubclass(type(found), io.FileIO)
            and not found.closed
            and _has_position(found.fileno())
        ):
            return True, []
    return False, [kind.__name__ for kind, each in examples.items() if _is_native_reader(each)]


def _has_position(descriptor: int) -> bool:
    """Whether this is a regular file that can be read."""
    try:
        access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        return access != os.O_WRONLY and stat.S_ISREG(os.fstat(descriptor).st_mode)
    except OSError:  # closed since it was listed
        return False


def _reachable(root: object) -> Iterator[Any]:
    """What `root` leads to: through attributes, items, closures and the globals that code names."""
    seen: set[int] = set()
    waiting: list[Any] = [root]
    while waiting:
        found = waiting.pop()
        kind = type(found)
        if kind in _DEAD_ENDS or id(found) in seen:
            continue
        seen.add(id(found))
        yield found
        if kind is FunctionType:
            waiting += _used_by(found)
        elif kind is np.ndarray and found.dtype == object:  # it hides its items from `gc`
            waiting += found.ravel().tolist()
        elif not (issubclass(kind, type | ModuleType) and _is_library(found)):
            waiting += gc.get_referents(found)


def _used_by(function: Any) -> list[Any]:
    used = [function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)]
    if not _is_library(function):
        names, spaces = set(_names_in(function.__code__)), [function.__globals__, sys.modules]
        for space in spaces:  # which grows, to follow `settings.ARCHIVE`
            for value in map(space.get, names):
                used.append(value)
                is_users_module = type(value) is ModuleType and not _is_library(value)
                if is_users_module and not any(vars(value) is each for each in spaces):
                    spaces.append(vars(value))
    return used


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_library(defined: Any) -> bool:
    module = defined.__name__ if isinstance(defined, ModuleType) else defined.__module__
    return str(module).partition(".")[0] in _LIBRARIES


def _is_native_reader(found: Any) -> bool:
    if _is_library(type(found)) or {"close", "read", "seek"}.isdisjoint(dir(type(found))):
        return False
    try:
        found.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    except Exception:  # it has a state that Python cannot see
        return True
    return False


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
