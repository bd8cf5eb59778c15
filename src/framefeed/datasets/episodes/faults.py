"""What `check` finds in the episodes of a robot dataset, beyond their videos' own faults."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

import numpy as np

from framefeed.datasets.episodes.episode import Episode, EpisodeRow
from framefeed.datasets.episodes.footage import MISSING, TOLERANCE_SECONDS, Times
from framefeed.errors import FramefeedError

_WITHSTOOD = "The right {} are read all the same, but other readers may fail or give wrong ones."


class CheckedEpisode:
    """An episode whose table has been read once. It reports each withstood fault only once."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._frames: dict[str, list[int]] = {}
        self.error: str | None = None
        """Why none of its rows can be read."""
        try:
            self._stamps = episode.read(0, episode.length)["timestamp"].ravel()
            self._faults = episode.faults()
        except FramefeedError as error:
            self.error, self._faults = str(error), []

    def table_problems(self) -> Iterator[tuple[str, str]]:
        """The kind and message of each problem that a row has before its videos are opened."""
        if self.error is not None:
            yield "unreadable", self.error
        while self._faults:
            yield "misplaced", f"{self._faults.pop()}. {_WITHSTOOD.format('rows and frames')}"

    def video_problems(
        self, position: int, camera: str, video: str, times: Times, lead_seconds: float
    ) -> Iterator[tuple[str, str]]:
        """The same for a row's frame in one camera's video, whose frames start at `times`."""
        episode = self._episode
        if camera not in self._frames:
            footage, rows = episode.cameras[camera], np.arange(episode.length)
            frames = footage.frames(times, episode.fps, rows, self._stamps, lead_seconds)
            self._frames[camera] = frames.tolist()
            stated = footage.start_seconds + self._stamps.astype(np.float64)
            miss = np.abs(times[frames] - stated)[frames != MISSING].max(initial=0)
            if miss > TOLERANCE_SECONDS and not footage.is_images:
                cause = f"the times stated for {episode.name} are up to {miss:.4g} s off its frames"
                yield "misplaced", f"{video}: {cause}. {_WITHSTOOD.format('frames')}"
        if self._frames[camera][position] == MISSING:
            yield "unreadable", str(episode.no_frame(position, camera, video, times))

    def frame_range(self, position: int, camera: str) -> tuple[int, int] | None:
        """The episode's frames, once `video_problems` has run; None if the row's own is missing."""
        frames = self._frames[camera]
        if frames[position] == MISSING:
            return None
        first = frames[position] - position
        return max(first, 0), first + len(frames)


class CheckedEpisodes:
    """One `CheckedEpisode` for all the rows of an episode."""

    def __init__(self) -> None:
        self._known: dict[Hashable, CheckedEpisode] = {}

    def of(self, row: EpisodeRow) -> CheckedEpisode:
        key = row.episode.identity, *row.episode.cameras
        if key not in self._known:
            self._known[key] = CheckedEpisode(row.episode)
        return self._known[key]
