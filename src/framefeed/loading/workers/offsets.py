"""Gives a forked worker a position of its own in each file that the caller is reading.

A fork shares those positions. A dataset that holds a `TarFile` or `ZipFile` would then seek in
one worker and read in another, and get bytes from the wrong place.
"""

from __future__ import annotations

import fcntl
import os
import stat
from contextlib import suppress

_DESCRIPTORS = "/proc/self/fd"


def read_positions() -> dict[int, int]:
    """By descriptor, the position in each regular file that is open only for reading."""
    positions = {}
    for descriptor in map(int, os.listdir(_DESCRIPTORS) if os.path.isdir(_DESCRIPTORS) else []):
        with suppress(OSError):
            if _is_read_only_file(descriptor):
                positions[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return positions


def reopen(positions: dict[int, int]) -> None:
    """In the child. The positions are from before the fork, as the caller may have moved on."""
    for descriptor, position in positions.items():
        with suppress(OSError):
            if _is_read_only_file(descriptor):  # another thread may have used the number again
                with open(f"{_DESCRIPTORS}/{descriptor}", "rb", buffering=0) as own:
                    own.seek(position)
                    os.dup2(own.fileno(), descriptor, os.get_inheritable(descriptor))


def _is_read_only_file(descriptor: int) -> bool:
    is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    return is_read_only and stat.S_ISREG(os.fstat(descriptor).st_mode)
