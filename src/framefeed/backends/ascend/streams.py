"""Which streams the decoder takes, and what it must be told of them."""

from __future__ import annotations

from typing import NamedTuple, cast

import av
from av.video.codeccontext import VideoCodecContext

from framefeed._support.pyav import codec_level
from framefeed.backends.contexts import configure
from framefeed.backends.protocol import CodecSpec, PacketRejectedError, UnsupportedStreamError
from framefeed.bitstream.nal import NalSyntax, PictureStore
from framefeed.pixels.colour import FULL_RANGE

MIN_SIDE, MAX_SIDE = 128, 4096
PAYLOAD_TYPES = {"h264": 96, "hevc": 265}

_PIXEL_FORMATS = {"h264": ("yuv420p", "yuvj420p"), "hevc": ("yuv420p", "yuvj420p", "yuv420p10le")}
_H264_PROFILES = ("Baseline", "Constrained Baseline", "Main", "High")
_HIGHEST_LEVEL = {"h264": 51, "hevc": 153}  # 5.1, as each codec writes it
# From ITU-T H.273's numbers to the device's for full range; limited range is the next.
_MATRICES = {0: 0, 2: 0, 3: 0, 5: 0, 6: 0, 1: 2, 9: 4, 10: 4}
_MAX_KNOWN = 256
_BLOCK = 64  # the largest of either codec
_MAX_REFERENCES = 16


class StreamFormat(NamedTuple):
    codec: str
    height: int
    width: int
    colorspace: int  # as ITU-T H.273 numbers it
    matrix: int  # as the device does


_known: dict[tuple[CodecSpec, bytes], StreamFormat] = {}


def check_stream(spec: CodecSpec) -> None:
    """Refuse what the container's description rules out. A size of 0 is not known yet."""
    if spec.codec not in PAYLOAD_TYPES:
        raise UnsupportedStreamError(f"it decodes H.264 and H.265, not {spec.codec}")
    if spec.pixel_format and spec.pixel_format not in _PIXEL_FORMATS[spec.codec]:
        raise UnsupportedStreamError(f"{spec.codec} as {spec.pixel_format}")
    if spec.width and not all(MIN_SIDE <= side <= MAX_SIDE for side in (spec.width, spec.height)):
        raise UnsupportedStreamError(f"its sides are not from {MIN_SIDE} to {MAX_SIDE} pixels")


def picture_store(syntax: NalSyntax) -> PictureStore:
    """Room for any sequence in force, in whole blocks and within the device's limits."""
    stores = syntax.picture_stores()
    if not stores:
        raise UnsupportedStreamError("its parameter sets cannot be read")
    height, width, depth, references, reordered = map(max, zip(*stores, strict=True))
    height, width = (min(side + -side % _BLOCK, MAX_SIDE) for side in (height, width))
    references = min(max(references, 1), _MAX_REFERENCES)
    return PictureStore(height, width, depth, references, min(reordered, _MAX_REFERENCES))


def stream_format(spec: CodecSpec, parameter_sets: bytes | None, keyframe: bytes) -> StreamFormat:
    """The format that holds from an Annex B keyframe on.

    The device must be told the colour matrix, which lies deep in the parameter sets. So the CPU
    decodes the keyframe, once for all the videos that share those sets. They are None if they
    hold several sequences, of which the keyframe may use any.
    """
    if parameter_sets is None:
        return _examine(spec, keyframe)
    if (found := _known.get((spec, parameter_sets))) is None:
        if len(_known) >= _MAX_KNOWN:
            _known.clear()
        found = _known[spec, parameter_sets] = _examine(spec, keyframe)
    return found


def _examine(spec: CodecSpec, keyframe: bytes) -> StreamFormat:
    context = cast(VideoCodecContext, av.CodecContext.create(spec.codec, "r"))
    configure(context, spec.codec)
    context.colorspace, context.color_range = spec.colorspace, spec.color_range
    packet = av.Packet(len(keyframe))
    packet.update(keyframe)
    try:
        frame = (context.decode(packet) or context.decode(None))[0]
    except (av.FFmpegError, IndexError):
        raise PacketRejectedError("it is not a whole keyframe") from None

    pixel_format, size = frame.format.name, (frame.width, frame.height)
    check_stream(spec._replace(pixel_format=pixel_format, width=size[0], height=size[1]))
    if spec.width and size != (spec.width, spec.height):
        raise UnsupportedStreamError("its pictures are not all of the stated size")
    if frame.interlaced_frame:
        raise UnsupportedStreamError("it is interlaced")
    if spec.codec == "h264" and context.profile not in _H264_PROFILES:
        raise UnsupportedStreamError(f"its profile is {context.profile}")
    if codec_level(context) > _HIGHEST_LEVEL[spec.codec]:
        raise UnsupportedStreamError("its level is above 5.1")
    if frame.colorspace not in _MATRICES:
        raise UnsupportedStreamError("its colour matrix is not BT.601, BT.709 or BT.2020")
    limited = frame.color_range != FULL_RANGE and not pixel_format.startswith("yuvj")
    matrix = _MATRICES[frame.colorspace] + limited
    return StreamFormat(spec.codec, frame.height, frame.width, int(frame.colorspace), matrix)
