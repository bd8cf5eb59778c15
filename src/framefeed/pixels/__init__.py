"""Converts decoded pictures to the size, colours and layout that the caller asks for."""

from framefeed.pixels.frame_writer import FrameWriter
from framefeed.pixels.options import Geometry, PixelOptions, Pixels, resolve_pixels
