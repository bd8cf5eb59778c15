"""A batch of a robot dataset's rows, as the flat dict that LeRobot's items collate to."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

_NUMBERS = (np.ndarray, np.generic)


class RowForm:
    """What a batch's arrays do not tell about its rows. An empty batch has that of another."""

    def __init__(self, single_frames: Sequence[str], example: dict[str, Any]) -> None:
        self._single_frames, self._example = single_frames, example

    def columns(self, fields: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """An array for each field that has numbers of one shape in all rows, and else a list."""
        if not fields:
            return {key: each[:0] for key, each in self.columns([self._example]).items()}
        keys = dict.fromkeys(chain.from_iterable(fields))
        return {key: _stacked([row.get(key) for row in fields]) for key in keys}

    def cameras(self, frames: dict[str, Any] | None, layout: str) -> dict[str, Any]:
        """Each camera's frames, without the time axis where LeRobot has none."""
        return {
            name: _only_frame(clips, layout.index("T")) if name in self._single_frames else clips
            for name, clips in (frames or {}).items()
        }


def _stacked(values: list[Any]) -> Any:
    if all(isinstance(each, _NUMBERS) for each in values):
        return np.array(values) if len({each.shape for each in values}) == 1 else values
    return values


def _only_frame(clips: Any, time_axis: int) -> Any:
    if isinstance(clips, list):
        return [_only_frame(clip, time_axis) for clip in clips]
    axis = time_axis - 4  # from the end, as a crop into several views adds an axis in front
    return clips.squeeze(axis) if clips.ndim >= 4 and clips.shape[axis] == 1 else clips
