"""Writes decoded frames into an array, through the kernel."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from av import VideoFrame
from av.video.plane import VideoPlane
from numpy.typing import NDArray

from framefeed.pixels import _kernel
from framefeed.pixels.alpha import alpha_plane, rows_of
from framefeed.pixels.colour import BT709, BT2020, FULL_RANGE, UNSPECIFIED_MATRIX, colour_rows
from framefeed.pixels.options import DTYPES, Geometry, Pixels
from framefeed.pixels.pixel_formats import (
    PlanarFormat,
    chroma_rows_by_field,
    chroma_upsampling,
    planar_format,
    to_planar,
)
from framefeed.pixels.tone_mapping import tone_tables

_LEVEL_BITS = 15
_GREY_BYTES = "gray", "uint8", (0.0,), (1.0,), "THWC"

# Format, width, height, colour matrix, colour range, and whether it is interlaced.
_FrameKind = tuple[str, int, int, int, int, bool]
# The kernel's plan, how many planes it reads, and which chroma rows it is to see if not all.
_Prepared = tuple["_kernel.Plan", int, NDArray[np.intp] | None]


class FrameWriter:
    """Fills the frames of `out`, a C-contiguous array shaped `pixels.shape(T)`.

    A frame whose size is not `geometry`'s is stretched to it. Several threads may write at once.
    """

    def __init__(
        self, pixels: Pixels, geometry: Geometry, out: NDArray[Any], *, portable: bool = False
    ) -> None:
        self._rgba = _RgbaWriter(pixels, geometry, out) if pixels.color == "rgba" else None
        area, channels, layout = pixels.size[0] * pixels.size[1], pixels.channels, pixels.layout
        channel_stride = (
            0 if layout == "THWC" else area if layout == "TCHW" else out.size // channels
        )
        self._out = out
        self._frame_stride = area if layout == "CTHW" else area * channels
        self._request = pixels, geometry, channel_stride, portable
        self._plans: dict[_FrameKind, _Prepared | None] = {}

    def write(self, frame: VideoFrame, position: int) -> None:
        """Convert `frame` into frame number `position` of the array."""
        if self._rgba is not None:
            return self._rgba.write(frame, position)
        kind = (
            frame.format.name,
            frame.width,
            frame.height,
            frame.colorspace,
            frame.color_range,
            frame.interlaced_frame,
        )
        prepared = self._plans.get(kind)
        if prepared is None:
            prepared = self._plans[kind] = _prepare(kind, *self._request)
            if prepared is None:
                return self.write(to_planar(frame), position)
        plan, plane_count, chroma_rows = prepared
        offset = position * self._frame_stride
        if plane_count == 1:
            luma = frame.planes[0]
            _kernel.run(plan, self._out, offset, luma, luma.line_size)
            return
        a, b, c = frame.planes[:3]
        if chroma_rows is None:
            _kernel.run(plan, self._out, offset, a, a.line_size, b, b.line_size, c, c.line_size)
        else:
            u, v = (rows_of(plane)[chroma_rows] for plane in (b, c))
            _kernel.run(plan, self._out, offset, a, a.line_size, u, u.shape[1], v, v.shape[1])


class _RgbaWriter:
    """Converts the colours and the alpha apart, and then joins them."""

    def __init__(self, pixels: Pixels, geometry: Geometry, out: NDArray[Any]) -> None:
        self._colours = pixels._replace(
            color="rgb", mean=pixels.mean[:3], std=pixels.std[:3], layout="TCHW"
        )
        self._alpha, self._geometry = alpha_options(pixels), geometry
        self._out = out.transpose([pixels.layout.index(axis) for axis in "TCHW"])
        self._opaque = np.empty((1, 1, 1, 1), out.dtype)
        white = VideoFrame.from_ndarray(np.full((1, 1), 255, np.uint8), "gray")
        dot = self._alpha._replace(crop=(0, 0, 1, 1), size=(1, 1))
        FrameWriter(dot, Geometry(1, 1), self._opaque).write(white, 0)

    def write(self, frame: VideoFrame, position: int) -> None:
        planes = np.empty((4, *self._alpha.size), self._out.dtype)
        FrameWriter(self._colours, self._geometry, planes).write(frame, 0)
        if (alpha := alpha_plane(frame)) is None:
            planes[3] = self._opaque[0, 0]
        else:
            stored, geometry = (frame.height, frame.width), self._geometry._replace(hdr=None)
            plan = _grey_plan(stored, alpha.depth, self._alpha, geometry)
            _kernel.run(plan, planes[3], 0, alpha.samples, alpha.stride)
        for channel, plane in enumerate(planes):
            self._out[position, channel] = plane


def resize_plane(plane: VideoPlane, height: int, width: int) -> NDArray[np.uint8]:
    """One 8-bit plane of a picture at another size, by the bicubic filter."""
    stored, resized = (plane.height, plane.width), np.empty((height, width), np.uint8)
    pixels = Pixels((0, 0, *stored), (height, width), "bicubic", False, *_GREY_BYTES)
    plan = _grey_plan(stored, 8, pixels, Geometry(*stored))
    _kernel.run(plan, resized, 0, plane, plane.line_size)
    return resized


def _grey_plan(
    stored: tuple[int, int], depth: int, pixels: Pixels, geometry: Geometry
) -> _kernel.Plan:
    """The plan that takes one plane, of this height and width, as a grey picture."""
    name = "gray" if depth == 8 else f"gray{depth}le"
    kind = name, stored[1], stored[0], UNSPECIFIED_MATRIX, FULL_RANGE, False
    prepared = _prepare(kind, pixels, geometry, 0, False)
    assert prepared is not None
    return prepared[0]


def alpha_options(pixels: Pixels) -> Pixels:
    """The options that make the fourth channel of an RGBA result from a grey picture."""
    return pixels._replace(color="gray", mean=pixels.mean[3:], std=pixels.std[3:])


@lru_cache(maxsize=16)
def _prepare(
    kind: _FrameKind, pixels: Pixels, geometry: Geometry, channel_stride: int, portable: bool
) -> _Prepared | None:
    """None for a format that the kernel cannot read."""
    name, width, height, matrix, color_range, interlaced = kind
    planar = planar_format(name)
    if planar is None:
        return None
    chroma_rows = None
    if interlaced and planar.shift_y == 1 and height >= 4:
        planar, chroma_rows = planar._replace(shift_y=0), chroma_rows_by_field(height)
    # swscale, and so every player, takes grey as full range.
    full_range = planar.model == "gray" or color_range == FULL_RANGE or name.startswith("yuvj")
    tone: list[_kernel.Tone] = []
    if geometry.hdr is None:
        rows = from_planes = colour_rows(
            planar.model, planar.depth, matrix, full_range, pixels.color
        )
    else:
        matrix = BT2020 if matrix == UNSPECIFIED_MATRIX else matrix
        from_planes = colour_rows(planar.model, planar.depth, matrix, full_range, "rgb")
        rows = colour_rows("gbr", _LEVEL_BITS, BT709, True, pixels.color)
        tone.append((*from_planes, tone_tables(geometry.hdr)))
    channels = tuple(
        (*row, 1 / std, -mean / std)
        for row, mean, std in zip(rows, pixels.mean, pixels.std, strict=True)
    )
    plane_count = 3 if any(row[1] or row[2] for row in from_planes) else 1
    plan = _kernel.plan(
        *stored_axes(width, height, planar, pixels, geometry),
        geometry.rotation % 180 != 0,
        pixels.interpolation == "bicubic",
        plane_count,
        planar.depth,
        channels,
        DTYPES.index(pixels.dtype),
        channel_stride,
        portable,
        *tone,
    )
    return plan, plane_count, chroma_rows


def stored_axes(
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
        (*_axis(stored_width, geometry.margins[2:], *x), planar.shift_x, chroma_x),
        (*_axis(stored_height, geometry.margins[:2], *y), planar.shift_y, chroma_y),
    )


def _axis(
    stored: int,
    margins: tuple[int, ...],
    upright: int,
    start: float,
    length: float,
    outputs: int,
    backwards: bool,
    flip: bool,
) -> tuple[int, float, float, int, bool]:
    if backwards:
        start = max(upright - start - length, 0)
    before, after = margins if 0 < sum(margins) < stored else (0, 0)
    scale = (stored - before - after) / upright
    start, length = before + start * scale, length * scale
    if after:  # or rounding could let the filter reach into the margin
        length = min(length, stored - after - start)
    return stored, start, length, outputs, backwards != flip
