"""Whether a stream has a high dynamic range, which its transfer characteristic tells."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice

import av

from framefeed.backends import CodecSpec
from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.index.tables import StreamInfo

# The numbers are those of ITU-T H.273.
_HDR = (16, 18)  # PQ and HLG
_BT2020 = (14, 15)
_UNDECIDED = (0, 2, *_BT2020)  # unspecified, or a curve that a broadcast overrides by HLG
_STATED_IN_PICTURES = frozenset({"h264", "hevc", "vvc", "av1", "prores", "mpeg2video", "png"})
_REMEMBERED = 1024

_by_h264_headers: dict[bytes, int] = {}  # most datasets have few, and so need few decodes
_sdr_mp4s: set[CodecSpec] = set()  # and few opens


def is_hdr(source: Source, info: StreamInfo) -> bool:
    """Whether the container or else the first picture says PQ or HLG."""
    spec = info.spec
    if info.container == "image_sequence":
        return False
    # The spec of such a file holds all its parameter sets, and the matrix of its `colr` box.
    spec_decides = info.container == "mp4" and spec.codec == "h264" and spec.interchangeable
    if spec_decides and spec in _sdr_mp4s:
        return False
    transfer = _transfer(source, info)
    if spec_decides and transfer not in _HDR + _BT2020 and len(_sdr_mp4s) < _REMEMBERED:
        _sdr_mp4s.add(spec)
    return transfer in _HDR


def _transfer(source: Source, info: StreamInfo) -> int:
    spec = info.spec
    with Demuxer(source, light=True) as demuxer:
        stream = demuxer.video_stream(info.stream_index)
        context = stream.codec_context
        stated = int(context.color_trc)
        if stated not in _UNDECIDED or spec.codec not in _STATED_IN_PICTURES:
            return stated
        headers_decide = spec.codec == "h264" and spec.interchangeable and stated == 2
        found = _by_h264_headers.get(spec.extradata) if headers_decide else None
        if found is None:
            context.thread_count = 1
            with suppress(av.FFmpegError):  # the headers are read even if the picture is damaged
                for packet in islice((p for p in demuxer.packets(stream) if p.is_keyframe), 1):
                    _ = context.decode(packet) or context.decode(None)
                    if headers_decide and len(_by_h264_headers) < _REMEMBERED:
                        _by_h264_headers[spec.extradata] = int(context.color_trc)
            found = int(context.color_trc)
        return found
