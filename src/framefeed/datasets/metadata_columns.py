"""The columns of `Dataset.metadata`, and how they are found by opening the videos."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed._support.job_pool import REMOTE_THREADS, JobPool
from framefeed._support.jobs import TaskLostError
from framefeed.datasets.ranges import FrameRange, TimeRange, frames_in
from framefeed.datasets.sample import IndexTables, Sample, for_video
from framefeed.errors import FramefeedError, FrameNotFoundError
from framefeed.sources import Source
from framefeed.video.display import Display
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo
from framefeed.video.metadata import describe

MetadataColumns: TypeAlias = dict[str, NDArray[Any]]
RowFunction: TypeAlias = Callable[[MetadataColumns], NDArray[Any]]

SQUARE_COLUMNS = dict.fromkeys(["square_width", "square_height"], "<i4")
"""The size that a player shows. It is 0 in the rows of an index that was saved without it."""
COLUMNS = {
    **dict.fromkeys(["width", "height", "num_frames"], "<i8"),
    **dict.fromkeys(["duration_seconds", "average_fps"], "<f8"),
    **dict.fromkeys(["has_audio", "is_hdr", "readable"], "|b1"),
    **SQUARE_COLUMNS,
}
ROW = np.dtype(list(COLUMNS.items()))

_VIDEOS_PER_TASK = 16
_WORTH_PROCESSES = 500  # videos; fewer are done before the processes have started


class SavedColumns(NamedTuple):
    """Rows from an index, and a mask of those that must be found from the videos after all."""

    columns: MetadataColumns
    is_stale: NDArray[np.bool_]


class Part(NamedTuple):
    """What a sample takes of one of its videos."""

    frames: FrameRange | None = None
    times: TimeRange | None = None
    step: int = 1

    @classmethod
    def of(cls, sample: Sample, name: str | None) -> Part:
        frames, times = sample.frame_range, sample.time_range
        if frames is None and times is None and sample.frame_step == 1:
            return _WHOLE
        return cls(for_video(frames, name), for_video(times, name), sample.frame_step)


_WHOLE = Part()


class VideoUses:
    """Which samples take which part of one video."""

    def __init__(self) -> None:
        self.positions: list[int] = []
        self.parts: list[Part] = []
        self.is_first: list[bool] = []  # among the videos of that sample

    def add(self, position: int, part: Part, is_first: bool) -> None:
        self.positions.append(position)
        self.parts.append(part)
        self.is_first.append(is_first)


def measure(index: VideoIndex, parts: Sequence[Part]) -> NDArray[Any]:
    """A `ROW` for each part of a video. It is all zero if the video lacks that part."""
    about, base = describe(index), index.info.time_base
    times = (index.ticks - index.ticks[0]) * float(base.numerator) / base.denominator
    numbers = {part: number for number, part in enumerate(dict.fromkeys(parts))}
    rows, square = np.zeros(len(numbers), ROW), Display(square_pixels=True).geometry(index.info)
    for part, number in numbers.items():
        try:
            frames = frames_in(part.frames, part.times, times, about.duration_seconds)
        except FrameNotFoundError:
            continue
        end = times[frames.stop] if frames.stop < len(times) else about.duration_seconds
        extent = len(frames[:: part.step]), end - times[frames.start]
        rest = about.has_audio, about.is_hdr, True, square.width, square.height
        rows[number] = about.width, about.height, *extent, about.average_fps, *rest
    return rows[[numbers[part] for part in parts]]


def as_shown(columns: MetadataColumns, square_pixels: bool = False) -> MetadataColumns:
    """What `Dataset.metadata` makes of `COLUMNS`: they have one of the two sizes."""
    shown = dict(columns)
    for side in ("width", "height"):
        square = shown.pop(f"square_{side}")
        if square_pixels:
            shown[side] = square.astype(shown[side].dtype)
    return shown


def lacks_square_size(columns: MetadataColumns) -> NDArray[np.bool_]:
    """A mask of the saved rows that cannot serve `square_pixels=True`."""
    return np.asarray(columns["readable"] & (columns["square_width"] == 0))


class MetadataTable:
    """Gathers rows by video. A sample has that of its first video, if all of them are readable."""

    def __init__(self, count: int) -> None:
        self._rows = np.zeros(count, ROW)
        self._failed = np.zeros(count, bool)

    def fill(self, uses: VideoUses, rows: NDArray[Any] | None) -> None:
        """`rows` are those of `measure`, or None if the video cannot be opened."""
        positions, is_first = np.array(uses.positions), np.array(uses.is_first)
        if rows is None:
            self._failed[positions] = True
        else:
            self._rows[positions[is_first]] = rows[is_first]
            self._failed[positions[~rows["readable"]]] = True

    def columns(self) -> MetadataColumns:
        self._rows[self._failed] = np.zeros((), ROW)
        return {name: self._rows[name].copy() for name in COLUMNS}


class _VideoToMeasure(NamedTuple):
    source: Source
    tables: IndexTables | None
    parts: list[Part]


def find_metadata(
    samples: Sequence[Sample],
    positions: Sequence[int],
    workers: int,
    progress: Callable[[str, float, float | None], None],
) -> MetadataColumns:
    """The columns of the samples at some positions. Each video is opened once."""
    videos, uses = _list_videos(samples, positions, progress)
    table = MetadataTable(len(positions))
    sources = [video.source for video in videos]
    is_remote = any(source.is_remote for source in sources)
    can_travel = all(source.location is not None for source in sources)
    if workers > 1 and can_travel and not is_remote and len(videos) >= _WORTH_PROCESSES:
        pool, size = JobPool(processes=workers), _VIDEOS_PER_TASK
    else:
        pool, size = JobPool(threads=REMOTE_THREADS if is_remote and workers else workers), 1
    with pool:
        tasks = (videos[at : at + size] for at in range(0, len(videos), size))
        for done, (own, rows) in enumerate(zip(uses, _measured(pool, tasks), strict=True), 1):
            table.fill(own, rows)
            progress("Opening videos", done, len(videos))
    return table.columns()


def _list_videos(
    samples: Sequence[Sample],
    positions: Sequence[int],
    progress: Callable[[str, float, float | None], None],
) -> tuple[list[_VideoToMeasure], list[VideoUses]]:
    videos: list[_VideoToMeasure] = []
    uses: dict[Hashable, VideoUses] = {}
    for row, position in enumerate(positions):
        progress("Listing samples", row + 1, len(positions))
        try:
            sample = samples[position]
            sources = {name: sample.open_source(name) for name in sample.video_names}
        except (FramefeedError, OSError):
            continue
        for number, (name, source) in enumerate(sources.items()):
            if (own := uses.get(source.identity)) is None:
                own = uses[source.identity] = VideoUses()
                videos.append(_VideoToMeasure(source, sample.index_tables, own.parts))
            own.add(row, Part.of(sample, name), number == 0)
    return videos, list(uses.values())


def _measured(
    pool: JobPool, tasks: Iterator[list[_VideoToMeasure]]
) -> Iterator[NDArray[Any] | None]:
    for results in pool.map(_measure_all, tasks, partial(_lost, pool), ahead=4):
        yield from results


def _lost(
    pool: JobPool, task: list[_VideoToMeasure], _: TaskLostError
) -> list[NDArray[Any] | None]:
    """If a task loses its process, each of its videos is tried alone, to find the one to blame."""
    return [None] if len(task) == 1 else list(_measured(pool, ([video] for video in task)))


def _measure_all(task: list[_VideoToMeasure]) -> list[NDArray[Any] | None]:
    return list(map(_measure_one, task))


def _measure_one(task: _VideoToMeasure) -> NDArray[Any] | None:
    try:
        with closing(task.source.copy()) as source:
            if task.tables is not None and (saved := task.tables.find(source)) is not None:
                return measure(saved, task.parts)
            with IndexedVideo(source, backend="CPU", threads=1) as video:
                return measure(video.index, task.parts)
    except (FramefeedError, OSError):
        return None
