"""The one cache of open videos and their indexes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

from framefeed._support.cores import default_threads
from framefeed.backends import backend_for, backend_name
from framefeed.sources import Source
from framefeed.video.decoder import VideoDecoder, decoder_of
from framefeed.video.display import AS_STORED, Display
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo

# A saved index up to this size is quick to load again, so such indexes get little of the room.
_SMALL_INDEX_BYTES = 256 << 10
_SMALL_INDEX_SHARE = 16

FindIndex: TypeAlias = Callable[[Source], VideoIndex | None]


class IndexCache:
    """Indexes of at most `max_bytes` in all. The one that was put longest ago goes first."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._bytes = 0
        self._entries: OrderedDict[Hashable, tuple[VideoIndex, int]] = OrderedDict()

    def get(self, key: Hashable) -> VideoIndex | None:
        entry = self._entries.get(key)
        return None if entry is None else entry[0]

    def put(self, key: Hashable, index: VideoIndex) -> None:
        known, known_size = self._entries.pop(key, (None, 0))
        size = known_size if known is index else index.nbytes
        self._bytes -= known_size
        if size <= self.max_bytes:
            self._entries[key] = index, size
            self._bytes += size
        while self._bytes > self.max_bytes:
            self._bytes -= self._entries.popitem(last=False)[1][1]


class BorrowedVideo(NamedTuple):
    """A video that one user has to itself until it goes back to the cache."""

    video: IndexedVideo
    key: Hashable | None  # None if nothing can tell whether the source has changed
    settings: tuple[str, int]  # the back end and the number of threads
    small_saved_index: VideoIndex | None


class VideoCache:
    """Saves indexing a video again, and decoding again up to where its last user stopped.

    It keeps up to `index_bytes` of indexes, and the videos that were paused last. These hold
    their decoders but no files. Nothing is used again once its source has changed, and a pickled
    cache arrives empty. Threads may share a cache only if it keeps no indexes.
    """

    def __init__(self, index_bytes: int = 0, display: Display = AS_STORED) -> None:
        self.display = display
        self._index_bytes = index_bytes
        self._small_indexes = IndexCache(index_bytes // _SMALL_INDEX_SHARE)
        self._indexes = IndexCache(index_bytes - self._small_indexes.max_bytes)
        # Popping gives an entry to one thread only. A lock could deadlock in `__del__`.
        self._paused: dict[Hashable, BorrowedVideo] = {}

    def open(
        self, source: Source, saved_index: FindIndex, backend: str | None, threads: int | None
    ) -> VideoDecoder:
        """A decoder that owns `source`. Closing it pauses the video for the next caller."""
        borrowed = self.borrow(source, saved_index, backend, threads)
        return decoder_of(borrowed.video, lambda video: self.give_back([borrowed], pause=[video]))

    def borrow(
        self, source: Source, saved_index: FindIndex, backend: str | None, threads: int | None
    ) -> BorrowedVideo:
        """The video of `source`, which is no longer the caller's to close.

        `saved_index(source)` is asked only if the cache knows nothing of the video.
        """
        settings = backend_name(backend), threads or default_threads()
        try:
            version = source.version
            key = None if version is None else (source.identity, version)
            if paused := self._paused.pop(key, None):
                if paused.settings == settings:
                    source.close()
                    return paused
                paused.video.close()
            index, small = self._indexes.get(key), None
            if index is None:
                index = small = self._small_indexes.get(key)
            if index is None:
                index = saved_index(source)
                if (
                    index is not None
                    and index.nbytes <= _SMALL_INDEX_BYTES
                    and not index.info.is_revised
                ):
                    small = index
            video = IndexedVideo(
                source, index, backend=backend, threads=threads, display=self.display
            )
        except BaseException:
            source.close()
            raise
        return BorrowedVideo(video, key, settings, small)

    def give_back(
        self,
        videos: Iterable[BorrowedVideo],
        pause: Collection[IndexedVideo] = (),
        *,
        keep_paused: bool = False,
    ) -> None:
        """Close `videos`, except for those in `pause`.

        The videos that were paused before are closed too, unless `keep_paused` is set.
        """
        for stale in [] if keep_paused else list(self._paused):
            if paused := self._paused.pop(stale, None):
                paused.video.close()
        for borrowed in videos:
            video, key, (backend, _), small_saved_index = borrowed
            # The index is taken only now, since decoding may have corrected it.
            if key and self._index_bytes:
                is_small = video.index is small_saved_index
                (self._small_indexes if is_small else self._indexes).put(key, video.index)
            # A device has too few decoders for one to be kept idle.
            if key and video in pause and backend_for(backend).in_host_memory:
                video.pause()
                self._paused[key] = borrowed
            else:
                video.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return VideoCache, (self._index_bytes, self.display)
