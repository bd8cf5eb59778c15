"""Which streams may share an NVDEC decoder, since making one takes longer than most reads.

PyAV cannot reconfigure a decoder, so streams share one only if FFmpeg would keep it from one to
the next, and if it has surfaces enough for both.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple, cast

from av.video.codeccontext import VideoCodecContext

from framefeed.backends.protocol import CodecSpec
from framefeed.bitstream import syntax_for
from framefeed.bitstream.h264 import parse_sequence
from framefeed.bitstream.nal import NalSyntax

_H264_SPS, _HEVC_VPS, _HEVC_SPS = 7, 32, 33
_H264_SURFACES = 8  # for references and reordering; enough for all but x264's slowest presets
_MPEG = ("mpeg1video", "mpeg2video")


class Reuse(NamedTuple):
    """How a stream shares its decoder."""

    key: Hashable = None
    """Equal for streams that may follow one another; None if this one needs a new decoder."""
    extra_surfaces: int = 0
    """What a new decoder needs beyond this stream's own, to serve the others."""
    sends_headers: bool = False
    """Whether a used decoder must be given the stream's extradata."""
    matrix: int | None = None
    """The colour matrix that those state."""


def reuse_of(spec: CodecSpec) -> Reuse:
    if spec.codec in ("h264", "hevc"):
        syntax = cast(NalSyntax, syntax_for(spec.codec, spec.extradata))
        sequences = syntax.parameter_sets(_H264_SPS if spec.codec == "h264" else _HEVC_SPS)
        if syntax.self_contained and len(sequences) == 1:
            shape = spec.codec, spec.height, spec.width
            if spec.codec == "h264":
                return _h264_reuse(shape, sequences[0])
            # At any other sequence header, FFmpeg itself makes a new decoder.
            return Reuse((shape, *syntax.parameter_sets(_HEVC_VPS), *sequences), 0, True)
    if spec.codec in ("vp8", "vp9"):  # whose keyframes say everything
        spec = spec._replace(extradata=b"", codec_tag="", bits_per_sample=0)
    return Reuse(spec if spec.interchangeable or (spec.codec in _MPEG and spec.width) else None)


def _h264_reuse(shape: Hashable, unit: bytes) -> Reuse:
    sequence = parse_sequence(unit)
    matrix = sequence.usability[1]
    if sequence.reorder_depth is None:  # FFmpeg then sizes the decoder by the level
        return Reuse((shape, unit), 0, True, matrix)
    needed = sequence.store.references + sequence.reorder_depth
    surfaces = max(needed, _H264_SURFACES)
    key = shape, sequence.picture, sequence.has_fields, surfaces
    return Reuse(key, surfaces - needed, True, matrix)


def forget_stream(context: VideoCodecContext, spec: CodecSpec, reuse: Reuse) -> None:
    """Undo what a decoder has learnt from another stream, and this one's headers may not state."""
    if spec.codec == "h264" or spec.codec in _MPEG:
        # FFmpeg would make a new decoder on meeting a matrix that it does not expect.
        context.colorspace = spec.colorspace if reuse.matrix is None else reuse.matrix
        context.color_range = spec.color_range
    if spec.codec == "h264":
        context.reorder_depth = spec.reorder_depth
