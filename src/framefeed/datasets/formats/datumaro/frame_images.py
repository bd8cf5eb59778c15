"""Finds the videos in a CVAT task that was exported as one image for each frame."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from framefeed.datasets.formats.datumaro.media import Image
from framefeed.datasets.formats.datumaro.model import Item
from framefeed.video.images.image_sequence import ImageSequence

_FRAME_ID = re.compile(r"(.*/|)frame_([0-9]{6,9})")


def frame_of(item: Item) -> tuple[str, int] | None:
    """The task and the frame that an image shows. CVAT states the number twice for a video's."""
    if not (isinstance(item.media, Image) and item.media.path):
        return None
    match = _FRAME_ID.fullmatch(item.id)
    return (
        (match[1], int(match[2]))
        if match and item.attributes.get("frame") == int(match[2])
        else None
    )


class ImageRun:
    """Items that are consecutive frames of one size."""

    def __init__(self) -> None:
        self.positions: list[int] = []
        """Of each frame's item in its subset."""
        self.images: list[Image] = []

    @cached_property
    def sequence(self) -> ImageSequence:
        return ImageSequence([image.source() for image in self.images])


def image_runs(items: Iterable[tuple[int, Item]]) -> dict[int, tuple[ImageRun, int]]:
    """By position, the run and the frame in it of each item that has a neighbour.

    A gap ends a run, unless all gaps are alike, as in a task that takes every so many frames.
    """
    tasks = defaultdict(list)
    for position, item in items:
        if (found := frame_of(item)) and isinstance(item.media, Image):
            tasks[found[0]].append((found[1], position, item.media))
    runs: list[ImageRun] = []
    for frames in tasks.values():
        frames.sort(key=lambda frame: frame[:2])
        gaps = {after[0] - before[0] for before, after in pairwise(frames)}
        step = min(gaps) if len(gaps) == 1 and len(frames) > 2 else 1
        expected = None
        for number, position, image in frames:
            if (number, image.size) != expected:
                runs.append(ImageRun())
            runs[-1].positions.append(position)
            runs[-1].images.append(image)
            expected = number + step, image.size
    return {
        position: (run, frame)
        for run in runs
        if len(run.positions) > 1
        for frame, position in enumerate(run.positions)
    }
