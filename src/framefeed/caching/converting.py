"""Encodes a part of a video, and decides what a copy cannot serve."""

from __future__ import annotations

from collections.abc import Iterator

import av

from framefeed._support.shortage import is_shortage
from framefeed.caching.division import VideoPart
from framefeed.errors import LimitError, VideoError
from framefeed.packing.transcode.excerpt import encode_excerpt
from framefeed.packing.transcode.picture_conversion import Size
from framefeed.packing.transcode.transcoder import pictures_of
from framefeed.pixels import Geometry, Pixels
from framefeed.video.indexed_video import IndexedVideo

_DEEPEST_COLOUR = 12  # bits


def convert(video: IndexedVideo, part: VideoPart, size: Size) -> bytes | None:
    """The part as a movie, or None if one of its frames is damaged or no codec takes them."""
    while True:
        index = video.index
        pictures, geometry = _pictures(video, range(part.start, part.stop), size)
        try:
            movie = encode_excerpt(pictures, geometry, size, group_frames=part.group_frames)
        except (VideoError, LimitError, av.FFmpegError) as error:
            if is_shortage(error):
                raise
            return None
        if video.index is index:  # decoding may prove an index wrong, and replace it
            return movie


def _pictures(
    video: IndexedVideo, frames: range, size: Size
) -> tuple[Iterator[av.VideoFrame], Geometry]:
    """The frames as the encoder takes them, and their geometry."""
    if not (video.geometry.margins or video.geometry.hdr):
        return pictures_of(video, frames), video.geometry
    # Tones are mapped before the loss, which the mapping would magnify.
    pixels = video.pixels(size=size, interpolation="bicubic")
    shown = (video.read([frame], pixels, read_on=True)[0] for frame in frames)
    return (av.VideoFrame.from_ndarray(each, "rgb24") for each in shown), Geometry(*size)


def can_copy(video: IndexedVideo, pixels: Pixels) -> bool:
    """Whether opaque pictures of 8 bits hold what these options ask of the video."""
    if pixels.dtype == "uint16" or pixels.color == "rgba":
        return False
    # Depth maps and thermal pictures hold measurements, in which a small error is a wrong value.
    is_gray = (video.metadata.pixel_format or "").startswith(("gray", "ya"))
    return video.metadata.bit_depth <= (8 if is_gray else _DEEPEST_COLOUR)
