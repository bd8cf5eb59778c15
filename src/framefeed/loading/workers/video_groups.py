"""Finds the samples of a batch that name the same video, so that one worker reads them together."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence

from framefeed.datasets import Sample
from framefeed.datasets.dataset import SampleList
from framefeed.loading.order.steps import Draw
from framefeed.loading.reading.result import SampleResult
from framefeed.sources import identity_of

_REMEMBERED = 4096


def _video_key(sample: Sample) -> Hashable:
    """Equal for samples that name the same videos."""
    videos = sample.video.values() if isinstance(sample.video, Mapping) else [sample.video]
    # A path's identity may take a system call, which gives up the GIL. Its spelling will do.
    return frozenset(
        os.fspath(each) if isinstance(each, str | os.PathLike) else identity_of(each)
        for each in videos
    )


class Grouper:
    """Groups the rows of a batch by video. A wrong guess costs only time.

    Making a sample may be slow, and is the workers' job. So the caller looks at samples only in
    a list, in a dataset that says `shares_videos`, or once workers have met a video twice.
    """

    def __init__(self, dataset: Sequence[Sample]) -> None:
        self._dataset = dataset
        is_list = type(dataset) in (list, tuple, SampleList)
        self._looks = is_list or bool(getattr(dataset, "shares_videos", False))
        self._seen: dict[Hashable, int] = {}

    def notice(self, result: SampleResult) -> None:
        """Learn from a sample that a worker has read."""
        if result.identities and not self._looks:
            key, sample_index = frozenset(result.identities), result.sample_index
            if len(self._seen) >= _REMEMBERED:
                self._seen.clear()
            self._looks = self._seen.setdefault(key, sample_index) != sample_index

    def groups(self, draws: Sequence[Draw]) -> list[list[int]]:
        """The rows of a batch, by video."""
        groups: dict[Hashable, list[int]] = {}
        for row, draw in enumerate(draws):
            try:
                key = _video_key(self._dataset[draw.sample_index]) if self._looks else row
            except Exception:  # the worker will meet it too, and knows what to do
                key = row
            groups.setdefault(key, []).append(row)
        return list(groups.values())
