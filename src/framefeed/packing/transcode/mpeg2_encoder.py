"""MPEG-2, which takes more bytes than H.264, but far less time both to write and to read."""

from __future__ import annotations

from typing import Any

import av
import numpy as np
from av import VideoCodecContext, VideoFrame

from framefeed.packing.transcode.encoder import B_FRAMES, Encoder
from framefeed.packing.transcode.picture_conversion import Size, planes_of

_MAX_SIDE = 16383
_FORBIDDEN_MULTIPLE = 4096  # the low twelve bits of a side must not all be zero
_LAMBDA_PER_QUANTISER = 118
_USUAL_QUANTISER, _USUAL_CRF, _CRF_PER_DOUBLING = 5.0, 23.0, 6.0


def fits_mpeg2(size: Size) -> bool:
    """Whether MPEG-2 can state this size."""
    return all(side <= _MAX_SIDE and side % _FORBIDDEN_MULTIPLE for side in size)


class Mpeg2Encoder(Encoder):
    """The fast profile. It takes 4:2:0 pictures of limited range."""

    codec = "mpeg2video"

    def _options(self) -> dict[str, str]:
        quantiser = _USUAL_QUANTISER * 2 ** ((self._quality.crf - _USUAL_CRF) / _CRF_PER_DOUBLING)
        fixed = str(round(_LAMBDA_PER_QUANTISER * min(max(quantiser, 1), 31)))
        return {
            "g": "600",
            "bf": str(B_FRAMES),
            "sc_threshold": "1000000000",
            "flags": "+cgop+bitexact",
            "strict": "experimental",  # any frame rate; the container has the true times
            "qmin": "1",
            "lmin": fixed,
            "lmax": fixed,
        }

    def _squared_error(self, group: list[VideoFrame], packets: list[av.Packet[Any]]) -> int:
        """Measured by decoding, since FFmpeg's encoders can misjudge what they have written."""
        decoder = av.CodecContext.create(self.codec, "r")
        assert isinstance(decoder, VideoCodecContext)
        decoder.thread_count = 1
        decoded = (frame for packet in (*packets, None) for frame in decoder.decode(packet))
        error = 0
        for given, frame in zip(group, decoded, strict=True):
            for wanted, plane in zip(planes_of(given), planes_of(frame), strict=True):
                difference = np.subtract(wanted, plane, dtype=np.int16)
                difference *= difference  # 255 squared fits in 16 bits without a sign
                error += int(difference.view(np.uint16).sum(dtype=np.uint64))
        return error
