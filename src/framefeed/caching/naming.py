"""Names a source's content, so that a changed source never finds the copies of an earlier one."""

from __future__ import annotations

import hashlib
import os
import platform
import time
from contextlib import closing, suppress
from functools import lru_cache
from weakref import WeakKeyDictionary

import av

from framefeed.datasets.saved.checksums import changed_since
from framefeed.errors import SourceNotFoundError
from framefeed.sources import BufferSource, ObjectIdentity, Source
from framefeed.video.images.image_sequence import ImageSequence
from framefeed.video.index.revisions import REVISION

_ENCODING = 2  # it must rise whenever the same frames would be encoded otherwise
BUILD = f"{platform.machine()} {av.__version__} {av.ffmpeg_version_info} {REVISION} {_ENCODING}"
"""Another build may index or encode the same frames otherwise, and so has entries of its own."""

MAX_HASHED_BYTES = 64 << 20
_CHUNK_BYTES = 4 << 20
_SETTLING_STEP_SECONDS = 0.01


class SourceNames:
    """Remembers the names of open sources, and of the last few long videos in memory."""

    def __init__(self) -> None:
        self._open: WeakKeyDictionary[Source, str | None] = WeakKeyDictionary()
        self._name_of_bytes = lru_cache(4)(lambda held: _name_of_content(BufferSource(held.given)))

    def __getitem__(self, source: Source) -> str | None:
        if source not in self._open:
            held = source.identity
            is_fixed = isinstance(held, ObjectIdentity) and isinstance(held.given, bytes)
            is_long = is_fixed and source.size > _CHUNK_BYTES
            self._open[source] = self._name_of_bytes(held) if is_long else _name_of(source)
        return self._open[source]


def _name_of(source: Source) -> str | None:
    """32 hexadecimal digits that change with the content, or None where nothing cheap can tell.

    A stored file is known by its place and version, and anything else by a hash of all its bytes.
    An image sequence's name covers only what its index rests on; see `name_of_image`.
    """
    if isinstance(source, ImageSequence):
        first = name_of_image(source, 0)
        return None if first is None else _digest("images", first, len(source), source.rate)
    identity = source.identity
    if isinstance(identity, str) and (version := source.version) is not None:
        return _digest("stored", identity, version)
    return _name_of_content(source) if source.size <= MAX_HASHED_BYTES else None


def name_of_image(sequence: ImageSequence, frame: int) -> str | None:
    """The name of one image's content, or None if it is missing."""
    with suppress(SourceNotFoundError), closing(sequence.image(frame)) as image:
        return _name_of(image)
    return None


def let_settle(source: Source, frame: int = 0) -> None:
    """Wait, if a file is so new that its clock would not show a second change. That is brief.

    Of an image sequence, the file is that of `frame`.
    """
    if isinstance(source, ImageSequence):
        source = source.image(frame)
    if source.location is None or source.is_remote:
        return
    with suppress(OSError):
        status = os.stat(source.location)
        while status.st_ctime_ns <= (now := time.time_ns()) and changed_since(status, now):
            time.sleep(_SETTLING_STEP_SECONDS)


def _name_of_content(source: Source) -> str:
    content = hashlib.sha256()
    for offset in range(0, source.size, _CHUNK_BYTES):
        content.update(source.read(offset, _CHUNK_BYTES))
    return _digest("content", content.hexdigest())


def _digest(*parts: object) -> str:
    text = "\0".join(map(str, (BUILD, *parts)))
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]
