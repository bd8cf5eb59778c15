"""`CopyReader`: fills clips from a cache, and converts the parts that it lacks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from framefeed._support.warning import warn
from framefeed.caching import entries
from framefeed.caching.converting import convert
from framefeed.caching.division import Division, VideoPart
from framefeed.caching.entries import DamagedEntryError
from framefeed.caching.frame_cache import Cache
from framefeed.caching.naming import SourceNames, let_settle
from framefeed.caching.playback import Playback
from framefeed.caching.store import EntryStore
from framefeed.errors import FramefeedError, OptionTypeError, VideoError
from framefeed.sources import Source
from framefeed.video.cache import FindIndex, IndexCache
from framefeed.video.decoding.clips import Clip
from framefeed.video.images.image_sequence import ImageSequence
from framefeed.video.images.still import decode_still
from framefeed.video.index.building import build_index
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo

_SHORT_VIDEO_FRAMES = 330

_Names: TypeAlias = dict[VideoPart, str]  # of entries


class CopyReader:
    """One process's use of a `Cache`. It keeps up to `index_bytes` of indexes in memory.

    `index_of` and `frames_to_convert` change nothing, and any thread may call them.
    """

    def __init__(self, cache: Cache, index_bytes: int) -> None:
        if not isinstance(cache, Cache):
            raise OptionTypeError(f"cache={cache!r:.200} must be a Cache, such as Cache(folder).")
        self.cache = cache
        self._store = EntryStore(cache.folder, cache.max_bytes)
        self._indexes = IndexCache(index_bytes)
        self._names = SourceNames()
        self._is_tidy = self._has_warned = False
        self.converted_frames = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return CopyReader, (self.cache, self._indexes.max_bytes)

    def index_of(self, source: Source) -> VideoIndex | None:
        """The index of the source as it is now, if the cache holds it."""
        if (name := self._names[source]) is None:
            return None
        if (index := self._indexes.get(name)) is not None:
            return index
        with suppress(DamagedEntryError):
            return entries.read_index(name, self._store.read(name))
        return None

    def find_index(self, saved_index: FindIndex, source: Source) -> VideoIndex | None:
        """The index from the cache, or else from `saved_index` or the video. It is then stored."""
        if not self._is_tidy:
            self._is_tidy = True
            self._store.tidy()
        if (name := self._names[source]) is None:
            self._warn_of_no_version(source)
            return saved_index(source)
        if (index := self.index_of(source)) is None:
            let_settle(source)
            index = saved_index(source) or build_index(source)
            if not _rests_on_name(source):
                return index
            self._store.write(name, entries.index_entry(name, index))
        self._indexes.put(name, index)
        return index

    def _warn_of_no_version(self, source: Source) -> None:
        if not (self._has_warned or isinstance(source, ImageSequence)):
            self._has_warned = True
            warn(
                f"{source.name}: nothing tells whether this large video has changed, so it is read "
                "without the cache. Give a path, or use a server that sends an ETag."
            )

    def frames_to_convert(self, video: IndexedVideo, clips: Sequence[Sequence[int]]) -> list[int]:
        """The source's frames that `fill` would decode to make the parts that these clips lack."""
        division = self._division(video)
        parts = sorted({part for clip in clips for part in division.parts_of(clip)})
        absent = self._absent(division, parts)
        absent += self._extras(video, division, absent)
        return sorted({frame for part in absent for frame in range(part.start, part.stop)})

    def fill(self, video: IndexedVideo, clips: Sequence[Clip]) -> set[int]:
        """As `video.fill`. It returns the numbers of the clips that the cache did not hold."""
        division = self._division(video)
        playback = Playback(video, division, clips)
        parts = sorted(playback.served)
        names = {}
        for part, name in zip(parts, division.names(parts), strict=True):
            if name is None:
                playback.from_source.update(playback.served[part])
            else:
                names[part] = name
        if absent := self._play_stored(playback, names):
            first = min(absent)
            with self._store.claim(division.stretch_name(first) or absent[first]):
                # Another process may have made them while this one waited.
                self._convert(video, division, playback, self._play_stored(playback, absent))
        if playback.from_source:
            video.fill([clips[number] for number in playback.from_source])
        return playback.from_source.union(*(playback.served[part] for part in absent))

    def _play_stored(self, playback: Playback, names: _Names) -> _Names:
        """Returns the parts that are absent or damaged."""
        absent = {}
        for part, name in names.items():
            try:
                playback.play(part, name, self._store.read(name))
            except DamagedEntryError:
                absent[part] = name
        return absent

    def _convert(
        self, video: IndexedVideo, division: Division, playback: Playback, needed: _Names
    ) -> None:
        """Make and play the needed parts, and make any extra ones, in one pass over the source."""
        for part in sorted({*needed, *self._extras(video, division, list(needed))}):
            if name := needed.get(part):
                playback.play(part, name, self._make(video, division, part, name))
            elif not self._store.is_full and (name := division.names([part])[0]):
                with suppress(FramefeedError):  # no sample has asked for it
                    self._make(video, division, part, name)

    def _division(self, video: IndexedVideo) -> Division:
        return Division(video, self._names[video.source], self.cache.short_side)

    def _make(self, video: IndexedVideo, division: Division, part: VideoPart, name: str) -> bytes:
        let_settle(video.source, part.start)
        movie = convert(video, part, division.size)
        self.converted_frames += 0 if movie is None else part.stop - part.start
        entry = entries.part_entry(name, movie)
        if division.names([part]) == [name]:  # an image is opened anew, and may have changed
            self._store.write(name, entry)
        return entry

    def _absent(self, division: Division, parts: list[VideoPart]) -> list[VideoPart]:
        names = zip(parts, division.names(parts), strict=True)
        return [part for part, name in names if name and name not in self._store]

    def _extras(
        self, video: IndexedVideo, division: Division, needed: list[VideoPart]
    ) -> list[VideoPart]:
        """Parts that are cheaper to convert along with the needed ones than when their turn comes.

        In a long video, that waits until a second read has come to the same stretch.
        """
        extras: set[VideoPart] = set()
        for part in () if self._store.is_full else needed:
            near = [each for each in division.neighbours(part) if each not in needed]
            absent = self._absent(division, near)
            if len(video) <= _SHORT_VIDEO_FRAMES or len(absent) < len(near):
                extras.update(absent)
        return sorted(extras)


def _rests_on_name(source: Source) -> bool:
    """Whether the source's name covers all that its index was built from."""
    if isinstance(source, ImageSequence):
        try:
            decode_still(source.image(0))
        except VideoError:  # so the size is that of a later image
            return False
    return True
