"""Encodes a run of frames with the fast profile, in memory and without sound or times."""

from __future__ import annotations

import io
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain

import av
from av import VideoFrame

from framefeed.packing.transcode.picture_conversion import PictureConverter, Size
from framefeed.packing.transcode.profiles import encoder_for
from framefeed.packing.transcode.quality import SteadyQuality
from framefeed.pixels import Geometry

_RATE = Fraction(25)


def encode_excerpt(
    pictures: Iterable[VideoFrame], geometry: Geometry, size: Size, *, group_frames: int
) -> bytes:
    """An MP4 whose n-th frame is the n-th picture, upright and at `size`, with at least 38 dB.

    `pictures` are one or more decoded frames of a video that has this `geometry`. Every
    `group_frames` frames, from 1 to 600, a keyframe starts a group that needs no other. The same
    arguments give the same bytes.

    Raises:
        av.FFmpegError: No codec holds pictures of this size.
    """
    pictures = iter(pictures)
    first = next(pictures)
    kind = encoder_for("fast", size)
    converter = PictureConverter(first, geometry, size, plain=kind.plain)
    file = io.BytesIO()
    with av.open(file, "w", "mp4", {"fflags": "+bitexact"}) as output:
        encoder = kind(output, converter, _RATE, None, SteadyQuality(), group_frames)
        for packet in encoder.packets(chain([first], pictures)):
            packet.time_base, packet.duration = 1 / _RATE, 1
            output.mux(packet)
    return file.getvalue()
