"""Indexes videos, a few to a task, here or on an executor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from framefeed._support.jobs import TaskLostError
from framefeed._support.mapping import ordered_map
from framefeed.datasets.saved import records
from framefeed.datasets.saved.checksums import NO_STAMP, Seal, stamp
from framefeed.datasets.saved.records import Record
from framefeed.errors import FramefeedError, SourceError
from framefeed.sources import Source, is_url
from framefeed.video.index.building import build_index
from framefeed.video.index.from_header import index_from_header
from framefeed.video.index.tables import Evidence, VideoIndex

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
        return map(index_videos, tasks)
    return ordered_map(executor, index_videos, tasks, partial(_lost, executor), ahead=_TASKS_AHEAD)


def _lost(executor: Executor, task: Task, error: TaskLostError) -> tuple[list[Outcome], int]:
    """If a task loses its process, each of its videos is tried alone, to find the one to blame."""
    videos, done = task
    if len(videos) == 1:
        return [Outcome(videos[0].key, failure=f"{videos[0].source.name}: {error}.")], done
    results = run_tasks((Task([video], done) for video in videos), executor)
    return [outcome for outcomes, _ in results for outcome in outcomes], done


def index_videos(task: Task) -> tuple[list[Outcome], int]:
    outcomes = []
    for video in task.videos:
        try:
            with closing(video.source):
                outcomes.append(_index_video(video))
        except FramefeedError as error:
            outcomes.append(Outcome(video.key, failure=str(error)))
    return outcomes, task.samples_done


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
