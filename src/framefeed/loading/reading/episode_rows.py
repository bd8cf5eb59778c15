"""What a sampler takes of a sample that is a row of an episode: its values, and its frames."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from framefeed.datasets import Sample
from framefeed.datasets.episodes.episode import EpisodeRow, RowValues
from framefeed.datasets.episodes.footage import MISSING
from framefeed.errors import OptionError
from framefeed.loading.samplers import (
    AllFrames,
    Candidates,
    ClipSampler,
    Indices,
    Sampler,
    Span,
    candidates_around,
)
from framefeed.loading.window import Window
from framefeed.video.decoding.snapping import Floats
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo

_OWN_ROW = np.zeros(1, np.int64)


def check_names(option: str, names: Iterable[Any], known: Collection[Any], sample: Sample) -> None:
    """Refuse the keys of a dict by video or column if the sample lacks one."""
    for name in names:
        if name not in known:
            choices = [each for each in known if each is not None]
            advice = f"Choose from {choices}" if choices else "Its video has no name; pass a list"
            raise OptionError(f"{option} names {name!r}, which {sample!r} does not have. {advice}.")


def check_window(sampler: Sampler, sample: Sample) -> None:
    """Refuse a `Window` whose keys or offsets do not fit a sample."""
    if not isinstance(sampler, Window):
        return
    known = [*sample.video_names]
    if sample.row is not None:
        sampler.steps(sample.row.episode.fps)
        known += sample.row.episode.columns
    if isinstance(sampler.offsets_seconds, Mapping):
        check_names("Window", sampler.offsets_seconds, known, sample)


@dataclass
class _Chosen(Sampler):
    rows: Indices

    def _choose(self, span: Span, rng: Generator) -> Indices:
        return self.rows


class _RowCandidates(Candidates):
    """Some of its frames may be missing, which is an error only if they are chosen."""

    error_at: Callable[[int], Exception]

    def indices(self, chosen: Indices) -> Indices:
        frames = super().indices(chosen)
        if MISSING in frames.ravel().tolist():
            raise self.error_at(int(chosen[frames == MISSING][0]))
        return frames

    def snapped(self, chosen: Indices, index: VideoIndex, moves: list[Floats]) -> Indices:
        if self.sampler.snap and not moves and np.any(self.frames == MISSING):
            moves.append(np.zeros(1))  # a missing frame has no cost to compare, so no camera moves
            return chosen
        return super().snapped(chosen, index, moves)


class RowReading:
    """The part of an episode's table that a sampler needs for one row. It is read once."""

    def __init__(self, row: EpisodeRow, sampler: Sampler) -> None:
        episode, position = self._row = row
        self._sampler = sampler
        self._is_window = isinstance(sampler, Window | AllFrames)
        steps = sampler.steps(episode.fps) if isinstance(sampler, Window) else {}
        if None in steps:
            steps = dict.fromkeys(episode.cameras, steps[None])
        self._wanted = {str(key): each + position for key, each in steps.items()}
        self._start, self._stop = 0, episode.length
        if self._is_window:
            rows = [position, *(row for each in self._wanted.values() for row in each.tolist())]
            self._start, self._stop = max(min(rows), 0), min(max(rows) + 1, episode.length)
        self._columns = episode.read(self._start, self._stop)

    def fields(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The sample's fields, with a window and `<key>_is_pad` for each key that has offsets."""
        if isinstance(given, RowValues):
            own = self._row.position - self._start
            values = {key: column[own] for key, column in self._columns.items()}
        else:
            values = dict(given)
        for key, wanted in self._wanted.items():
            rows = self._clamped(wanted)
            values[f"{key}_is_pad"] = rows != wanted
            if (column := self._columns.get(key)) is not None:
                window = column[rows - self._start]
                values[key] = window.tolist() if window.dtype == object else window
        return values

    def single_frames(self) -> tuple[str, ...]:
        """The cameras that have no time axis in LeRobot's items."""
        return tuple(
            name
            for name, footage in self._row.episode.cameras.items()
            if self._is_window
            if name not in self._wanted or (len(self._wanted[name]) == 1 and not footage.is_images)
        )

    def _clamped(self, rows: Indices) -> Indices:
        return np.minimum(np.maximum(rows, 0), self._row.episode.length - 1)

    def candidates(self, name: str, video: IndexedVideo) -> Candidates:
        """What the sampler chooses from in one camera's video.

        That is the episode, but a clip includes the row, and without a sampler it is the row alone.
        """
        (episode, position), sampler, times = self._row, self._sampler, video.timestamps
        start, stop = self._start, self._stop
        if self._is_window:
            wanted = self._wanted.get(name, _OWN_ROW + position)
            kept = [min(max(row, 0), episode.length - 1) for row in wanted.tolist()]
            start, stop = min(kept), max(kept) + 1
            sampler = _Chosen(wanted - start)
        rows = np.arange(start, stop)
        stamps = self._columns["timestamp"].ravel()[start - self._start : stop - self._start]
        footage = episode.cameras[name]
        frames = footage.frames(times, episode.fps, rows, stamps, float(video.index.start_time))
        seconds = times[frames]
        if MISSING in frames.tolist():  # samplers need times that rise
            stated = np.where(frames == MISSING, footage.start_seconds + stamps, seconds)
            seconds = np.maximum.accumulate(stated)
        span = Span(video.name, seconds, float(seconds[-1]) + 1 / episode.fps, None)
        if isinstance(sampler, ClipSampler):
            sampler, span, near = candidates_around(position, sampler, span)
            rows, frames = rows[near], frames[near]
        found = _RowCandidates(sampler, span, frames)
        found.error_at = partial(self._no_frame, name, video, rows)
        return found

    def _no_frame(self, name: str, video: IndexedVideo, rows: Indices, at: int) -> Exception:
        return self._row.episode.no_frame(int(rows[at]), name, video.name, video.timestamps)
