"""Sources on this machine: files, buffers and file objects."""

from __future__ import annotations

import io
import os
import stat
import threading
from dataclasses import dataclass
from typing import Any, NoReturn, Self, cast

from framefeed.errors import OptionTypeError, SourceError, SourceNotFoundError
from framefeed.sources.source import Source, read_fully

# Decoders that share a file object share its position, so they share a lock as well.
_position_lock = threading.RLock()
os.register_at_fork(
    before=_position_lock.acquire,
    after_in_parent=_position_lock.release,
    after_in_child=_position_lock.release,
)


class FileSource(Source):
    """A regular file, read without a file position."""

    def __init__(self, path: str) -> None:
        self._opened: tuple[io.FileIO, os.stat_result] | None = None
        self.name = path
        self.path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        self.identity = self.location = self.path

    def _open(self) -> tuple[io.FileIO, os.stat_result]:
        if self._opened is not None:
            return self._opened
        try:
            # Without O_NONBLOCK, opening a named pipe would wait for a writer.
            file = io.FileIO(self.path, opener=lambda at, flags: os.open(at, flags | os.O_NONBLOCK))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise SourceNotFoundError(f"{self.name}: no such file. Check the path.") from None
        except IsADirectoryError:
            raise SourceNotFoundError(
                f"{self.name}: this is a folder, not a file. open_dataset() reads folders."
            ) from None
        except OSError as error:
            raise SourceError(f"{self.name}: cannot be opened: {error.strerror}.") from error
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            file.close()
            raise SourceError(f"{self.name}: not a regular file. Read it and pass the bytes.")
        self._opened = file, status
        return self._opened

    @property
    def size(self) -> int:
        return self._open()[1].st_size

    @property
    def fingerprint(self) -> str:
        status = self._open()[1]
        return f"{status.st_size}:{status.st_mtime_ns}"

    @property
    def version(self) -> str:
        status = self._open()[1]  # a copy may keep the size and restore the modification time
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, (self._opened or self._open())[1].st_size - offset)
        data = self._read_part(offset, length) if length > 0 else b""
        if len(data) < length:  # the system gives at most 2 GB at once
            data += read_fully(self._read_part, offset + len(data), length - len(data))
        return data

    def _read_part(self, offset: int, length: int) -> bytes:
        file = (self._opened or self._open())[0]
        try:
            return os.pread(file.fileno(), length, offset)
        except OSError as error:
            raise SourceError(f"{self.name}: cannot be read: {error.strerror}.") from error

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened is not None:
            opened[0].close()

    __del__ = close

    def __reduce__(self) -> tuple[Any, ...]:
        return FileSource, (self.path,), {"name": self.name}


@dataclass(frozen=True, eq=False)
class ObjectIdentity:
    """The identity of a buffer or file object. It holds the object, so no other gets its `id`."""

    given: object

    def __hash__(self) -> int:
        return id(self.given)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectIdentity) and self.given is other.given


class BufferSource(Source):
    """Bytes in memory. A buffer that could change under us is copied."""

    def __init__(self, data: Any, name: str | None = None) -> None:
        self._data = data if isinstance(data, bytes) else memoryview(data).tobytes()
        self.name = name or f"<{len(self._data):,} bytes>"
        self.identity = ObjectIdentity(data)

    @property
    def size(self) -> int:
        return len(self._data)

    def read(self, offset: int, length: int) -> bytes:
        return self._data[offset : offset + length]

    def copy(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferSource, (self._data, self.name)


class FileObjectSource(Source):
    """A caller's seekable binary file, from its first byte. It is never closed here."""

    def __init__(self, file: Any, name: str) -> None:
        self.name = name
        self.identity = ObjectIdentity(file)
        self._file = file
        # A forked child shares an OS file's position with its parent, so that is not used.
        raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
        self._is_os_file = type(raw) is io.FileIO
        with _position_lock:
            end = file.seek(0, os.SEEK_END)
            self._size: int = file.tell() if hasattr(file, "tell") else end

    @classmethod
    def wrap(cls, file: Any) -> Source:
        """The source for a file object; one that cannot seek is read into memory."""
        label = getattr(file, "name", None)
        name = label if isinstance(label, str) else f"<{type(file).__name__}>"
        if isinstance(file, io.TextIOBase):
            raise OptionTypeError(f'{name}: the file is open as text. Open it with mode "rb".')
        try:
            if hasattr(file, "seek") and getattr(file, "seekable", lambda: True)():
                return cls(file, name)
            return BufferSource(file.read(), name)
        except (OSError, ValueError) as error:
            raise SourceError(f"{name}: cannot be read: {error}.") from error

    @property
    def size(self) -> int:
        return self._size

    def read(self, offset: int, length: int) -> bytes:
        return read_fully(self._read_part, offset, min(length, self._size - offset))

    def _read_part(self, offset: int, length: int) -> bytes:
        try:
            if self._is_os_file:
                return os.pread(self._file.fileno(), length, offset)
            with _position_lock:
                self._file.seek(offset)
                return cast(bytes, self._file.read(length))
        except (OSError, ValueError) as error:
            raise SourceError(
                f"{self.name}: cannot be read: {error}. Keep the file open while decoding."
            ) from error

    def copy(self) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise OptionTypeError(
            f"{self.name}: a file object cannot be pickled. Pass its path or its bytes instead."
        )
