"""Clips of depth maps, whose values are measurements and never blended or converted as colours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from framefeed.datasets.episodes.depth_coding import DepthCoding
from framefeed.errors import DatasetError
from framefeed.pixels import Pixels
from framefeed.video.decoding.clips import Clip
from framefeed.video.indexed_video import IndexedVideo


def fill_depth(video: IndexedVideo, coding: DepthCoding, clips: Sequence[Clip]) -> None:
    """As `IndexedVideo.fill`. A resize takes the nearest pixel."""
    places: dict[int, list[tuple[Clip, int]]] = {}
    for clip in clips:
        for position, frame in enumerate(clip.indices):
            places.setdefault(frame, []).append((clip, position))

    def write(frame: int, picture: Any) -> None:
        stored = _stored_values(video.name, picture, coding)
        for (_, pixels, out), position in places[frame]:
            depths: Any = coding.depths(_cut(stored, pixels))
            if (pixels.mean, pixels.std) != ((0.0,), (1.0,)):
                depths = (depths - pixels.mean[0]) / pixels.std[0]
            # With one channel, all layouts are the same in memory.
            pictures: Any = out.reshape(-1, *pixels.size)
            is_array = isinstance(pictures, np.ndarray)
            pictures[position] = depths if is_array else pictures.new_tensor(depths)

    video.decode(sorted(places), write)


def _stored_values(name: str, picture: VideoFrame, coding: DepthCoding) -> NDArray[Any]:
    form, plane = picture.format, picture.planes[0]
    bits = form.components[0].bits
    if coding.is_coded and bits != 12:
        raise DatasetError(
            f"{name}: it is said to be a depth map, but its pixels are {form.name}. Leave it out "
            "with cameras=, or remove is_depth_map from its feature to read it as a picture."
        )
    # A dataset gives an image of floats as one whose four channels are their bytes.
    kind = "f4" if form.name == "rgba" else "u1" if bits <= 8 else "u2"
    dtype = np.dtype((">" if form.is_big_endian else "<") + kind)
    strides = plane.line_size, dtype.itemsize
    return np.ndarray((picture.height, picture.width), dtype, memoryview(plane), 0, strides)


def _cut(values: NDArray[Any], pixels: Pixels) -> NDArray[Any]:
    top, left, height, width = pixels.crop
    if pixels.size != values.shape or (height, width) != values.shape:
        rows = top + (np.arange(pixels.size[0]) + 0.5) * height / pixels.size[0]
        columns = left + (np.arange(pixels.size[1]) + 0.5) * width / pixels.size[1]
        values = values[np.ix_(rows.astype(int), columns.astype(int))]
    return values[:, ::-1] if pixels.flip else values
