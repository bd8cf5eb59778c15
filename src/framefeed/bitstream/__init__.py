"""Just enough of each codec's syntax to know what a packet is without decoding it."""

from __future__ import annotations

from framefeed.bitstream.av1 import Av1Syntax
from framefeed.bitstream.h264 import H264Syntax
from framefeed.bitstream.hevc import HevcSyntax
from framefeed.bitstream.images import GifSyntax, JpegSyntax
from framefeed.bitstream.mpeg import Mpeg2Syntax, Mpeg4Syntax
from framefeed.bitstream.syntax import Syntax
from framefeed.bitstream.vpx import Vp8Syntax, Vp9Syntax

_BY_CODEC: dict[str, type[Syntax]] = {
    "av1": Av1Syntax,
    "gif": GifSyntax,
    "h264": H264Syntax,
    "hevc": HevcSyntax,
    "mjpeg": JpegSyntax,
    "mpeg1video": Mpeg2Syntax,
    "mpeg2video": Mpeg2Syntax,
    "mpeg4": Mpeg4Syntax,
    "vp8": Vp8Syntax,
    "vp9": Vp9Syntax,
}


def syntax_for(codec: str, extradata: bytes) -> Syntax:
    """A parser for one stream; for an unknown codec, one that claims nothing."""
    return _BY_CODEC.get(codec, Syntax)(extradata)
