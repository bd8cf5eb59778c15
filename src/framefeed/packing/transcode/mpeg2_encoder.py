"""MPEG-2, which takes more bytes than H.264, but far less time both to write and to read."""

from __future__ import annotations

from typing import Any

import av
from av import VideoCodecContext, VideoFrame

from framefeed.packing.transcode.encoder import Encoder
from framefeed.packing.transcode.picture_conversion import Size, planes_of
from framefeed.pixels import _kernel

_MAX_SIDE = 16383
_MAX_GROUP_FRAMES = 600
_GROUP_START = b"\0\0\1\xb8"
_FORBIDDEN_MULTIPLE = 4096  # the low twelve bits of a side must not all be zero
_LAMBDA_PER_QUANTISER = 118
_USUAL_QUANTISER, _USUAL_CRF, _CRF_PER_DOUBLING = 5.0, 23.0, 6.0


def fits_mpeg2(size: Size) -> bool:
    """Whether MPEG-2 can state this size."""
    return all(side <= _MAX_SIDE and side % _FORBIDDEN_MULTIPLE for side in size)


class Mpeg2Encoder(Encoder):
    """The fast profile. A CRF stands for the quantiser that gives about the same PSNR."""

    codec = "mpeg2video"
    b_frames, group_frames = 15, 49
    plain = True

    def _options(self) -> dict[str, str]:
        quantiser = _USUAL_QUANTISER * 2 ** ((self._quality.crf - _USUAL_CRF) / _CRF_PER_DOUBLING)
        fixed = str(round(_LAMBDA_PER_QUANTISER * min(max(quantiser, 1), 31)))
        return {
            "g": str(_MAX_GROUP_FRAMES),  # only a group's first frame is a keyframe
            "bf": str(self.b_frames),
            "sc_threshold": "1000000000",
            "flags": "+cgop+bitexact",
            "seq_disp_ext": "always",  # every keyframe states the colours
            "strict": "experimental",  # any frame rate; the container has the true times
            # Equal bounds on the rate control fix the quantiser, and motion search heeds them too.
            "qmin": "1",
            "lmin": fixed,
            "lmax": fixed,
            # Bits go to the frames that others are predicted from.
            "i_qfactor": "-0.5",
            "b_qfactor": "1.5",
            "bidir_refine": "0",  # it takes a third of the time, for 1% of the bytes
            "mepc": "512",  # shorter vectors
        }

    def _stored(self, packet: av.Packet[Any]) -> av.Packet[Any]:
        if packet.pts == 0:  # with the header in the container, readers can share a decoder
            self._stream.codec_context.extradata = bytes(packet).partition(_GROUP_START)[0]
        return packet

    def _squared_errors(self, group: list[VideoFrame], packets: list[av.Packet[Any]]) -> list[int]:
        """Measured by decoding, since FFmpeg's encoders can misjudge what they have written."""
        decoder = av.CodecContext.create(self.codec, "r")
        assert isinstance(decoder, VideoCodecContext)
        decoder.thread_count = 1
        decoded = (frame for packet in (*packets, None) for frame in decoder.decode(packet))
        return [
            sum(map(_kernel.squared_error, planes_of(given), planes_of(frame)))
            for given, frame in zip(group, decoded, strict=True)
        ]
