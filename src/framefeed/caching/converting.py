"""Encodes a part of a video, and decides what a copy cannot serve."""

from __future__ import annotations

import av

from framefeed._support.shortage import is_shortage
from framefeed.caching.division import VideoPart
from framefeed.errors import LimitError, VideoError
from framefeed.packing.transcode.excerpt import encode_excerpt
from framefeed.packing.transcode.picture_conversion import Size
from framefeed.packing.transcode.source_pictures import source_pictures
from framefeed.pixels import Pixels
from framefeed.video.indexed_video import IndexedVideo

_DEEPEST_COLOUR = 12  # bits


def convert(video: IndexedVideo, part: VideoPart, size: Size) -> bytes | None:
    """The part as a movie, or None if one of its frames is damaged or no codec takes them."""
    while True:
        index = video.index
        pictures, geometry = source_pictures(video, range(part.start, part.stop), size)
        try:
            movie = encode_excerpt(pictures, geometry, size, group_frames=part.group_frames)
        except (VideoError, LimitError, av.FFmpegError) as error:
            if is_shortage(error):
                raise
            return None
        if video.index is index:  # decoding may prove an index wrong, and replace it
            return movie


def can_copy(video: IndexedVideo, pixels: Pixels) -> bool:
    """Whether opaque pictures of 8 bits hold what these options ask of the video."""
    if pixels.dtype == "uint16" or pixels.color == "rgba":
        return False
    # Depth maps and thermal pictures hold measurements, in which a small error is a wrong value.
    is_gray = (video.metadata.pixel_format or "").startswith(("gray", "ya"))
    return video.metadata.bit_depth <= (8 if is_gray else _DEEPEST_COLOUR)
