"""Brings an index that an earlier release has saved up to date.

A saved index notes how many of the corrections below its maker already knew. The others are applied
each time it is read, until `index` saves it again. To correct a new fault, append a function. It
gets every older index, so it should return at once for those that cannot have the fault.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from framefeed.sources import Source
from framefeed.video.index.first_appearance import add_appearance
from framefeed.video.index.tables import VideoIndex

_CORRECTIONS: tuple[Callable[[Source, VideoIndex], VideoIndex], ...] = (add_appearance,)

REVISION = len(_CORRECTIONS)
"""That of the indexes which this release builds."""


def brought_up_to_date(source: Source, index: VideoIndex, revision: int) -> VideoIndex:
    """The index as this release would build it. `source` must have the bytes that it describes."""
    if revision >= REVISION:
        return index
    for correct in _CORRECTIONS[revision:]:
        index = correct(source, index)
    return replace(index, info=replace(index.info, is_revised=True))
