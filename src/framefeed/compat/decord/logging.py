"""decord's control of FFmpeg's messages."""

from __future__ import annotations

QUIET, PANIC, FATAL, ERROR, WARNING, INFO, VERBOSE, DEBUG, TRACE = range(-8, 64, 8)
CRITICAL = FATAL


def set_level(lvl: int = ERROR) -> None:
    """Has no effect: framefeed raises errors, and FFmpeg prints nothing."""
