"""The part of a picture that a closed outline covers. Sizes are (height, width)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def visible_box(outline: Sequence[float], size: tuple[int, int]) -> list[float] | None:
    """x1, y1, x2, y2 around what is both in the outline and in the picture, if anything is."""
    points, limit = np.reshape(outline, (-1, 2)), np.array(size[::-1], float)
    if len(points) < 3 or not np.isfinite(points).all():
        return None
    if points.min() < 0 or (points > limit).any():
        points = _extremes(points, limit)
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()] if len(points) else None


def fill(pixels: NDArray[np.uint8], outline: Sequence[float]) -> None:
    """Set the pixels whose centres lie within the outline to 1."""
    points, (height, width) = np.reshape(outline, (-1, 2)), pixels.shape
    left, top = np.floor(points.min(axis=0)).clip(0, (width, height)).astype(int)
    right, bottom = np.ceil(points.max(axis=0)).clip(0, (width, height)).astype(int)
    rows, xs = _crossings(points, np.arange(top, bottom) + 0.5)
    changes = np.zeros((bottom - top, right - left + 1), np.uint8)
    np.bitwise_xor.at(changes, (rows, np.ceil(xs - 0.5).clip(left, right).astype(int) - left), 1)
    pixels[top:bottom, left:right] |= np.bitwise_xor.accumulate(changes, axis=1)[:, :-1]


def _extremes(points: Floats, limit: Floats) -> Floats:
    """The outline's points in the picture, and the ends of what it covers of the four borders."""
    found = [points[((points >= 0) & (points <= limit)).all(axis=1)]]
    for order in ([0, 1], [1, 0]):  # the horizontal borders, then the vertical ones
        length, far = limit[order]
        for border, just_inside in ((0.0, 1e-9), (far, far - 1e-9)):
            _, crossed = _crossings(points[:, order], np.array([just_inside]))
            spans = np.sort(crossed).reshape(-1, 2).clip(0, length)
            ends = spans[spans[:, 0] < spans[:, 1]].ravel()
            found.append(np.column_stack([ends, np.full_like(ends, border)])[:, order])
    return np.concatenate(found)


def _crossings(points: Floats, levels: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Where the outline crosses horizontal lines: the number of the line, and x."""
    (x1, y1), (x2, y2) = points.T, np.roll(points, -1, axis=0).T
    lines, edges = np.nonzero((y1 <= levels[:, None]) != (y2 <= levels[:, None]))
    along = (levels[lines] - y1[edges]) / (y2 - y1)[edges]
    return lines, x1[edges] + along * (x2 - x1)[edges]
