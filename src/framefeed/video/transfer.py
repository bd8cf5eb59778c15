"""Whether a stream has a high dynamic range, which its transfer characteristic tells."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice

import av

from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.index.tables import StreamInfo

# The numbers are those of ITU-T H.273.
_HDR = (16, 18)  # PQ and HLG
_UNDECIDED = (0, 2, 14, 15)  # unspecified, or BT.2020's curve, which a broadcast overrides by HLG
_STATED_IN_PICTURES = frozenset({"h264", "hevc", "vvc", "av1", "prores", "mpeg2video", "png"})
_REMEMBERED = 1024

_by_h264_headers: dict[bytes, int] = {}  # most datasets have few, and so need few decodes


def is_hdr(source: Source, info: StreamInfo) -> bool:
    """Whether the container or else the first picture says PQ or HLG."""
    spec = info.spec
    if info.container == "image_sequence":
        return False
    with Demuxer(source, light=True) as demuxer:
        stream = demuxer.video_stream(info.stream_index)
        context = stream.codec_context
        stated = int(context.color_trc)
        if stated not in _UNDECIDED or spec.codec not in _STATED_IN_PICTURES:
            return stated in _HDR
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
        return found in _HDR
