"""Finds the samples of a batch that name the same video, so that one worker reads them together."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from framefeed.datasets import Sample
from framefeed.loading.order.steps import Draw
from framefeed.sources import identity_of

_REMEMBERED = 4096


def video_key(sample: Sample, *, portable: bool = False) -> Hashable:
    """Equal for samples that probably name the same videos. A wrong guess costs only time.

    A `portable` key means the same in another process, and is None if there can be none.
    """
    videos = sample.video.values() if isinstance(sample.video, Mapping) else [sample.video]
    key = frozenset(map(identity_of, videos))
    return None if portable and not all(isinstance(each, str) for each in key) else key


class Grouper:
    """Making a sample may be slow, and is the workers' job. So the caller looks at samples only in
    a list, in a dataset that says `shares_videos`, or once workers have met a video twice.
    """

    def __init__(self, dataset: Sequence[Sample]) -> None:
        self._dataset = dataset
        self._looks = type(dataset) in (list, tuple) or getattr(dataset, "shares_videos", False)
        self._seen: dict[Hashable, int] = {}

    def notice(self, key: Hashable, sample_index: int) -> None:
        """Learn from a sample that a worker has read."""
        if key is not None and not self._looks:
            if len(self._seen) >= _REMEMBERED:
                self._seen.clear()
            self._looks = self._seen.setdefault(key, sample_index) != sample_index

    def groups(self, draws: Sequence[Draw]) -> list[list[int]]:
        """The rows of a batch, by video."""
        groups: dict[Hashable, list[int]] = {}
        for row, draw in enumerate(draws):
            try:
                key = video_key(self._dataset[draw.sample_index]) if self._looks else row
            except Exception:  # the worker will meet it too, and knows what to do
                key = row
            groups.setdefault(key, []).append(row)
        return list(groups.values())
