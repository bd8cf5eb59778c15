"""Writes decoded frames into an array, through the kernel."""

from __future__ import annotations

from typing import Any

from av import VideoFrame
from numpy.typing import NDArray

from framefeed.pixels import _kernel
from framefeed.pixels.colour import colour_rows
from framefeed.pixels.formats import PlanarFormat, planar_format, to_planar
from framefeed.pixels.options import DTYPES, Geometry, Pixels

_FULL_RANGE = 2


class FrameWriter:
    """Fills the frames of `out`, a C-contiguous array shaped `pixels.shape(T)`.

    A frame whose size is not `geometry`'s is stretched to it. Several threads may write at once.
    """

    def __init__(
        self, pixels: Pixels, geometry: Geometry, out: NDArray[Any], *, portable: bool = False
    ) -> None:
        self._pixels = pixels
        self._geometry = geometry
        self._out = out
        self._portable = portable
        self._plans: dict[tuple[str, int, int, int, int], tuple[_kernel.Plan, int]] = {}
        area = pixels.size[0] * pixels.size[1]
        self._frame_stride = area if pixels.layout == "CTHW" else area * pixels.channels
        self._channel_stride = {"THWC": 0, "TCHW": area, "CTHW": out.size // pixels.channels}[
            pixels.layout
        ]

    def write(self, frame: VideoFrame, position: int) -> None:
        """Convert `frame` into frame number `position` of the array."""
        name = frame.format.name
        key = (name, frame.width, frame.height, frame.colorspace, frame.color_range)
        prepared = self._plans.get(key)
        if prepared is None:
            planar = planar_format(name)
            if planar is None:
                return self.write(to_planar(frame), position)
            prepared = self._plans[key] = self._prepare(frame, planar)
        plan, plane_count = prepared
        offset = position * self._frame_stride
        if plane_count == 1:
            luma = frame.planes[0]
            _kernel.run(plan, self._out, offset, luma, luma.line_size)
        else:
            a, b, c = frame.planes[:3]
            _kernel.run(plan, self._out, offset, a, a.line_size, b, b.line_size, c, c.line_size)

    def _prepare(self, frame: VideoFrame, planar: PlanarFormat) -> tuple[_kernel.Plan, int]:
        pixels = self._pixels
        if planar.model == "gray":  # swscale, and so every player, takes grey as full range
            full_range = True
        else:
            full_range = frame.color_range == _FULL_RANGE or frame.format.name.startswith("yuvj")
        rows = colour_rows(planar.model, planar.depth, frame.colorspace, full_range, pixels.color)
        channels = tuple(
            (*row, 1 / std, -mean / std)
            for row, mean, std in zip(rows, pixels.mean, pixels.std, strict=True)
        )
        plane_count = 3 if any(row[1] or row[2] for row in rows) else 1
        plan = _kernel.plan(
            *self._stored_axes(frame, planar),
            self._geometry.rotation % 180 != 0,
            pixels.interpolation == "bicubic",
            plane_count,
            planar.depth,
            channels,
            DTYPES.index(pixels.dtype),
            self._channel_stride,
            self._portable,
        )
        return plan, plane_count

    def _stored_axes(
        self, frame: VideoFrame, planar: PlanarFormat
    ) -> tuple[_kernel.Axis, _kernel.Axis]:
        """The crop, size and flip, carried back from the upright picture to the stored one."""
        geometry, pixels = self._geometry, self._pixels
        top, left, height, width = pixels.crop
        runs_left = (geometry.rotation in (90, 180)) != geometry.mirrored
        runs_up = geometry.rotation in (180, 270)
        across = (geometry.width, left, width, pixels.size[1], runs_left, pixels.flip)
        down = (geometry.height, top, height, pixels.size[0], runs_up, False)
        x, y = (down, across) if geometry.rotation % 180 else (across, down)
        return _axis(frame.width, planar.shift_x, *x), _axis(frame.height, planar.shift_y, *y)


def _axis(
    stored: int,
    shift: int,
    upright: int,
    start: float,
    length: float,
    outputs: int,
    backwards: bool,
    flip: bool,
) -> _kernel.Axis:
    if backwards:
        start = max(upright - start - length, 0)
    scale = stored / upright
    return stored, start * scale, length * scale, outputs, backwards != flip, shift
