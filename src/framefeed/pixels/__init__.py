"""Converts decoded pictures to the size, colours and layout that the caller asks for."""

from framefeed.pixels.frame_writer import FrameWriter
from framefeed.pixels.options import (
    FLOAT_DTYPES,
    Geometry,
    PixelOptions,
    Pixels,
    array_dtype,
    resolve_pixels,
)
