"""Tells a rival's other rounding and resizing from a wrong frame."""

from __future__ import annotations

from typing import Any

import numpy as np

import framefeed as ff
from benchmarks.request import Request

_NEIGHBOURS = (-2, -1, 1, 2)
_MAX_DIFFERENCE = 12  # mean levels; another filter or a crop off by half a pixel stays below
_NOISE = 0.25  # mean levels by which a neighbour must be nearer, besides being twice as near


class Expected:
    """framefeed's answer to a request, and the frames around it, thinned out to save time."""

    def __init__(self, request: Request) -> None:
        self._indices = np.array(request.indices)
        around = np.clip(self._indices[:, None] + (0, *_NEIGHBOURS), 0, request.recipe.frames - 1)
        distinct, places = np.unique(around, return_inverse=True)
        with ff.VideoDecoder(request.source) as video:
            frames = video.get_frames_at(distinct, crop=request.crop, size=request.size)
        self._shape = (len(self._indices), *frames.shape[1:])
        self._thinned = _thin(frames)[places.reshape(around.shape)]

    def objection(self, frames: Any) -> str | None:
        """What is wrong with another contender's frames, if anything."""
        frames = np.asarray(frames)
        if frames.shape != self._shape:
            return f"returns the shape {frames.shape} for {self._shape}"
        differences = np.abs(self._thinned - _thin(frames)[:, None]).mean(axis=(2, 3, 4))
        own, nearest = differences[:, 0], differences[:, 1:].min(axis=1)
        wrong = (own > _MAX_DIFFERENCE) | (own > 2 * nearest + _NOISE)
        return f"returns {wrong.sum()} wrong frames of {len(wrong)}" if wrong.any() else None

    def require(self, contender: str, frames: Any) -> None:
        """Stop the benchmark if the frames are wrong."""
        if objection := self.objection(frames):
            raise SystemExit(f"{contender} {objection}, so its time would mean nothing.")


def _thin(frames: np.ndarray) -> np.ndarray:
    step = max(frames.shape[1] // 64, 1)
    return frames[:, ::step, ::step].astype(np.int16)
