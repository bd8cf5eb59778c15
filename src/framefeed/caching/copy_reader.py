"""`CopyReader`: fills clips from a cache, and converts the parts that it lacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from av import VideoFrame

from framefeed._support.warning import warn
from framefeed.backends import CpuChannel
from framefeed.caching import entries
from framefeed.caching.converting import can_copy, convert
from framefeed.caching.division import Division, VideoPart
from framefeed.caching.entries import DamagedEntryError, PartPackets
from framefeed.caching.frame_cache import Cache
from framefeed.caching.naming import let_settle, name_of
from framefeed.caching.store import EntryStore
from framefeed.errors import FramefeedError, OptionTypeError, VideoError
from framefeed.pixels import FrameWriter, Geometry
from framefeed.sources import Source
from framefeed.video.cache import FindIndex, IndexCache
from framefeed.video.decoding.clips import Clip, places_in
from framefeed.video.images.image_sequence import ImageSequence
from framefeed.video.images.still import decode_still
from framefeed.video.index.building import build_index
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo

_SHORT_VIDEO_FRAMES = 330

_Places: TypeAlias = dict[int, list[tuple[FrameWriter, int]]]  # by frame; see `places_in`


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
        self._names: WeakKeyDictionary[Source, str | None] = WeakKeyDictionary()
        self._is_tidy = self._has_warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return CopyReader, (self.cache, self._indexes.max_bytes)

    def _name_of(self, source: Source) -> str | None:
        if source not in self._names:
            self._names[source] = name_of(source)
        return self._names[source]

    def index_of(self, source: Source) -> VideoIndex | None:
        """The index of the source as it is now, if the cache holds it."""
        if (name := self._name_of(source)) is None:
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
        if (name := self._name_of(source)) is None:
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
        served: dict[VideoPart, list[int]] = defaultdict(list)  # the numbers of each part's clips
        exact = {number for number, clip in enumerate(clips) if not can_copy(video, clip.pixels)}
        for number, clip in enumerate(clips):
            for part in () if number in exact else division.parts_of(clip.indices):
                served[part].append(number)
        parts = sorted(served)
        names = dict(zip(parts, division.names(parts), strict=True))
        upright = Geometry(video.geometry.height, video.geometry.width)
        places = [places_in([clip], upright, FrameWriter) for clip in clips]

        def play(part: VideoPart, name: str, entry: bytes) -> None:
            wanted: _Places = {}
            for number in served[part]:
                for frame, own in places[number].items():
                    if part.start <= frame < part.stop:
                        wanted.setdefault(frame - part.start, []).extend(own)
            if (packets := entries.read_part(name, entry, wanted)) is None:
                exact.update(served[part])
            else:
                _decode(video.name, packets, wanted)

        absent = []
        for part, name in names.items():
            try:
                if name is None:
                    exact.update(served[part])
                else:
                    play(part, name, self._store.read(name))
            except DamagedEntryError:
                absent.append(part)
        if absent:
            extras = [part for part in self._extras(video, division, absent) if part not in names]
            names |= zip(extras, division.names(extras), strict=True)
            for part in sorted(absent + extras):
                name = str(names[part])
                if part in served:
                    play(part, name, self._make(video, division, part, name))
                elif not self._store.is_full:
                    with suppress(FramefeedError):  # no sample has asked for it
                        self._make(video, division, part, name)
        if exact:
            video.fill([clips[number] for number in exact])
        return exact.union(*(served[part] for part in absent))

    def _division(self, video: IndexedVideo) -> Division:
        return Division(video, self._name_of(video.source), self.cache.short_side)

    def _make(self, video: IndexedVideo, division: Division, part: VideoPart, name: str) -> bytes:
        entry = entries.part_entry(name, convert(video, part, division.size))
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


def _decode(name: str, part: PartPackets, wanted: _Places) -> None:
    """Write the wanted frames of a part, whose packets are known to be sound."""

    def write(pictures: list[VideoFrame]) -> None:
        for picture in pictures:
            for writer, position in wanted.pop(picture.pts or 0, ()):
                writer.write(picture, position)

    with closing(CpuChannel(part.spec)) as channel:
        for frame, packet in part.packets:
            write(channel.send(packet, frame))
        write(channel.drain())
    if wanted:
        raise MemoryError(f"{name}: its copy cannot be decoded, most likely for lack of memory.")
