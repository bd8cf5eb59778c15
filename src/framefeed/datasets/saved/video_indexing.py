"""Indexes videos, a few to a task, here or on an executor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from framefeed._support.job_pool import JobPool
from framefeed._support.jobs import TaskLostError
from framefeed.datasets.saved import records
from framefeed.datasets.saved.checksums import NO_VERSION, ContentChecksums, version_digest
from framefeed.datasets.saved.records import VideoRecord
from framefeed.errors import FramefeedError, SourceError
from framefeed.sources import Source
from framefeed.video.index.building import build_index
from framefeed.video.index.from_header import index_from_header
from framefeed.video.index.revisions import REVISION
from framefeed.video.index.tables import Evidence, VideoIndex

_TASKS_AHEAD = 4  # for each worker
_HEADER_TABLES = ("offsets", "sizes", "frame_packets", "entries")


class VideoToIndex(NamedTuple):
    key: int
    source: Source
    earlier: list[bytes]  # records that may still describe it
    for_pack: bool  # whose index holds no versions


class IndexingResult(NamedTuple):
    key: int
    record: bytes = b""
    reused: bool = False
    failure: str | None = None


class IndexingTask(NamedTuple):
    videos: list[VideoToIndex]
    samples_done: int


_TaskResults: TypeAlias = tuple[list[IndexingResult], int]


def run_tasks(tasks: Iterable[IndexingTask], pool: JobPool) -> Iterator[_TaskResults]:
    """The results and `samples_done` of each task, in order."""
    return pool.map(_run_task, tasks, partial(_lost, pool), ahead=_TASKS_AHEAD)


def _lost(pool: JobPool, task: IndexingTask, error: TaskLostError) -> _TaskResults:
    """If a task loses its process, each of its videos is tried alone, to find the one to blame."""
    videos, done = task
    if len(videos) == 1:
        return [IndexingResult(videos[0].key, failure=f"{videos[0].source.name}: {error}.")], done
    alone = run_tasks((IndexingTask([video], done) for video in videos), pool)
    return [result for results, _ in alone for result in results], done


def _run_task(task: IndexingTask) -> _TaskResults:
    results = []
    for video in task.videos:
        try:
            with closing(video.source):
                results.append(_index_video(video))
        except FramefeedError as error:
            results.append(IndexingResult(video.key, failure=str(error)))
    return results, task.samples_done


def _index_video(video: VideoToIndex) -> IndexingResult:
    key, source, earlier, for_pack = video
    before = version_digest(source)
    version = NO_VERSION if for_pack else version_digest(source, settled=True)
    for data in earlier:
        old = VideoRecord.parse(memoryview(data))
        # Without a version only the edges would be compared, and this is the time to be sure.
        if old is not None and before != NO_VERSION and old.describes(source):
            if old.revision >= REVISION:
                return IndexingResult(key, old.with_version(version), reused=True)
            record = records.encode(old.current_index(source), version, old.content)
            return IndexingResult(key, record, reused=True)
    index, header_tells_all = _best_index(source)
    ends = [(int(index.offsets[at]), int(index.sizes[at])) for at in (0, -1)]
    content = ContentChecksums.of(
        source, ends if header_tells_all else None, thorough=not source.is_remote
    )
    if version_digest(source) != before:
        raise SourceError(f"{source.name}: it changed while it was indexed. Run the command again.")
    return IndexingResult(key, records.encode(index, version, content))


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
