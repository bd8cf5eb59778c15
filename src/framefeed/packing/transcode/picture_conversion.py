"""Decoded pictures to the upright 8-bit YUV that a pack stores."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from av import VideoFrame
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from numpy.typing import NDArray

from framefeed._support.pyav import ONE_THREAD, scaler_matrices
from framefeed.pixels import Geometry
from framefeed.pixels.frame_writer import resize_plane
from framefeed.pixels.pixel_formats import planar_format, to_planar

Size: TypeAlias = tuple[int, int]  # height, width

# As ITU-T H.273 numbers them. swscale's numbers for the matrices that it knows are the same.
_UNSPECIFIED = 2
_BT601 = 5
_SCALER_MATRICES = {1: 1, 4: 4, 7: 7, 9: 9, 10: 9}
_NOT_YUV_MATRICES = (0, 3)


class ColourTags(NamedTuple):
    """What a stream says of its colours, as ITU-T H.273 numbers them."""

    primaries: int = _UNSPECIFIED
    transfer: int = _UNSPECIFIED


UNTAGGED, BT709 = ColourTags(), ColourTags(1, 1)


def packed_size(height: int, width: int, short_side: int | None) -> Size:
    """The size of a picture in a pack; never larger.

    With `short_side`, sides that it does not dictate are even, as 4:2:0 chroma requires.
    """
    if short_side is None:
        return height, width
    shorter = min(height, width)

    def fitted(side: int) -> int:
        largest = max(side - side % 2, 1)
        if shorter < short_side:
            return largest
        if side == shorter:
            return short_side
        return max(min(2 * round(side * short_side / shorter / 2), largest), short_side)

    return fitted(height), fitted(width)


def planes_of(frame: VideoFrame) -> list[NDArray[np.uint8]]:
    """Views of the planes of an 8-bit planar picture."""
    planes: tuple[Any, ...] = frame.planes  # which are buffers, though their stubs do not say so
    return [
        np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))
        for plane in planes
    ]


class PictureConverter:
    """Gives every picture of a video one size and the colour description of the first.

    `plain` pictures are always 4:2:0 and of limited range, which is all that MPEG-2 has.
    """

    def __init__(
        self,
        first: VideoFrame,
        geometry: Geometry,
        size: Size,
        tags: ColourTags = UNTAGGED,
        *,
        plain: bool = False,
    ) -> None:
        self.size = size
        self.format = "yuv444p" if (size[0] % 2 or size[1] % 2) and not plain else "yuv420p"
        self.primaries, self.transfer = tags.primaries, tags.transfer
        marked, first = first.colorspace, _planar(first)
        if first.format.is_rgb:
            self.matrix, self.range = _SCALER_MATRICES.get(marked, _BT601), ColorRange.MPEG
        else:
            known = first.colorspace not in _NOT_YUV_MATRICES
            self.matrix, self.range = first.colorspace if known else _UNSPECIFIED, _range(first)
        if plain:
            self.range = ColorRange.MPEG
        self._geometry, self._plain = geometry, plain
        # x264 would write a picture's side data into the stream, so it always gets a bare copy.
        self._copies = not plain or bool(geometry.rotation or geometry.mirrored)
        self._scaler = VideoReformatter()

    def convert(self, frame: VideoFrame) -> VideoFrame:
        """The picture for an encoder. It may be `frame` itself, if that needs no change."""
        frame, turns = _planar(frame), self._geometry.rotation // 90
        scaled = self._scaled(frame, self.size[::-1] if turns % 2 else self.size)
        if not self._copies:
            scaled.pict_type = PictureType.NONE  # or the encoder would keep the source's
            return scaled
        upright = VideoFrame(self.size[1], self.size[0], self.format)
        for target, plane in zip(planes_of(upright), planes_of(scaled), strict=True):
            turned = np.rot90(plane, -turns)
            target[...] = turned[:, ::-1] if self._geometry.mirrored else turned
        return upright

    def _scaled(self, frame: VideoFrame, size: Size) -> VideoFrame:
        height, width = size
        own = _UNSPECIFIED if frame.format.is_rgb else frame.colorspace  # RGB's mark is the target
        matrices = [_SCALER_MATRICES.get(each, _BT601) for each in (own, self.matrix)]
        is_alike = frame.format.name == self.format and _range(frame) == self.range
        # The kernel takes half of swscale's time, but a compact pack's bytes must stay as they are.
        if self._plain and is_alike and matrices[0] == matrices[1]:
            return frame if (frame.height, frame.width) == size else _resized(frame, size)
        source_matrix, target_matrix = scaler_matrices(*matrices)
        return self._scaler.reformat(
            frame,
            width,
            height,
            self.format,
            src_colorspace=source_matrix,
            dst_colorspace=target_matrix,
            src_color_range=_range(frame),
            dst_color_range=self.range,
            interpolation=Interpolation.BICUBIC,
            **ONE_THREAD,
        )


def _resized(frame: VideoFrame, size: Size) -> VideoFrame:
    resized = VideoFrame(size[1], size[0], frame.format.name)
    for target, plane in zip(planes_of(resized), frame.planes, strict=True):
        target[...] = resize_plane(plane, *target.shape)
    return resized


def _planar(frame: VideoFrame) -> VideoFrame:
    """The picture in the form from which `VideoDecoder` takes its colours."""
    return frame if planar_format(frame.format.name) else to_planar(frame)


def _range(frame: VideoFrame) -> ColorRange:
    always_full = frame.format.is_rgb or frame.format.name.startswith(("yuvj", "gray"))
    full = always_full or frame.color_range == ColorRange.JPEG
    return ColorRange.JPEG if full else ColorRange.MPEG
