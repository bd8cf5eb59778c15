"""Which frames of a video a sample's clips show."""

from __future__ import annotations

import operator

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from framefeed.datasets import Sample
from framefeed.datasets.sample import for_video
from framefeed.errors import OptionTypeError
from framefeed.loading.reading.clip_annotations import candidate_frames
from framefeed.loading.reading.episode_rows import RowReading
from framefeed.loading.reading.result import Name
from framefeed.loading.samplers import Candidates, Sampler, Span
from framefeed.loading.window import Window
from framefeed.video.decoding.snapping import Floats
from framefeed.video.indexed_video import IndexedVideo


class FrameChoice:
    """One sample's choice of frames. Its cameras are asked in order, and snap alike."""

    def __init__(self, sample: Sample, sampler: Sampler) -> None:
        self._sample, self.sampler = sample, sampler
        self.row = None if sample.row is None else RowReading(sample.row, sampler)
        self._moves: list[Floats] = []  # of each camera's frames, by `snap`

    def wanted(
        self, name: Name, video: IndexedVideo, rng: Generator
    ) -> tuple[Candidates, NDArray[np.int64]]:
        """The frames to choose from, and the chosen positions, which may lie outside them."""
        sample, sampler = self._sample, self.sampler
        if self.row is not None:
            candidates = self.row.candidates(str(name), video)
        else:
            sampler = sampler.for_video(name) if isinstance(sampler, Window) else sampler
            candidates = candidate_frames(sample, sampler, video, *_span(sample, name, video))
        return candidates, candidates.snapped(candidates.choose(rng), video.index, self._moves)

    def foresee(self, name: Name, video: IndexedVideo, rng: Generator) -> NDArray[np.int64] | None:
        """The frames that will be read, or None if the user's code chooses. Any thread may ask."""
        kind = type(self.sampler)
        if not kind.__module__.startswith("framefeed.") or kind.__name__ == "_Function":
            return None
        candidates, wanted = self.wanted(name, video, rng)
        return candidates.indices(wanted.clip(0, len(candidates.span.timestamps) - 1))


def _span(sample: Sample, name: Name, video: IndexedVideo) -> tuple[int, Span]:
    """The first frame of the sample's range, and the range as far as the video has it."""
    times, duration = video.timestamps, video.metadata.duration_seconds
    frames = sample.frames_in(name, times, duration)
    start, stop = frames.start, frames.stop
    end_seconds = float(times[stop]) if stop < len(times) else duration
    anchor = for_video(sample.anchor, name)
    try:
        anchor = None if anchor is None else operator.index(anchor) - start
    except TypeError:
        raise OptionTypeError(f"{video.name}: anchor={anchor!r} must be a frame index.") from None
    return start, Span(video.name, times[start:stop], end_seconds, anchor)
