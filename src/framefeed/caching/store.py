"""The files of a cache, which many processes read, write and delete at once.

A file appears whole under its name and never changes, so readers take no lock. Where there is a
limit, writers keep the total size in a ledger, under a lock that ends with its holder's process.
The ledger may overstate the total, and is counted afresh before anything is deleted.
"""

from __future__ import annotations

import fcntl
import os
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from framefeed._support.atomic import PARTIAL, partial_path
from framefeed._support.warning import warn
from framefeed.caching.entries import FORMAT_VERSION
from framefeed.datasets.saved.records import checked, with_checksum

_SUBFOLDER = re.compile(r"[0-9a-f]{2}")
_ENTRY = re.compile(r"[0-9a-f]{32}[-0-9a-z]*\.ffc")
_UNFINISHED = re.compile(r"\.framefeed-[0-9a-f]{16}" + re.escape(PARTIAL))
_BLOCK_BYTES = 4096
_LEDGER_BYTES = 12
_KEPT_SHARE = 0.9  # of the limit, so that the files are seldom listed
_LOCK_SECONDS, _CLAIM_SECONDS = 2.0, 5.0
_ABANDONED_SECONDS = 600
_SHARED_FILE = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
_AT_ONCE = fcntl.LOCK_EX | fcntl.LOCK_NB


class EntryStore:
    """Bytes by name. Whatever goes wrong with the disk makes an entry absent, and raises nothing.

    A name is 32 hexadecimal digits, and then any digits, small letters and hyphens.
    """

    def __init__(self, folder: Path, max_bytes: int | None) -> None:
        self._root = os.path.join(folder, f"framefeed-cache-{FORMAT_VERSION}")
        self._ledger = os.path.join(self._root, "ledger")
        self._max_bytes = max_bytes
        self._patience = _LOCK_SECONDS
        self._has_warned = False
        self.is_full = False
        """Whether this process has had to delete an entry, or to go without one."""

    def _path(self, name: str) -> str:
        return f"{self._root}/{name[:2]}/{name}.ffc"

    def __contains__(self, name: str) -> bool:
        return os.path.exists(self._path(name))

    def read(self, name: str) -> bytes:
        """An entry, which may be damaged. It is empty if there is none."""
        try:
            file = os.open(self._path(name), os.O_RDONLY | os.O_NONBLOCK)
            try:
                if self._max_bytes is not None:
                    with suppress(OSError):  # the folder may be another user's
                        os.utime(file)
                return os.read(file, os.fstat(file).st_size)
            finally:
                os.close(file)
        except OSError:
            return b""

    def write(self, name: str, data: bytes) -> None:
        """Keep an entry if there is room. It is not synced, since its checksums show any loss."""
        path = self._path(name)
        try:
            with self._room_for(_on_disk(len(data))) as has_room:
                if has_room:
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    with partial_path(self._root) as unfinished:
                        unfinished.write_bytes(data)
                        unfinished.replace(path)
        except TimeoutError:  # another process is busy deleting, or is suspended
            pass
        except OSError as error:
            self.is_full = True
            if not self._has_warned:
                self._has_warned = True
                warn(
                    f"{self._root}: the cache cannot be written ({error.strerror or error}). "
                    "Batches are the same, but slower. Free some space, or choose another folder."
                )

    @contextmanager
    def claim(self, work: str) -> Iterator[None]:
        """Wait a little for any process that is doing the same work, and then have others wait.

        That only saves doing it twice, so the block runs whether or not the claim is had.
        """
        with ExitStack() as stack:
            with suppress(OSError):
                os.makedirs(self._root, exist_ok=True)
                claims = os.open(os.path.join(self._root, "claims"), _SHARED_FILE, 0o666)
                stack.callback(os.close, claims)
                byte = zlib.crc32(work.encode()) >> 1  # any byte can be locked in an empty file
                _wait_for(partial(fcntl.lockf, claims, _AT_ONCE, 1, byte), _CLAIM_SECONDS)
            yield

    def tidy(self) -> None:
        """Remove what killed writers left, and whatever exceeds a limit that has been lowered."""
        with suppress(OSError):
            for file in _listed(self._root, _UNFINISHED):
                if file.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    os.unlink(file)
        if self._max_bytes is not None:
            with suppress(OSError), self._room_for(0):
                pass

    @contextmanager
    def _room_for(self, size: int) -> Iterator[bool]:
        """Whether so many more bytes may be written, which must be done within the block."""
        limit = self._max_bytes
        if limit is None and not os.path.exists(self._ledger):
            yield True
        elif limit is not None and size and size + _BLOCK_BYTES > limit:
            self.is_full = True
            yield False
        else:
            with self._locked_ledger() as ledger:
                noted = checked(memoryview(os.pread(ledger, _LEDGER_BYTES, 0)))
                used = None if noted is None else int.from_bytes(noted)
                if used is None or (limit is not None and used + size > limit):
                    used = self._count_and_evict(size)
                # Noted first, so that a kill leaves the ledger too high rather than too low.
                os.pwrite(ledger, with_checksum((used + size).to_bytes(8)), 0)
                yield True

    @contextmanager
    def _locked_ledger(self) -> Iterator[int]:
        os.makedirs(self._root, exist_ok=True)
        ledger = os.open(self._ledger, _SHARED_FILE, 0o666)
        try:
            if not _wait_for(partial(fcntl.flock, ledger, _AT_ONCE), self._patience):
                self._patience = 0  # its holder may be suspended, so do not wait again
                raise TimeoutError
            self._patience = _LOCK_SECONDS
            try:
                yield ledger
            finally:
                fcntl.flock(ledger, fcntl.LOCK_UN)  # a fork may have copied the descriptor
        finally:
            os.close(ledger)

    def _count_and_evict(self, wanted: int) -> int:
        """The bytes in use, once there is room for `wanted` more. It needs the lock."""
        for file in _listed(self._root, _UNFINISHED):
            Path(file).unlink(missing_ok=True)
        entries = []
        for subfolder in _listed(self._root, _SUBFOLDER):
            for file in _listed(subfolder.path, _ENTRY) if subfolder.is_dir() else ():
                with suppress(FileNotFoundError):
                    status = file.stat()
                    entries.append((status.st_mtime_ns, _on_disk(status.st_size), file.path))
        used = _BLOCK_BYTES + sum(size for _, size, _ in entries)
        if self._max_bytes is not None and used + wanted > self._max_bytes:
            self.is_full = True
            for _, size, path in sorted(entries):
                if used + wanted <= _KEPT_SHARE * self._max_bytes:
                    break
                Path(path).unlink(missing_ok=True)
                used -= size
        return used


def _on_disk(size: int) -> int:
    return size + -size % _BLOCK_BYTES


def _listed(folder: str, names: re.Pattern[str]) -> list[os.DirEntry[str]]:
    """What a folder holds under names that only a cache gives. It never makes a link."""
    with os.scandir(folder) as found:
        return [each for each in found if names.fullmatch(each.name) and not each.is_symlink()]


def _wait_for(lock: Callable[[], object], seconds: float) -> bool:
    """Whether a lock that does not block could be taken within so long."""
    started = time.monotonic()
    while True:
        try:
            lock()
        except (BlockingIOError, PermissionError):
            if (waited := time.monotonic() - started) >= seconds:
                return False
            time.sleep(min(0.001 + waited / 10, 0.02))
        else:
            return True
