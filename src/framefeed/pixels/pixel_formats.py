"""Which pixel formats the kernel reads itself, and what swscale turns the others into."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np
from av import VideoFormat, VideoFrame
from numpy.typing import NDArray

from framefeed._support.pyav import ONE_THREAD, ROUNDS_PALETTES

_PLANAR = re.compile(r"(?:yuv[aj]?(?P<sampling>4\d\d)p|(?P<gbr>gbra?p)|gray)(?:(?P<depth>\d+)le)?")
_CHROMA_SHIFTS = {
    "444": (0, 0),
    "440": (0, 1),
    "422": (1, 0),
    "420": (1, 1),
    "411": (2, 0),
    "410": (2, 2),
}
# Rearranged without loss, so that hardware decoders' frames equal the software decoders'.
_PLANAR_TWINS = {"nv12": "yuv420p", "nv21": "yuv420p", "p010le": "yuv420p10le"}


class PlanarFormat(NamedTuple):
    model: str  # "yuv", "gbr" or "gray"
    depth: int
    shift_x: int
    shift_y: int


@cache
def planar_format(name: str) -> PlanarFormat | None:
    """The description of a format that the kernel reads, or None for any other."""
    match = _PLANAR.fullmatch(name)
    if match is None or (depth := int(match["depth"] or 8)) > 16:
        return None
    if match["sampling"]:
        return PlanarFormat("yuv", depth, *_CHROMA_SHIFTS[match["sampling"]])
    return PlanarFormat("gbr" if match["gbr"] else "gray", depth, 0, 0)


class Upsampling(IntEnum):
    """How chroma reaches full size along one axis."""

    REPEATED = 0
    INTERPOLATED = 1
    RECENTRED = 2  # moved from the left pixel of its pair to the middle, then repeated


def chroma_upsampling(
    planar: PlanarFormat, width: int, height: int
) -> tuple[Upsampling, Upsampling]:
    """Across and down. It follows swscale, whose pictures most models were trained on."""
    across = down = Upsampling.REPEATED
    if planar.depth > 8 or height % 2:
        if planar.shift_y:
            down = Upsampling.INTERPOLATED
        if planar.shift_x and width % 2:
            across = Upsampling.INTERPOLATED
        elif planar.shift_x and planar.depth > 8:
            across = Upsampling.RECENTRED
    return across, down


def chroma_rows_by_field(height: int) -> NDArray[np.intp]:
    """The chroma row of each row of an interlaced 4:2:0 picture, whose fields have their own."""
    rows = np.arange(height)
    own = rows // 4 * 2 + rows % 2
    return np.where(own < (height + 1) // 2, own, own - 2)


def to_planar(frame: VideoFrame) -> VideoFrame:
    """The same picture in a format that the kernel reads. Alpha is dropped."""
    if ROUNDS_PALETTES and frame.format.has_palette:
        frame = frame.reformat(format="rgb24", **ONE_THREAD)
    return frame.reformat(format=_planar_substitute(frame.format.name), **ONE_THREAD)


@cache
def _planar_substitute(name: str) -> str:
    if name in _PLANAR_TWINS:
        return _PLANAR_TWINS[name]
    layout = VideoFormat(name)
    suffix = "16le" if any(component.bits > 8 for component in layout.components) else ""
    if layout.is_rgb or layout.has_palette or name.startswith("xyz"):
        return "gbrp" + suffix
    return ("gray" if len(layout.components) < 3 else "yuv444p") + suffix
