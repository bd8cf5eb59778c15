"""The size, format and orientation of a stream's first picture."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from av import VideoFrame

from framefeed._support.pyav import stored_display_matrix
from framefeed.bitstream.syntax import PictureFormat
from framefeed.errors import VideoError
from framefeed.limits import PICTURE_PIXELS
from framefeed.pixels import Geometry


def format_of(frame: VideoFrame) -> PictureFormat:
    return PictureFormat(frame.height, frame.width, frame.format.name)


def display_matrix(frame: VideoFrame) -> tuple[int, ...] | None:
    matrix = stored_display_matrix(frame)
    return None if matrix is None else struct.unpack_from("=9i", matrix)


def check_size(name: str, height: int, width: int) -> None:
    PICTURE_PIXELS.check(height * width, name, f"its {width}x{height} picture")


def upright_geometry(name: str, picture: PictureFormat, matrix: Sequence[int] | None) -> Geometry:
    """Apply a display matrix, to the nearest quarter turn."""
    height, width, _ = picture
    if height <= 0 or width <= 0:
        raise VideoError(f"{name}: the stream's header is damaged. Replace the file.")
    check_size(name, height, width)
    if matrix is None:
        return Geometry(height, width)
    a, b, _, c, d = matrix[:5]
    mirrored = a * d < b * c
    rotation = round(math.degrees(math.atan2(b, -a if mirrored else a)) / 90) % 4 * 90
    if rotation % 180:
        height, width = width, height
    return Geometry(height, width, rotation, mirrored)
