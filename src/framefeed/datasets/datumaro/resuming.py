"""Lets a loop that opens one frame item after another decode their video once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable
from typing import Any

from framefeed.backends import backend_name
from framefeed.sources import Source
from framefeed.video import VideoDecoder
from framefeed.video.index import VideoIndex
from framefeed.video.reader import FrameReader
from framefeed.video.threads import default_threads


class LastReader:
    """Keeps the index and the position of the decoder that was closed last, but not its file."""

    def __init__(self) -> None:
        # At most one. Popping needs no lock, and gives it to one thread only.
        self._kept: list[tuple[Hashable, Source, FrameReader]] = []

    def open(
        self,
        source: Source,
        saved_index: Callable[[], VideoIndex | None],
        backend: str | None,
        threads: int | None,
    ) -> VideoDecoder:
        """A decoder that owns `source`, and goes on from the last one if that was its like."""
        if backend_name(backend) != "CPU" or source.fingerprint is None:
            return VideoDecoder._from_index(source, saved_index(), backend=backend, threads=threads)
        key = source.name, source.revision, threads or default_threads()
        reader = None
        with contextlib.suppress(IndexError):
            kept_key, kept_source, kept = self._kept.pop()
            if kept_key == key:
                source.close()
                source, reader = kept_source, kept
            else:
                kept.close()
        index = saved_index() if reader is None else reader.index
        video = _Resumable._from_index(source, index, backend="CPU", threads=threads)
        video._reader, video._home = reader or video._reader, (self._kept, key)
        return video

    def __reduce__(self) -> tuple[Any, ...]:
        return LastReader, ()


class _Resumable(VideoDecoder):
    _home: tuple[list[tuple[Hashable, Source, FrameReader]], Hashable] | None = None

    def close(self) -> None:
        if self._closed:  # its source may be another decoder's by now
            return
        reader = self._reader
        if self._home is not None:
            self._reader = FrameReader(self._source, reader.index, 1)
        super().close()
        if self._home is not None:
            kept, key = self._home
            kept[:] = [(key, self._source, reader)]
