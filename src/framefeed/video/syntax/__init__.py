"""Just enough of each codec's syntax to know what a packet is without decoding it."""

from __future__ import annotations

from framefeed.video.syntax.av1 import Av1Syntax
from framefeed.video.syntax.base import Syntax
from framefeed.video.syntax.gif import GifSyntax
from framefeed.video.syntax.h264 import H264Syntax
from framefeed.video.syntax.hevc import HevcSyntax
from framefeed.video.syntax.jpeg import JpegSyntax
from framefeed.video.syntax.mpeg import Mpeg2Syntax, Mpeg4Syntax
from framefeed.video.syntax.vpx import Vp8Syntax, Vp9Syntax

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
