"""What each profile of a pack encodes with."""

from __future__ import annotations

from typing import Literal, TypeAlias

from framefeed.packing.transcode.encoder import Encoder
from framefeed.packing.transcode.h264_encoder import H264Encoder
from framefeed.packing.transcode.mpeg2_encoder import Mpeg2Encoder, fits_mpeg2
from framefeed.packing.transcode.picture_conversion import Size

Profile: TypeAlias = Literal["compact", "fast"]


def encoder_for(profile: Profile, size: Size) -> type[Encoder]:
    """H.264 also stands in for MPEG-2 at the few sizes that the latter cannot state."""
    return Mpeg2Encoder if profile == "fast" and fits_mpeg2(size) else H264Encoder
