"""Where an episode lies in a camera's video, and which frame each of its rows shows.

The stated times of real datasets drift, are rounded to float32, or are simply wrong. So they are
only evidence, which is weighed against the times of the video's own frames.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.episodes.depth_coding import DepthCoding

MISSING = -1
TOLERANCE_SECONDS = 1e-4
"""How far a stated time may lie from its frame's and still count as correct."""

# In frames. Nearer to the middle between two, a time could mean either.
_NEAR, _VERY_NEAR = 0.45, 0.25
_STEADY = 0.1

Times = NDArray[np.float64]


class Footage(NamedTuple):
    """One camera's part of an episode."""

    start_seconds: float
    """Where the dataset says that the episode starts in the video."""
    next_seconds: float | None
    """The same for the episode that follows it there."""
    rows_before: int
    """The rows of the episodes that come before it in the video."""
    rows_in_video: int
    """The rows of all that share the video. With as many frames, counting finds each row's."""
    is_contested: bool = False
    """Whether the dataset puts another episode in the same place."""
    is_images: bool = False
    """Whether the video is made of an image for each row."""
    depth: DepthCoding | None = None

    def first_frame(self, times: Times, fps: float) -> int:
        """The frame at which the episode starts, in a video whose frames start at `times`."""
        if len(times) == self.rows_in_video:
            return self.rows_before
        frame, distance = _nearest(times, np.array([self.start_seconds]))
        return int(frame[0]) if distance[0] * fps <= _NEAR and not self.is_contested else MISSING

    def frames(
        self,
        times: Times,
        fps: float,
        rows: NDArray[np.int64],
        stamps: NDArray[Any],
        lead_seconds: float = 0.0,
    ) -> NDArray[np.int64]:
        """The frame of each of the episode's `rows`, whose stored times are `stamps`.

        It is `MISSING` where the video has none, or where it is not certain which it is.
        `lead_seconds` is how late the video's first frame is, which tells of lost ones before it.
        """
        if self.is_images:
            return rows
        if 0 < (lost := self.rows_in_video - len(times)) == round(lead_seconds * fps):
            whole = np.append(np.arange(lost) / fps, times + lead_seconds)
            return np.maximum(self.frames(whole, fps, rows, stamps) - lost, MISSING)
        is_complete = len(times) == self.rows_in_video
        if is_complete and np.abs(stamps * fps - rows).max() <= _VERY_NEAR:
            return rows + self.rows_before
        if (first := self.first_frame(times, fps)) == MISSING:
            return np.full(len(rows), MISSING)
        counted, rounding = first + rows, np.spacing(np.abs(stamps))
        is_on_time = np.abs(stamps - rows / fps) <= _VERY_NEAR / fps + rounding
        nearest, distance = _nearest(times, times[first] + stamps.astype(np.float64))
        distance = distance - rounding
        # A time of the recorder's own that misses every frame needs the count on its side.
        allowed = TOLERANCE_SECONDS if is_complete else _VERY_NEAR / fps
        is_certain = distance <= np.where(nearest == counted, _NEAR / fps, allowed)
        found = np.where(is_certain & (nearest >= first), nearest, MISSING)
        # Counting is right even if the stated rate is a little off, until a frame is dropped.
        gaps = np.flatnonzero(np.abs(np.diff(times[first : counted.max() + 1]) * fps - 1) > _STEADY)
        can_count = is_complete | (rows <= (gaps[0] if len(gaps) else rows))
        found = np.where(is_on_time & can_count, counted, found)
        return np.where(found < self._stop_frame(times, fps), found, MISSING)

    def _stop_frame(self, times: Times, fps: float) -> int:
        if self.next_seconds is None or len(times) == self.rows_in_video:
            return len(times)
        return int(times.searchsorted(self.next_seconds - 0.5 / fps))


def _nearest(times: Times, wanted: Times) -> tuple[NDArray[np.int64], Times]:
    """The frame that starts nearest each time, and how many seconds from it."""
    after = np.minimum(times.searchsorted(wanted), len(times) - 1)
    before = np.maximum(after - 1, 0)
    frames = np.where(times[after] - wanted < wanted - times[before], after, before)
    return frames, np.abs(times[frames] - wanted)
