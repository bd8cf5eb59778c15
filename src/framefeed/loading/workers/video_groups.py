"""Finds the samples of a batch that name the same video, so that one worker reads them together."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

from framefeed.datasets import Sample
from framefeed.datasets.dataset import SampleList
from framefeed.loading.order.steps import Draw
from framefeed.loading.reading.columns import Columns
from framefeed.sources import identity_of

_Item = TypeVar("_Item")

_REMEMBERED = 4096
_FRUITLESS_SAMPLES = 256  # after looking at this many in vain, the caller looks only now and then
_LOOK_EVERY = 16  # batches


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
    Even then it seldom looks while it finds next to nothing, as in a large shuffled dataset.
    """

    def __init__(self, dataset: Sequence[Sample]) -> None:
        self._dataset = dataset
        is_list = type(dataset) in (list, tuple, SampleList)
        self._looks = is_list or bool(getattr(dataset, "shares_videos", False))
        self._seen: dict[Hashable, int] = {}
        self._fruitless = 0  # samples looked at since a batch last had videos in common
        self._batches = 0
        self._share = 1.0  # the groups for each row, when it last looked

    def notice(self, columns: Columns) -> None:
        """Learn from samples that a worker has read."""
        if self._looks:
            return
        if len(self._seen) >= _REMEMBERED:
            self._seen.clear()
        for videos, index in zip(columns["identities"], columns["sample_index"], strict=True):
            if videos and self._seen.setdefault(videos, index) != index:
                self._looks = True

    def divide(
        self, draws: Sequence[Draw], rows: list[int], count: int
    ) -> tuple[list[list[int]], int]:
        """Some rows of a batch in at most `count` parts, and about how many videos they name."""
        self._batches += 1
        is_resting = self._fruitless >= _FRUITLESS_SAMPLES and self._batches % _LOOK_EVERY
        if count == 1 or is_resting or not self._looks:  # a worker groups its own task's samples
            return _runs(rows, count), math.ceil(self._share * len(rows))
        groups = self._groups(draws, rows)
        self._share = len(groups) / len(rows)
        self._fruitless = self._fruitless + len(rows) if self._share > 0.9 else 0
        parts = [[row for group in run for row in group] for run in _runs(groups, count)]
        return parts, len(groups)

    def _groups(self, draws: Sequence[Draw], rows: list[int]) -> list[list[int]]:
        groups: dict[Hashable, list[int]] = {}
        for row in rows:
            try:
                key = _video_key(self._dataset[draws[row].sample_index])
            except Exception:  # the worker will meet it too, and knows what to do
                key = row
            groups.setdefault(key, []).append(row)
        return list(groups.values())


def _runs(items: list[_Item], count: int) -> list[list[_Item]]:
    """At most `count` runs of nearly equal length. Neighbours are the likeliest to share."""
    count = min(count, len(items))
    cuts = [len(items) * number // count for number in range(count + 1)]
    return [items[start:stop] for start, stop in pairwise(cuts)]
