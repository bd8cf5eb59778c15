"""The pictures of a video that is to be encoded again."""

from __future__ import annotations

from collections.abc import Iterator

from av import VideoFrame

from framefeed.packing.transcode.picture_conversion import Size
from framefeed.pixels import Geometry, Pixels
from framefeed.pixels.colour import BT709
from framefeed.video.indexed_video import IndexedVideo

_FRAMES_AT_ONCE = 8


def source_pictures(
    video: IndexedVideo, frames: range, size: Size
) -> tuple[Iterator[VideoFrame], Geometry]:
    """These frames for an encoder that writes them at `size`, and the geometry that they have."""
    if not (video.geometry.margins or video.geometry.hdr):
        return _as_decoded(video, frames), video.geometry
    # Tones are mapped before the loss, which the mapping would magnify.
    pixels = video.pixels(size=size, interpolation="bicubic")
    return _as_shown(video, frames, pixels), Geometry(*size)


def _as_shown(video: IndexedVideo, frames: range, pixels: Pixels) -> Iterator[VideoFrame]:
    """RGB pictures, marked with the matrix by which their luma would be the source's."""
    matrix = BT709 if video.geometry.hdr else next(_as_decoded(video, frames[:1])).colorspace
    for frame in frames:
        picture = VideoFrame.from_ndarray(video.read([frame], pixels, read_on=True)[0], "rgb24")
        picture.colorspace = matrix
        yield picture


def _as_decoded(video: IndexedVideo, frames: range) -> Iterator[VideoFrame]:
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        numbers = list(frames[start : start + _FRAMES_AT_ONCE])
        found: dict[int, VideoFrame] = {}  # a picture is proven only once its read has ended
        video.decode(numbers, found.__setitem__, read_on=True)
        yield from map(found.pop, numbers)
