"""The warning that a stream has gone to the CPU."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_told: ContextVar[set[str] | None] = ContextVar("told", default=None)


class BackendWarning(UserWarning):
    """The chosen device cannot decode a stream, so the CPU does."""


def warn_of_fallback(name: str, backend: str, reason: str) -> None:
    told, more = _told.get(), ""
    if told is not None:
        if reason in told:
            return
        told.add(reason)
        more = " So are others like it, without a further warning."
    warnings.warn(
        f"{name}: {backend} cannot take this stream ({reason}), so it is decoded on the CPU.{more}",
        BackendWarning,
        stacklevel=_callers_level(),
    )


@contextmanager
def once_for_each_reason(told: set[str]) -> Iterator[None]:
    """For a dataset, in which thousands of files may share a reason. `told` collects them."""
    token = _told.set(told)
    try:
        yield
    finally:
        _told.reset(token)


def _callers_level() -> int:
    frame: FrameType | None = sys._getframe(1)
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("framefeed."):
        frame, level = frame.f_back, level + 1
    return level
