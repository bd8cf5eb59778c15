"""Encodes a part of a video, and decides what a copy cannot serve."""

from __future__ import annotations

from functools import cache

import av

from framefeed._support.shortage import is_shortage
from framefeed.caching.division import VideoPart
from framefeed.errors import LimitError, VideoError
from framefeed.packing.transcode.excerpt import encode_excerpt
from framefeed.packing.transcode.picture_conversion import Size
from framefeed.packing.transcode.transcoder import pictures_of
from framefeed.pixels import Pixels
from framefeed.video.indexed_video import IndexedVideo

_DEEPEST_COLOUR = 12  # bits


def convert(video: IndexedVideo, part: VideoPart, size: Size) -> bytes | None:
    """The part as a movie, or None if one of its frames is damaged or no codec takes them."""
    while True:
        index = video.index
        pictures = pictures_of(video, range(part.start, part.stop))
        try:
            movie = encode_excerpt(pictures, video.geometry, size, group_frames=part.group_frames)
        except (VideoError, LimitError, av.FFmpegError) as error:
            if is_shortage(error):
                raise
            return None
        if video.index is index:  # decoding may prove an index wrong, and replace it
            return movie


def can_copy(video: IndexedVideo, pixels: Pixels) -> bool:
    """Whether opaque pictures of 8 bits hold what these options ask of the video."""
    asks_for_more = pixels.dtype == "uint16" or pixels.color == "rgba"
    return not (asks_for_more or _holds_measurements(video.index.info.spec.pixel_format))


@cache
def _holds_measurements(pixel_format: str | None) -> bool:
    """As a depth map or a thermal picture does, in which a small error is a wrong value."""
    values = [
        each for each in av.VideoFormat(pixel_format or "gray").components if not each.is_alpha
    ]
    return max(each.bits for each in values) > (8 if len(values) == 1 else _DEEPEST_COLOUR)
