"""Where the pixels of one picture land in another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.pixels import Geometry

_SLACK = 1e-7  # a centre on the border of two pixels must not flicker with rounding error


class _Axis(NamedTuple):
    """The stretch from `start` to `start + length` is laid over `size` output pixels."""

    start: float
    length: float
    size: int
    reversed: bool

    def map(self, values: Sequence[float]) -> list[float]:
        start, length, size, backwards = self
        moved = [(value - start) * size / length for value in values]
        return [size - value for value in moved] if backwards else moved

    def nearest(self, extent: int, cells: int) -> NDArray[np.int64]:
        """Which of `cells` equal parts of `extent` lies under the centre of each output pixel."""
        centres = self.start + (np.arange(self.size) + 0.5) * self.length / self.size
        found = (centres * cells / extent + _SLACK).astype(np.int64).clip(0, cells - 1)
        return found[::-1] if self.reversed else found


class Placement(NamedTuple):
    """A crop, resize and flip, or a turn. Make one with `of` or `upright`."""

    source: tuple[int, int]  # height, width
    y: _Axis
    x: _Axis
    transposed: bool = False  # whether x and y then change places

    @classmethod
    def of(
        cls,
        source: tuple[int, int],
        size: tuple[int, int],
        *,
        crop: Sequence[float] | None = None,
        flip: bool = False,
    ) -> Placement:
        """`crop` (top, left, height, width) of `source`, resized to `size`, then flipped.

        Both `source` and `size` are (height, width).
        """
        top, left, height, width = (0, 0, *source) if crop is None else crop
        return cls(source, _Axis(top, height, size[0], False), _Axis(left, width, size[1], flip))

    @classmethod
    def upright(cls, geometry: Geometry) -> Placement:
        """From a video's stored picture to the one that a player shows."""
        height, width, rotation, mirrored = geometry[:4]
        transposed = rotation % 180 != 0
        if transposed:
            height, width = width, height
        reverse_y = (rotation in (90, 180)) != (mirrored and transposed)
        reverse_x = (rotation in (180, 270)) != (mirrored and not transposed)
        y, x = _Axis(0, height, height, reverse_y), _Axis(0, width, width, reverse_x)
        return cls((height, width), y, x, transposed)

    @property
    def size(self) -> tuple[int, int]:
        """The output's height and width."""
        return (self.x.size, self.y.size) if self.transposed else (self.y.size, self.x.size)

    @property
    def crops(self) -> bool:
        """Whether part of the source is left out."""
        return self.source[0] - self.y.length > _SLACK or self.source[1] - self.x.length > _SLACK

    @property
    def mirrors(self) -> bool:
        """Whether clockwise becomes anticlockwise."""
        return self.x.reversed ^ self.y.reversed ^ self.transposed

    def map_points(self, points: Sequence[float]) -> list[float]:
        """Flat x, y pairs in the output's pixels."""
        xs, ys = self.x.map(points[0::2]), self.y.map(points[1::2])
        moved = list(points)
        moved[0::2], moved[1::2] = (ys, xs) if self.transposed else (xs, ys)
        return moved

    def map_box(self, corners: Sequence[float]) -> list[float]:
        """x1, y1, x2, y2 in the output's pixels, with the top left corner first."""
        x1, y1, x2, y2 = self.map_points(corners)
        return [min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)]

    def mask_positions(self, height: int, width: int) -> NDArray[np.int64]:
        """For each output pixel, its place in the columns of a mask that covers the source."""
        rows = self.y.nearest(self.source[0], height)
        columns = self.x.nearest(self.source[1], width)
        positions: NDArray[np.int64] = rows[:, None] + columns * height
        return positions.T if self.transposed else positions
