"""Decodes one image file, to the picture that it gives as a video of its own."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from av import VideoFrame

from framefeed.backends import CodecSpec, CpuChannel
from framefeed.backends.contexts import KEYFRAME_MARK
from framefeed.backends.protocol import PacketRejectedError
from framefeed.bitstream import syntax_for
from framefeed.bitstream.syntax import Trait
from framefeed.errors import SourceNotFoundError, VideoError
from framefeed.pixels import Geometry
from framefeed.sources import BufferSource, Source
from framefeed.video.decoding.cursor import Cursor
from framefeed.video.decoding.planner import plan
from framefeed.video.images.animated_webp import Animation, index_of_animation
from framefeed.video.index.first_picture import (
    display_matrix,
    exif_matrix,
    format_of,
    upright_geometry,
)
from framefeed.video.index.from_packets import index_from_packets

_TRIED_FOR_A_DESCRIPTION = 32  # images


class Still(NamedTuple):
    """A decoded image."""

    picture: VideoFrame
    geometry: Geometry
    codec: str
    file_bytes: int


def decode_still(image: Source) -> Still:
    """The first picture of a file, which is closed afterwards."""
    with closing(image):
        data = image.read(0, image.size)
    return _without_demuxer(image.name, data) or _as_video(BufferSource(data, image.name))


def first_still(name: str, image: Callable[[int], Source], count: int) -> Still:
    """The first of `count` images that can be decoded. It describes the whole sequence."""
    errors: list[Exception] = []
    for frame in range(min(count, _TRIED_FOR_A_DESCRIPTION)):
        try:
            return decode_still(image(frame))
        except (VideoError, SourceNotFoundError) as error:
            errors.append(error)
    raise type(errors[0])(f"{name}: no image at its start can be read. {errors[0]}")


def _without_demuxer(name: str, data: bytes) -> Still | None:
    """A sound JPEG or PNG in one decode, where opening it as a video would take three."""
    is_png = data.startswith(b"\x89PNG") and data.find(b"acTL", 0, data.find(b"IDAT")) < 0
    if not (is_png or _is_jpeg_with_scan(data)):
        return None
    codec = "png" if is_png else "mjpeg"
    if syntax_for(codec, b"").inspect(data, 0, len(data)) & Trait.MALFORMED:
        return None
    # A decoder is not used twice, because JPEG's keeps tables from one picture for the next.
    with closing(CpuChannel(CodecSpec(codec))) as channel, suppress(PacketRejectedError):
        for picture in channel.send(data, 0, side_data=KEYFRAME_MARK):
            if not picture.is_corrupt:
                matrix = display_matrix(picture) or exif_matrix(codec, data)
                geometry = upright_geometry(name, format_of(picture), matrix)
                return Still(picture, geometry, codec, len(data))
    return None


def _is_jpeg_with_scan(data: bytes) -> bool:
    """Whether a JPEG's segments lead to its pixels. If not, the decoder makes up a picture."""
    if not data.startswith(b"\xff\xd8"):
        return False
    at = 2
    while data.startswith(b"\xff", at) and not data.startswith(b"\xff\xda", at):
        at += 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return data.startswith(b"\xff\xda", at)


def _as_video(image: Source) -> Still:
    if (index := index_of_animation(image)) is not None:
        return Still(Animation(image, index).picture(0), index.info.geometry, "webp", image.size)
    index = index_from_packets(image, None, decode=False)
    pictures: dict[int, VideoFrame] = {}
    with closing(Cursor(image, index, partial(CpuChannel, index.info.spec))) as cursor:
        cursor.decode(plan(index, [0])[0], pictures.__setitem__)
    return Still(pictures[0], index.info.geometry, index.info.spec.codec, image.size)
