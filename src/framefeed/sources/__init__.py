"""Byte ranges from a path, buffer or file object."""

from __future__ import annotations

import os
from typing import Any, BinaryIO, TypeAlias

from framefeed.errors import OptionTypeError
from framefeed.sources.base import Source
from framefeed.sources.local import BufferSource, FileObjectSource, FileSource
from framefeed.sources.stream import GuardedStream

SourceLike: TypeAlias = (
    "str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Source"
)

__all__ = ["BufferSource", "FileSource", "GuardedStream", "Source", "SourceLike", "as_source"]


def as_source(source: Any) -> Source:
    """Wrap what a user passed in a source that the caller owns and closes. No file is opened."""
    if isinstance(source, Source):
        return source.copy()
    if isinstance(source, str | os.PathLike):
        return FileSource(os.fsdecode(source))
    try:
        return BufferSource(source)
    except TypeError:
        pass
    if hasattr(source, "read"):
        return FileObjectSource.wrap(source)
    raise OptionTypeError(
        f"A video source must be a path, URL, bytes or binary file, not {type(source).__name__}."
    )
