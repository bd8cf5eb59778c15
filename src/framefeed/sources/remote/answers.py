"""What every kind of storage answers to a request for a range."""

from __future__ import annotations

import re
from typing import Any, NamedTuple, TypeAlias

from framefeed.sources.remote.policy import RequestRefusedError, TryAgainError, time_limit

_CONTENT_RANGE = re.compile(r"bytes[ =](?:(\d+)-(\d+)|\*)/(\d+|\*)")
_WORTH_KEEPING = 4 << 10  # of a broken transfer; less counts as a failed attempt


class RemoteVersion(NamedTuple):
    size: int | None
    tag: str | None  # changes with the content


# The start of a range or all of it, or None if the server offers only the whole file.
RangeResponse: TypeAlias = tuple[RemoteVersion, bytes | None]


def stated_span(stated: str, start: int, stop: int) -> tuple[int | None, int]:
    """The size of the file, and how much of the range an answer with this Content-Range holds."""
    found = _CONTENT_RANGE.fullmatch(stated.strip())
    if not found or found[1] is None or not int(found[1]) == start <= int(found[2]):
        raise RequestRefusedError(f"asked for bytes from {start}, the server sends {stated!r:.60}")
    return None if found[3] == "*" else int(found[3]), min(int(found[2]) + 1, stop) - start


async def read_body(stream: Any, length: int) -> bytes:
    """`length` bytes or, if the connection breaks, a useful part of them."""
    import asyncio

    parts, count, seconds = [], 0, time_limit()
    try:
        while count < length:
            async with asyncio.timeout(seconds):
                part = await stream.read(length - count)
            if not part:
                raise TryAgainError("the connection was closed early")
            parts.append(part)
            count += len(part)
    except Exception:
        if count < _WORTH_KEEPING:
            raise
    return b"".join(parts)
