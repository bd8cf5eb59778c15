"""decord's exceptions, and the checks that its readers share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed.errors import (
    DamagedFrameError,
    FramefeedError,
    FrameNotFoundError,
    OptionError,
    SourceError,
)

DECORDError = FramefeedError
DECORDLimitReachedError = DamagedFrameError


class _AssertedError(OptionError, AssertionError):
    """An argument that decord checks with `assert`."""


class _UnreadableError(SourceError, RuntimeError):
    """decord's callers catch a missing file as a RuntimeError."""


def require(condition: object, message: str) -> None:
    """Refuse an argument with an error that is also decord's AssertionError."""
    if not condition:
        raise _AssertedError(message)


@contextmanager
def opening(uri: Any) -> Iterator[Any]:
    """Yield what to open. A file object is read whole, since decord's callers then close it."""
    try:
        yield uri.read() if hasattr(uri, "read") else uri
    except SourceError as error:
        raise _UnreadableError(str(error)) from error


def checked_indices(name: str, indices: Any, count: int, unit: str) -> NDArray[np.int64]:
    """Indices in [0, count), in the shape given; floats are truncated."""
    if isinstance(indices, slice):
        return np.arange(*indices.indices(count), dtype=np.int64)
    given = np.asarray(indices).astype(np.int64)
    outside = given[(given < -count) | (given >= count)]
    if outside.size:
        raise FrameNotFoundError(
            f"{name}: {unit} {outside[0]} requested, but there are {count}. Use an index from "
            f"{-count} to {count - 1}."
        )
    return np.where(given < 0, given + count, given)
