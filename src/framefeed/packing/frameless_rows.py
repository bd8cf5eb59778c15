"""Finds the rows of a robot dataset that have no frame, which a pack leaves out."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets import Sample
from framefeed.datasets.episodes.footage import MISSING
from framefeed.datasets.sample import for_video, short_name
from framefeed.sources import identity_of

_REMEMBERED_VIDEOS = 16


class FramelessRows:
    """It opens only the videos that do not have a frame for each row."""

    def __init__(self) -> None:
        self._times: dict[Hashable, tuple[NDArray[Any], float]] = {}

    def problem_of(self, sample: Sample, num_frames: Mapping[str | None, int]) -> str | None:
        """Why a row cannot be read, given the lengths of its videos."""
        assert sample.row is not None
        episode, position = sample.row
        for name, footage in episode.cameras.items():
            if num_frames.get(name, footage.rows_in_video) != footage.rows_in_video:
                times, lead = self._times_of(sample, name)
                stamps = episode.read(position, position + 1)["timestamp"].ravel()
                frames = footage.frames(times, episode.fps, np.array([position]), stamps, lead)
                if frames[0] == MISSING:
                    video = short_name(for_video(sample.video, name))
                    return str(episode.no_frame(position, name, video, times))
        return None

    def _times_of(self, sample: Sample, name: str) -> tuple[NDArray[Any], float]:
        if (key := identity_of(for_video(sample.video, name))) not in self._times:
            if len(self._times) >= _REMEMBERED_VIDEOS:
                self._times.clear()
            with sample.open_indexed(name, backend="CPU") as video:
                self._times[key] = video.timestamps, float(video.index.start_time)
        return self._times[key]
