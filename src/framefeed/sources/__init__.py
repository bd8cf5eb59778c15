"""Byte ranges from a path, URL, buffer or file object."""

from __future__ import annotations

import os
from collections.abc import Hashable
from typing import Any, BinaryIO, TypeAlias
from urllib.parse import unquote

from framefeed.errors import OptionTypeError
from framefeed.sources.guarded_stream import GuardedStream
from framefeed.sources.local import BufferSource, FileObjectSource, FileSource, ObjectIdentity
from framefeed.sources.remote import RemoteSource, glob_urls, is_url, redact
from framefeed.sources.source import Source

SourceLike: TypeAlias = (
    "str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Source"
)


def as_source(source: Any) -> Source:
    """Wrap what a user passed in a source that the caller owns and closes. No file is opened."""
    if isinstance(source, Source):
        return source.copy()
    if is_url(source):
        return _url_source(source)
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


def identity_of(video: Any) -> Hashable:
    """The `Source.identity` of what a user passed, without copying a buffer or reading a file."""
    if isinstance(video, str | os.PathLike):
        video = as_source(video)
    return video.identity if isinstance(video, Source) else ObjectIdentity(video)


def _url_source(url: str) -> Source:
    if not url.startswith("file://"):
        return RemoteSource(url)
    path = url.removeprefix("file://").removeprefix("localhost")
    # `Path.as_uri` escapes a path, and fsspec does not.
    return FileSource(path if os.path.lexists(path) else unquote(path, errors="surrogateescape"))
