"""The geometry of boxes and ellipses that are turned about their centres.

Points and vectors are complex numbers, x + yj. As y points down, angles run clockwise.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterable
from typing import NamedTuple

from framefeed.annotations.placement import Placement

_TOLERANCE = 0.5  # pixels; rounding a resized picture's sides must not cost a box its type
_CIRCLE = [cmath.rect(1, math.tau * step / 128) for step in range(128)]


class Axes(NamedTuple):
    """A centre, and the vectors from it to the middle of the right and of the bottom side."""

    centre: complex
    right: complex
    down: complex

    @classmethod
    def of(cls, cx: float, cy: float, w: float, h: float, degrees: float) -> Axes:
        turn = cmath.rect(1, math.radians(degrees % 360))
        return cls(complex(cx, cy), turn * w / 2, turn * 1j * h / 2)

    def moved(self, placement: Placement) -> Axes:
        """In the output's pixels, where a stretch may have left the vectors at any angle."""
        ends = self.centre, self.centre + self.right, self.centre + self.down
        x, y, right_x, right_y, down_x, down_y = placement.map_points(_flat(ends))
        right, down = complex(right_x - x, right_y - y), complex(down_x - x, down_y - y)
        return Axes(complex(x, y), -right if placement.mirrors else right, down)

    def as_rectangle(self) -> Axes | None:
        """The rectangle along the parallelogram's longer side, or None if that is visibly off."""
        centre, right, down = self
        longer = max(right, down, key=abs)
        slant = _dot(right, down) / abs(longer) if longer else 0.0
        if abs(slant) > _TOLERANCE:
            return None
        shift = longer / abs(longer) * slant if longer else 0
        if longer == right:
            return Axes(centre, right, down - shift)
        return Axes(centre, right - shift, down)

    def as_ellipse(self) -> Axes:
        """The principal axes of the ellipse within the parallelogram, which is exactly the same."""
        centre, right, down = self
        slant, excess = 2 * _dot(right, down), abs(right) ** 2 - abs(down) ** 2
        if abs(slant) < 1e-9:
            return self
        angle = (math.atan(slant / excess) if excess else math.pi / 2) / 2
        cos, sin = math.cos(angle), math.sin(angle)
        return Axes(centre, right * cos + down * sin, down * cos - right * sin)

    def measures(self) -> list[float]:
        """cx, cy, w, h and the degrees from -180 to 180, of axes that are at right angles."""
        centre, right, down = self
        degrees = math.degrees(cmath.phase(right or down / 1j))
        values = centre.real, centre.imag, 2 * abs(right), 2 * abs(down), degrees
        return [round(value, 9) + 0.0 for value in values]  # 30 degrees stay 30, not 29.999...

    def corners(self) -> list[float]:
        """Flat x, y pairs, clockwise from the corner that is the top left before turning."""
        return self._points([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])

    def curve(self) -> list[float]:
        """Flat x, y pairs along the ellipse."""
        return self._points(_CIRCLE)

    def _points(self, places: Iterable[complex]) -> list[float]:
        return _flat(self.centre + at.real * self.right + at.imag * self.down for at in places)


def _dot(first: complex, second: complex) -> float:
    return first.real * second.real + first.imag * second.imag


def _flat(points: Iterable[complex]) -> list[float]:
    return [value for point in points for value in (point.real, point.imag)]
