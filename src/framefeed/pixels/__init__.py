"""Planes in, output array out."""

from framefeed.pixels.frame_writer import FrameWriter
from framefeed.pixels.options import Geometry, Pixels, resolve_pixels

__all__ = ["FrameWriter", "Geometry", "Pixels", "resolve_pixels"]
