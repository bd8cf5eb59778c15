"""Cells as ranges of seconds or of frames."""

import math
import re
from typing import Any

from framefeed.datasets.formats.rows.roles import Roles

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d*)?)")


def span_columns(roles: Roles) -> tuple[Any, Any, bool]:
    """The columns of start and end, and whether they count frames."""
    if (frames := (roles.get("start_frame"), roles.get("end_frame"))) != (None, None):
        return *frames, True
    return roles.get("start"), roles.get("end"), False


def span_of(start: Any, end: Any, in_frames: bool) -> Any:
    """Two cells as a range, or None if both are empty. Raises ValueError."""
    first, last = as_number(start), as_number(end)
    if first is None and last is None:
        return None
    first, shortest = first or 0.0, 1 if in_frames else 0
    if not 0 <= first < math.inf or (last is not None and last < first + shortest):
        raise ValueError(f"the span from {start!r} to {end!r} is empty or negative")
    if in_frames and (first % 1 or (last or 0) % 1):
        raise ValueError(f"the frames from {start!r} to {end!r} are not whole numbers")
    return (int(first), last and int(last)) if in_frames else (first, last)


def as_number(cell: Any) -> float | None:
    if cell is None or not (text := str(cell).strip()):
        return None
    try:
        return None if math.isnan(number := float(text)) else number
    except ValueError:
        pass
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    if re.fullmatch(r"\d+,(\d\d?|\d{4,})", text):  # three digits could be thousands
        return float(text.replace(",", "."))
    raise ValueError(f"{cell!r:.80} is neither a number nor HH:MM:SS.ff")
