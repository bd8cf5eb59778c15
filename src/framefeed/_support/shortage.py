"""Tells this process's lack of memory or file descriptors from a fault in the data."""

from __future__ import annotations

import errno
import mmap
import sys

import av

_SHORTAGES = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOMEM})
_LARGEST_FFMPEG_ALLOCATION = 2**31 - 1


def can_allocate(size: int) -> bool:
    """Whether the system would grant `size` more bytes now. No page is touched."""
    try:
        mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE).close()
    except (OSError, MemoryError):
        return False
    return True


def is_shortage(error: BaseException) -> bool:
    """Whether an error, or one that it wraps, says that memory or descriptors ran out."""
    seen = {id(sys.exception())} - {id(error)}  # what the caller is handling is another matter
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        if isinstance(cause, av.FFmpegError) and cause.errno == errno.ENOMEM:
            # FFmpeg says the same of a damaged header that asks for an absurd amount.
            return not can_allocate(_LARGEST_FFMPEG_ALLOCATION)
        if isinstance(cause, MemoryError) or getattr(cause, "errno", None) in _SHORTAGES:
            return True
        seen.add(id(cause))
        cause = cause.__cause__ or cause.__context__
    return False
