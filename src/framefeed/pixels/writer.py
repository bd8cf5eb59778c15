"""Writes decoded frames into an array, through the kernel."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from av import VideoFrame
from numpy.typing import NDArray

from framefeed.pixels import _kernel
from framefeed.pixels.colour import FULL_RANGE, colour_rows
from framefeed.pixels.formats import PlanarFormat, chroma_upsampling, planar_format, to_planar
from framefeed.pixels.options import DTYPES, Geometry, Pixels

_FrameKind = tuple[str, int, int, int, int]  # format, width, height, colour matrix and range


class FrameWriter:
    """Fills the frames of `out`, a C-contiguous array shaped `pixels.shape(T)`.

    A frame whose size is not `geometry`'s is stretched to it. Several threads may write at once.
    """

    def __init__(
        self, pixels: Pixels, geometry: Geometry, out: NDArray[Any], *, portable: bool = False
    ) -> None:
        area, channels, layout = pixels.size[0] * pixels.size[1], pixels.channels, pixels.layout
        channel_stride = (
            0 if layout == "THWC" else area if layout == "TCHW" else out.size // channels
        )
        self._out = out
        self._frame_stride = area if layout == "CTHW" else area * channels
        self._request = pixels, geometry, channel_stride, portable
        self._plans: dict[_FrameKind, tuple[_kernel.Plan, int] | None] = {}

    def write(self, frame: VideoFrame, position: int) -> None:
        """Convert `frame` into frame number `position` of the array."""
        kind = (frame.format.name, frame.width, frame.height, frame.colorspace, frame.color_range)
        prepared = self._plans.get(kind)
        if prepared is None:
            prepared = self._plans[kind] = _prepare(kind, *self._request)
            if prepared is None:
                return self.write(to_planar(frame), position)
        plan, plane_count = prepared
        offset = position * self._frame_stride
        if plane_count == 1:
            luma = frame.planes[0]
            _kernel.run(plan, self._out, offset, luma, luma.line_size)
        else:
            a, b, c = frame.planes[:3]
            _kernel.run(plan, self._out, offset, a, a.line_size, b, b.line_size, c, c.line_size)


@lru_cache(maxsize=16)
def _prepare(
    kind: _FrameKind, pixels: Pixels, geometry: Geometry, channel_stride: int, portable: bool
) -> tuple[_kernel.Plan, int] | None:
    """The kernel's plan and how many planes it reads; None for a format that it cannot read."""
    name, width, height, matrix, color_range = kind
    planar = planar_format(name)
    if planar is None:
        return None
    # swscale, and so every player, takes grey as full range.
    full_range = planar.model == "gray" or color_range == FULL_RANGE or name.startswith("yuvj")
    rows = colour_rows(planar.model, planar.depth, matrix, full_range, pixels.color)
    channels = tuple(
        (*row, 1 / std, -mean / std)
        for row, mean, std in zip(rows, pixels.mean, pixels.std, strict=True)
    )
    plane_count = 3 if any(row[1] or row[2] for row in rows) else 1
    plan = _kernel.plan(
        *_stored_axes(width, height, planar, pixels, geometry),
        geometry.rotation % 180 != 0,
        pixels.interpolation == "bicubic",
        plane_count,
        planar.depth,
        channels,
        DTYPES.index(pixels.dtype),
        channel_stride,
        portable,
    )
    return plan, plane_count


def _stored_axes(
    stored_width: int, stored_height: int, planar: PlanarFormat, pixels: Pixels, geometry: Geometry
) -> tuple[_kernel.Axis, _kernel.Axis]:
    """The crop, size and flip, carried back from the upright picture to the stored one."""
    top, left, height, width = pixels.crop
    runs_left = (geometry.rotation in (90, 180)) != geometry.mirrored
    runs_up = geometry.rotation in (180, 270)
    across = (geometry.width, left, width, pixels.size[1], runs_left, pixels.flip)
    down = (geometry.height, top, height, pixels.size[0], runs_up, False)
    x, y = (down, across) if geometry.rotation % 180 else (across, down)
    chroma_x, chroma_y = chroma_upsampling(planar, stored_width, stored_height)
    return (
        (*_axis(stored_width, *x), planar.shift_x, chroma_x),
        (*_axis(stored_height, *y), planar.shift_y, chroma_y),
    )


def _axis(
    stored: int,
    upright: int,
    start: float,
    length: float,
    outputs: int,
    backwards: bool,
    flip: bool,
) -> tuple[int, float, float, int, bool]:
    if backwards:
        start = max(upright - start - length, 0)
    scale = stored / upright
    return stored, start * scale, length * scale, outputs, backwards != flip
