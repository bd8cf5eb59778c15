"""The alpha channel of a picture, as a grey picture of its own."""

from __future__ import annotations

import re
from typing import Any, NamedTuple, cast

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from framefeed._support.pyav import ONE_THREAD
from framefeed.pixels.pixel_formats import planar_format

_PACKED = re.compile(r"(?P<order>rgba|bgra|argb|abgr|ya)(?:8|(?:16|64)(?P<endian>[lb])e)?")


class AlphaPlane(NamedTuple):
    samples: Any  # a buffer
    stride: int  # in bytes
    depth: int


def alpha_plane(frame: VideoFrame) -> AlphaPlane | None:
    """None if the picture's format has no alpha."""
    layout = frame.format
    if layout.has_palette:
        opacities = np.frombuffer(cast(bytes, frame.planes[1]), np.uint8)[3::4]
        return _copied(opacities[rows_of(frame.planes[0])[:, : frame.width]])
    if not any(component.is_alpha for component in layout.components):
        return None
    if (planar := planar_format(layout.name)) is not None:
        return AlphaPlane(frame.planes[3], frame.planes[3].line_size, planar.depth)
    if (packed := _PACKED.fullmatch(layout.name)) is None:
        return alpha_plane(frame.reformat(format="rgba64le", **ONE_THREAD))
    order, sample = packed["order"], {None: "u1", "l": "<u2", "b": ">u2"}[packed["endian"]]
    rows = rows_of(frame.planes[0])[:, : frame.width * len(order) * np.dtype(sample).itemsize]
    return _copied(rows.view(sample)[:, order.index("a") :: len(order)])


def rows_of(plane: Any) -> NDArray[np.uint8]:
    """The bytes of each row of a frame's plane, from the top, with their padding."""
    rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
    return rows[::-1] if plane.line_size < 0 else rows


def _copied(samples: NDArray[Any]) -> AlphaPlane:
    samples = np.ascontiguousarray(samples, samples.dtype.newbyteorder("="))
    return AlphaPlane(samples, samples.shape[1] * samples.itemsize, 8 * samples.itemsize)
