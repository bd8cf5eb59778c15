"""Indexes videos, a few to a task, here or on an executor."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import closing
from typing import NamedTuple

import numpy as np

from framefeed.datasets.parallel import TaskLostError
from framefeed.datasets.saved import records
from framefeed.datasets.saved.records import Record
from framefeed.datasets.saved.seals import NO_STAMP, Seal, stamp
from framefeed.errors import FramefeedError, SourceError
from framefeed.sources import Source, is_url
from framefeed.video.index import Evidence, VideoIndex
from framefeed.video.indexing import build_index
from framefeed.video.indexing.from_header import index_from_header
from framefeed.video.threads import usable_cores

_TASKS_AHEAD = 4  # for each worker
_HEADER_TABLES = ("offsets", "sizes", "frame_packets", "entries")


class Video(NamedTuple):
    key: int
    source: Source
    location: str
    earlier: list[bytes]  # records that may still describe it
    stamped: bool


class Outcome(NamedTuple):
    key: int
    record: bytes = b""
    reused: bool = False
    failure: str | None = None


class Task(NamedTuple):
    videos: list[Video]
    samples_done: int


def run_tasks(
    tasks: Iterable[Task], executor: Executor | None
) -> Iterator[tuple[list[Outcome], int]]:
    """The outcomes and `samples_done` of each task, in order."""
    if executor is None:
        yield from ((index_videos(videos), done) for videos, done in tasks)
        return
    ahead = _TASKS_AHEAD * getattr(executor, "workers", usable_cores())
    running: deque[tuple[Task, Future[list[Outcome]]]] = deque()
    try:
        for task in tasks:
            running.append((task, executor.submit(index_videos, task.videos)))
            while running and (len(running) > ahead or running[0][1].done()):
                first, future = running.popleft()
                yield _outcomes(first.videos, future, executor), first.samples_done
        while running:
            first, future = running.popleft()
            yield _outcomes(first.videos, future, executor), first.samples_done
    finally:
        for _, future in running:
            future.cancel()


def _outcomes(
    videos: list[Video], future: Future[list[Outcome]], executor: Executor
) -> list[Outcome]:
    """If a task loses its process, each of its videos is tried alone, to find the one to blame."""
    try:
        return future.result()
    except TaskLostError as error:
        if len(videos) == 1:
            return [Outcome(videos[0].key, failure=f"{videos[0].source.name}: {error}.")]
    alone = [([video], executor.submit(index_videos, [video])) for video in videos]
    return [outcome for each in alone for outcome in _outcomes(*each, executor)]


def index_videos(videos: list[Video]) -> list[Outcome]:
    outcomes = []
    for video in videos:
        try:
            with closing(video.source):
                outcomes.append(_index_video(video))
        except FramefeedError as error:
            outcomes.append(Outcome(video.key, failure=str(error)))
    return outcomes


def _index_video(video: Video) -> Outcome:
    key, source, location, earlier, stamped = video
    before = stamp(source, location)
    lasting = stamp(source, location, lasting=True) if stamped else NO_STAMP
    for data in earlier:
        old = Record.parse(memoryview(data))
        # Without a stamp, a seal is only glanced at; this is the time to be sure.
        if old is not None and before != NO_STAMP and old.describes(source, location):
            return Outcome(key, old.with_stamp(lasting), reused=True)
    index, header_tells_all = _best_index(source)
    ends = [(int(index.offsets[at]), int(index.sizes[at])) for at in (0, -1)]
    seal = Seal.of(source, ends if header_tells_all else None, thorough=not is_url(location))
    if stamp(source, location) != before:
        raise SourceError(f"{source.name}: it changed while it was indexed. Run the command again.")
    return Outcome(key, records.encode(index, lasting, seal))


def _best_index(source: Source) -> tuple[VideoIndex, bool]:
    """An index of every packet, and whether the MP4 header alone gives the same tables."""
    from_header = index_from_header(source, None)
    try:
        index = build_index(source, None, Evidence.PACKETS)
    except FramefeedError as error:
        if from_header is None or isinstance(error, SourceError):
            raise
        return from_header, True
    if from_header is None:
        return index, False
    if not np.array_equal(from_header.ticks, index.ticks):
        return from_header, True  # a damaged file must number its frames as it does unindexed
    pairs = ((getattr(from_header, name), getattr(index, name)) for name in _HEADER_TABLES)
    return index, all(np.array_equal(*pair) for pair in pairs)
