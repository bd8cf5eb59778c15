"""The one way to warn."""

from __future__ import annotations

import inspect
import warnings
from functools import cache

from framefeed._support.terminal import escaped


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code that called into framefeed, however deep this is."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("framefeed."):
        frame, level = frame.f_back, level + 1
    warnings.warn(escaped(message), category, stacklevel=level)


@cache
def warn_once(message: str) -> None:
    """`warn`, unless this process has given this message already."""
    warn(message)
