"""Cells as ranges of seconds or of frames."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d*)?)")


def are_spans(starts: Any, ends: Any, kind: Callable[[str], float]) -> bool:
    """Whether it shows at a glance that `span_of` would take every pair."""
    try:
        firsts, lasts = [*map(kind, map(str, starts))], map(kind, map(str, ends))
        return all(map(operator.lt, firsts, lasts)) and min(firsts) >= 0
    except (ValueError, TypeError):
        return False


def span_of(start: Any, end: Any, in_frames: int) -> Any:
    """Two cells as a range, or None if both are empty. Raises ValueError."""
    first, last = _number(start), _number(end)
    if first is None and last is None:
        return None
    first = first or 0.0
    if (
        not 0 <= first <= (math.inf if last is None else last - bool(in_frames))
        or first == math.inf
    ):
        raise ValueError(f"the span from {start!r} to {end!r} is empty or negative")
    if in_frames and (first % 1 or (last or 0) % 1):
        raise ValueError(f"the frames from {start!r} to {end!r} are not whole numbers")
    return (int(first), last and int(last)) if in_frames else (first, last)


def _number(cell: Any) -> float | None:
    try:
        return None if cell in ("", None) or math.isnan(number := float(cell)) else number
    except (ValueError, TypeError, OverflowError):
        if clock := _CLOCK.fullmatch(text := str(cell).strip()):
            return (
                int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
            )
        if re.fullmatch(r"\d+,(\d\d?|\d{4,})", text):  # three digits could be thousands
            return float(text.replace(",", "."))
        if text:
            raise ValueError(f"{cell!r:.80} is neither a number nor HH:MM:SS.ff") from None
        return None
