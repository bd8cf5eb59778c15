"""Planes in, output array out."""

from framefeed.pixels.options import Geometry, Pixels, resolve_pixels
from framefeed.pixels.writer import FrameWriter

__all__ = ["FrameWriter", "Geometry", "Pixels", "resolve_pixels"]
