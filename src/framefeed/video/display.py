"""`Display`: how far a video's pictures are made to look as they do in a player."""

from __future__ import annotations

from typing import NamedTuple

from framefeed.pixels import Geometry
from framefeed.pixels.tone_mapping import HLG, PQ, HdrColours
from framefeed.video.index.tables import StreamInfo


class Display(NamedTuple):
    """The options of `VideoDecoder` that are fixed when a video is opened."""

    tone_map: bool = False
    square_pixels: bool = False

    def geometry(self, info: StreamInfo) -> Geometry:
        """The picture that crops and sizes refer to, and how the stored one becomes it."""
        geometry, appearance = info.geometry, info.appearance
        if self.tone_map and is_hdr(info):
            geometry = geometry._replace(hdr=HdrColours(appearance.transfer, appearance.primaries))
        if not (self.square_pixels and (aspect := appearance.pixel_aspect)):
            return geometry
        if geometry.rotation % 180:  # it is the stored width that is stretched
            return geometry._replace(height=max(round(geometry.height * aspect), 1))
        return geometry._replace(width=max(round(geometry.width * aspect), 1))


AS_STORED = Display()


def square_size(info: StreamInfo) -> tuple[int, int]:
    """The height and width of the upright picture with square pixels."""
    if info.appearance.pixel_aspect in (None, 1):
        return info.geometry[:2]
    return Display(square_pixels=True).geometry(info)[:2]


def is_hdr(info: StreamInfo) -> bool:
    return info.appearance.transfer in (PQ, HLG)
