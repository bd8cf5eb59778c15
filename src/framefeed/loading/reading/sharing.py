"""Decides which samples of a batch are read together, and so which videos are open at once."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from framefeed.datasets import Sample
from framefeed.sources import identity_of

_MAX_OPEN_VIDEOS = 8  # unless one sample has more


def sharing_groups(samples: Mapping[int, Sample]) -> list[list[int]]:
    """The samples' numbers, in groups that share videos. The last sample is in the last group."""
    if len(samples) == 1:
        return [list(samples)]
    groups: list[tuple[list[int], set[Hashable]]] = []
    group_of: dict[Hashable, int] = {}  # by video
    for number, sample in samples.items():
        own = _identities(sample)
        at = max((group_of.get(video, -1) for video in own), default=-1)
        if at < 0 or len(groups[at][1] | own) > max(_MAX_OPEN_VIDEOS, len(own)):
            at = len(groups)
            groups.append(([], set()))
        groups[at][0].append(number)
        groups[at][1].update(own)
        group_of.update(dict.fromkeys(own, at))
    return sorted((numbers for numbers, _ in groups), key=max)


def _identities(sample: Sample) -> set[Hashable]:
    try:
        video = sample.video
        return set(map(identity_of, video.values() if isinstance(video, Mapping) else [video]))
    except Exception:  # opening the video will raise it again, as that sample's error
        return set()
