"""Which video holds each episode, and where in it, in spite of wrong pointers and offsets."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed._support.shortage import is_shortage
from framefeed.datasets.episodes.row_file import TableColumns
from framefeed.datasets.formats.lerobot.info import RobotInfo
from framefeed.errors import SourceNotFoundError, VideoError
from framefeed.sources import as_source
from framefeed.video.indexed_video import IndexedVideo

PLACE = np.dtype(
    [
        *[("chunk", "i8"), ("file", "i8"), ("is_repointed", "?")],
        # As in `Footage`, with NaN for None.
        *[("start", "f8"), ("next", "f8"), ("before", "i8"), ("total", "i8"), ("contested", "?")],
    ]
)
_FILES = 1 << 32  # a chunk and a file as one number


def place_columns(camera: str) -> list[str]:
    return [f"videos/{camera}/{name}" for name in ("chunk_index", "file_index", "from_timestamp")]


def video_places(info: RobotInfo, episodes: TableColumns, camera: str) -> NDArray[Any]:
    """A `PLACE` for each episode."""
    lengths = episodes["length"]
    places = np.zeros(len(lengths), PLACE)
    places["next"], places["total"] = np.nan, lengths
    if not info.shares_files:
        places["file"] = episodes["episode_index"]
        places["chunk"] = places["file"] // info.chunk_size
        return places
    chunks, numbers, starts = (episodes[key] for key in place_columns(camera))
    stated = chunks.astype(np.int64) * _FILES + numbers.astype(np.int64)
    places["start"] = np.nan_to_num(starts.astype(np.float64), nan=-1, posinf=-1, neginf=-1)
    starts = places["start"] * info.fps  # in frames

    @cache
    def count_frames(file: int) -> int | None:
        return _count_frames(info.file(*divmod(file, _FILES), camera))

    files = _repointed(stated, starts, lengths, info.chunk_size, count_frames)
    places["chunk"], places["file"] = np.divmod(files, _FILES)
    places["is_repointed"] = files != stated
    order = np.argsort(files, kind="stable")
    order = order[lengths[order] > 0]
    # All videos at once, as if their episodes followed one another in order, as most do.
    _, firsts, video = np.unique(files[order], return_index=True, return_inverse=True)
    stops, sizes = np.append(firsts[1:], len(order)), lengths[order]
    before = sizes.cumsum() - sizes
    places["before"][order] = before = before - before[firsts][video]
    places["total"][order] = np.bincount(video, sizes)[video]
    is_followed = np.diff(video) == 0
    places["next"][order[:-1][is_followed]] = places["start"][order[1:][is_followed]]
    for at in np.unique(video[np.abs(starts[order] - before) >= 0.25]).tolist():
        own = order[firsts[at] : stops[at]]
        places[own] = _shared_out(places[own], starts[own], lengths[own])
    return places


def _count_frames(location: str) -> int | None:
    try:
        with IndexedVideo(as_source(location), backend="CPU", threads=1) as video:
            return len(video)
    except (SourceNotFoundError, VideoError) as error:
        if is_shortage(error):
            raise
        return None


def _repointed(
    stated: NDArray[np.int64],
    starts: NDArray[np.float64],
    lengths: NDArray[np.int64],
    chunk_size: int,
    count_frames: Callable[[int], int | None],
) -> NDArray[np.int64]:
    """Each episode's file. A pointer is corrected only if the offsets and the video agree.

    The writer numbers its files in turn, and each starts with the offset 0. So the offsets alone
    say which file an episode is in. Videos are opened only if the pointers say otherwise.
    """
    is_first = np.abs(starts) < 0.5
    runs = np.maximum(is_first.cumsum() - 1, 0)
    implied = runs // chunk_size * _FILES + runs % chunk_size
    is_doubted = stated != implied
    doubted = np.unique(stated[is_doubted]).tolist()

    def fits(files: NDArray[np.int64], file: int) -> bool:
        return bool(count_frames(file) == lengths[files == file].sum())

    steps = np.diff(stated)
    if np.where(is_first[1:], steps > 0, steps == 0).all():
        # Deleting episodes leaves gaps in the numbers, but a merge may have shifted them all.
        is_sound = all(fits(stated, file) for file in doubted[:1] + doubted[-1:])
        others = np.unique(implied[is_doubted]).tolist()
        return stated if is_sound or not all(fits(implied, file) for file in others) else implied
    if all(fits(stated, file) for file in doubted):
        return stated  # it is the offsets that are wrong
    files = stated.copy()
    for file in np.unique(implied[is_doubted]).tolist():
        own = implied == file
        if _follow_on(starts[own], lengths[own]) and fits(implied, file):
            files[own] = file
    return files


def _follow_on(starts: NDArray[np.float64], lengths: NDArray[np.int64]) -> bool:
    """Whether the first episode starts at 0, and each other where the one before it ends."""
    return bool(abs(starts[0]) < 0.5 and (np.abs(np.diff(starts) - lengths[:-1]) < 0.5).all())


def _shared_out(
    places: NDArray[Any], starts: NDArray[np.float64], lengths: NDArray[np.int64]
) -> NDArray[Any]:
    """The places of the episodes of one video whose offsets are irregular."""
    by_time = np.argsort(starts, kind="stable")
    starts, sizes = starts[by_time], lengths[by_time]
    # Offsets that leave no gap and no overlap are right in any order. Others prove nothing.
    order = by_time if _follow_on(starts, sizes) else np.arange(len(places))
    places["before"][order] = lengths[order].cumsum() - lengths[order]
    places["total"] = lengths.sum()
    later = starts.searchsorted(starts + 0.5)
    places["next"][by_time] = np.append(places["start"][by_time], np.nan)[later]
    # An episode that the very next one cuts into has lost frames. Any other overlap is a mistake.
    gaps = np.diff(starts)
    is_cut = (gaps >= 0.5) & (np.diff(by_time) == 1)
    clashes = np.flatnonzero((gaps < sizes[:-1] - 0.5) & ~is_cut)
    places["contested"][by_time[np.union1d(clashes, clashes + 1)]] = True
    return places
