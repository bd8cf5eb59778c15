"""The size, format and orientation of a stream's first picture."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from contextlib import suppress

from av import VideoFrame

from framefeed._support.pyav import TURNS_ALL_IMAGES, stored_display_matrix
from framefeed.bitstream.syntax import PictureFormat
from framefeed.errors import VideoError
from framefeed.limits import PICTURE_PIXELS
from framefeed.pixels import Geometry

_TIFF_HEADER = rb"(?=II\*\0|MM\0\*)"  # with which EXIF begins
_BEFORE_EXIF = {"png": rb"eXIf", "webp": rb"(?s:EXIF....)(?:Exif\0\0)?", "tiff": rb"\A"}
_ORIENTATION_TAG = 274
_ORIENTATION_MATRICES = {  # as far as `upright_geometry` reads them
    2: (-1, 0, 0, 0, 1),
    3: (-1, 0, 0, 0, -1),
    4: (1, 0, 0, 0, -1),
    5: (0, 1, 0, 1, 0),
    6: (0, 1, 0, -1, 0),
    7: (0, -1, 0, -1, 0),
    8: (0, -1, 0, 1, 0),
}


def format_of(frame: VideoFrame) -> PictureFormat:
    return PictureFormat(frame.height, frame.width, frame.format.name)


def display_matrix(frame: VideoFrame) -> tuple[int, ...] | None:
    matrix = stored_display_matrix(frame)
    return None if matrix is None else struct.unpack_from("=9i", matrix)


def exif_matrix(codec: str, image: bytes) -> tuple[int, ...] | None:
    """The display matrix of an image whose EXIF orientation this FFmpeg overlooks."""
    if TURNS_ALL_IMAGES or codec not in _BEFORE_EXIF:
        return None
    if not (found := re.search(_BEFORE_EXIF[codec] + _TIFF_HEADER, image)):
        return None
    from PIL import Image

    exif = Image.Exif()
    with suppress(struct.error):  # cut off within its header
        exif.load(image[found.end() :])
    return _ORIENTATION_MATRICES.get(exif.get(_ORIENTATION_TAG, 1))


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
