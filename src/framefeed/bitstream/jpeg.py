"""Motion JPEG, whose decoder makes a picture of zeros without complaint."""

from __future__ import annotations

from framefeed.bitstream.syntax import MALFORMED, Syntax

_END_OF_IMAGE = b"\xff\xd9"


class JpegSyntax(Syntax):
    def inspect(self, data: bytes, start: int, end: int) -> int:
        # Cameras pad pictures with zeros, or leave the last marker out, but not both.
        blanked = data.endswith(bytes(16), start, end) and data.rfind(_END_OF_IMAGE, start, end) < 0
        return MALFORMED if blanked else 0
