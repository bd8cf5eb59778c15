"""Goes through the reading of a remote sample without decoding, so that its bytes get fetched."""

from __future__ import annotations

import copy
import threading
from collections.abc import Hashable, Mapping, Sequence
from contextlib import closing
from functools import partial
from weakref import WeakValueDictionary

import numpy as np

from framefeed.datasets import Sample
from framefeed.datasets.formats.shards.fields import MemberFields
from framefeed.datasets.formats.sidecars import SidecarFields
from framefeed.datasets.sample import IndexTables
from framefeed.datasets.saved.checksums import as_spans
from framefeed.datasets.saved.index_file import SavedTables
from framefeed.datasets.saved.records import VideoRecord
from framefeed.loading.reading.clip_audio import read_audio
from framefeed.loading.reading.clip_frames import FrameChoice
from framefeed.loading.reading.result import Name
from framefeed.loading.reading.sample_reader import Request, SampleReader
from framefeed.sources import Source, is_url
from framefeed.sources.remote.fetched import CannotFetchAheadError
from framefeed.sources.source import Span
from framefeed.video.cache import IndexCache
from framefeed.video.decoding import planner
from framefeed.video.decoding.feeds import open_feed
from framefeed.video.index.building import build_index
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo

_PEEK_BYTES = 8  # the decoder may look this far into the packet after a run
_READ_ON = 16  # packets after a run, with which a cache pushes out the run's last frames


def is_remote(sample: object) -> bool:
    if not isinstance(sample, Sample):
        return False
    videos = sample.video.values() if isinstance(sample.video, Mapping) else [sample.video]
    return any(each.is_remote if isinstance(each, Source) else is_url(each) for each in videos)


class _FoundIndexes:
    """The indexes that a rehearsal has found or built, before the dataset's saved ones."""

    def __init__(self, saved: IndexTables | None) -> None:
        self._saved = saved
        self.by_key: dict[Hashable, VideoIndex] = {}

    def find(self, source: Source) -> VideoIndex | None:
        index = self.by_key.get(_key(source))
        return index if index is not None or self._saved is None else self._saved.find(source)


class Rehearsal:
    """Reads of remote samples what `reader` will. Many threads may use it at once.

    It calls no sampler or transform of the user's. It may guess, since a wrong guess only fetches
    bytes that go unused: the real read makes its own choice, and checks each file's version.
    """

    def __init__(self, reader: SampleReader) -> None:
        self._reader = reader
        self._built = IndexCache(reader.index_cache_bytes)  # by `_key`, and the last by identity
        self._checks_content = False  # whether the last saved index had to be proven by its bytes
        self._lock = threading.Lock()
        self._building: WeakValueDictionary[Hashable, threading.Semaphore] = WeakValueDictionary()

    def run(self, request: Request) -> Sample:
        """The sample to read in place of the request's, which knows its indexes."""
        sample = copy.copy(request.sample)
        if isinstance(sample.fields, MemberFields | SidecarFields):
            dict(sample.fields)  # they keep what they have read
        found, choice = _FoundIndexes(sample.index_tables), self._reader.choice_for(request)
        for name in sample.video_names:
            with closing(sample.open_source(name)) as source:
                if source.is_remote and source.compression:
                    raise CannotFetchAheadError
                if source.is_remote:
                    index = self._fetch_video(request, name, source, choice)
                    found.by_key[_key(source)] = index
        sample.index_tables = found
        return sample

    def _fetch_video(
        self, request: Request, name: Name, source: Source, choice: FrameChoice
    ) -> VideoIndex:
        fetch_clips = partial(self._fetch_clips, request, name, source, choice)
        guess = None
        # The answer to a request for packets tells the version too, which saves asking for it. But
        # what a cache lacks depends on the version.
        if self._reader.copies is None:
            if (guess := self._built.get(source.identity)) is not None:
                fetch_clips(guess, [])
            elif (record := _saved_record(request.sample, source)) is not None:
                guess = record.video_index()
                fetch_clips(guess, as_spans(record.content.ranges) if self._checks_content else [])
                self._checks_content = source.version is not None and not record.is_proven(source)
        index = self._index(request.sample, name, source)
        if guess is None or not np.array_equal(guess.offsets, index.offsets):
            fetch_clips(index, [])
        return index

    def _index(self, sample: Sample, name: Name, source: Source) -> VideoIndex:
        copies, key = self._reader.copies, _key(source)
        if copies is not None and (index := copies.index_of(source)) is not None:
            return index
        if (index := self._built.get(key) or sample.saved_index(name, source)) is not None:
            return index
        if source.version is None:
            return build_index(source)
        with self._lock:
            building = self._building.setdefault(key, threading.Semaphore())
        with building:  # other clips of the video wait for its index
            index = self._built.get(key) or build_index(source)
            with self._lock:
                self._built.put(key, index)
                self._built.put(source.identity, index)
        return index

    def _fetch_clips(
        self,
        request: Request,
        name: Name,
        source: Source,
        choice: FrameChoice,
        index: VideoIndex,
        more: list[Span],
    ) -> None:
        reader = self._reader
        video = IndexedVideo(source, index, backend="cpu", threads=1, display=reader.display)
        if (chosen := choice.foresee(name, video, request.draw.rng())) is None:
            return
        if reader.copies is None:
            frames = np.unique(chosen).tolist()
        else:
            frames = reader.copies.frames_to_convert(video, np.atleast_2d(chosen).tolist())
        _fetch_packets(source, index, frames, more, 0 if reader.copies is None else _READ_ON)
        if reader.audio is not None:  # only the demuxer knows where it lies
            with video:
                read_audio(video, chosen, reader.audio)


def _saved_record(sample: Sample, source: Source) -> VideoRecord | None:
    tables = sample.index_tables
    return next(tables.records(source), None) if isinstance(tables, SavedTables) else None


def _fetch_packets(
    source: Source, index: VideoIndex, frames: Sequence[int], more: list[Span], beyond: int
) -> None:
    runs = planner.join(planner.plan(index, frames))
    count = len(index.sizes)
    numbers = sorted({at for run in runs for at in range(run.start, min(run.stop + beyond, count))})
    if index.demuxed:
        with closing(open_feed(source, index)) as feed:
            for _ in feed.read(numbers):
                pass
        return
    starts = index.offsets[numbers]
    stops = starts + index.sizes[numbers] + _PEEK_BYTES
    source.fetch_ahead([*zip(starts.tolist(), stops.tolist(), strict=True), *more])


def _key(source: Source) -> Hashable:
    return source.identity, source.version, source.size
