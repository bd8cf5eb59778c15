"""Lets a loop that opens one frame item after another decode their video once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable
from typing import Any

from framefeed._support.cores import default_threads
from framefeed.backends import backend_name
from framefeed.sources import Source
from framefeed.video import VideoDecoder
from framefeed.video.decoder import decoder_of
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo


class LastReader:
    """Keeps the index and the position of the decoder that was closed last, but not its file."""

    def __init__(self) -> None:
        # At most one. Popping needs no lock, and gives it to one thread only.
        self._kept: list[tuple[Hashable, IndexedVideo]] = []

    def open(
        self,
        source: Source,
        saved_index: Callable[[], VideoIndex | None],
        backend: str | None,
        threads: int | None,
    ) -> VideoDecoder:
        """A decoder that owns `source`, and goes on from the last one if that was its like."""
        if backend_name(backend) != "CPU" or source.fingerprint is None:
            return decoder_of(IndexedVideo(source, saved_index(), backend=backend, threads=threads))
        key = source.name, source.revision, threads or default_threads()

        def keep(video: IndexedVideo) -> None:
            video.pause()
            self._kept[:] = [(key, video)]

        with contextlib.suppress(IndexError):
            kept_key, kept = self._kept.pop()
            if kept_key == key:
                source.close()
                return decoder_of(kept, keep)
            kept.close()
        return decoder_of(IndexedVideo(source, saved_index(), backend="CPU", threads=threads), keep)

    def __reduce__(self) -> tuple[Any, ...]:
        return LastReader, ()
