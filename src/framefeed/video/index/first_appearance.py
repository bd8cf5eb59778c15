"""Finds how a stream is to be shown, from its container and its first picture."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import islice

import av
from av.video.stream import VideoStream

from framefeed.bitstream import syntax_for
from framefeed.bitstream.appearance import Appearance, aspect_of, margins_within
from framefeed.bitstream.sequence_headers import PARSED_CODECS, coded_appearance
from framefeed.bitstream.track_headers import matroska_appearance, mp4_appearance
from framefeed.pixels import Geometry
from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.index.tables import StreamInfo, VideoIndex

_TRACK_READERS = {"mp4": mp4_appearance, "matroska": matroska_appearance}


def with_appearance(info: StreamInfo, appearance: Appearance) -> StreamInfo:
    """A description that lacks them, with these facts and the geometry that follows from them."""
    spec, geometry = info.spec, cropped(info.geometry, appearance.margins)
    if appearance.pixel_format and spec.codec in PARSED_CODECS:  # back ends go by the spec
        spec = spec._replace(pixel_format=appearance.pixel_format)
    return replace(info, spec=spec, geometry=geometry, appearance=appearance)


def cropped(geometry: Geometry, margins: tuple[int, ...]) -> Geometry:
    """The picture without the margins that its container states."""
    if not margins:
        return geometry
    height, width, rotation, mirrored = geometry[:4]
    stored = (width, height) if rotation % 180 else (height, width)
    margins = margins_within(*stored, *margins)
    size = stored[0] - sum(margins[:2]), stored[1] - sum(margins[2:])
    height, width = size[::-1] if rotation % 180 else size
    return Geometry(height, width, rotation, mirrored, margins)


def stated_appearance(source: Source, container: str, stream: VideoStream) -> Appearance:
    """What the container says. The stream must not have decoded anything yet."""
    if container in _TRACK_READERS:
        return _TRACK_READERS[container](source.read, source.size, stream.index)
    return decoded_appearance(stream)._replace(pixel_aspect=_checked(stream.sample_aspect_ratio))


def decoded_appearance(stream: VideoStream, pixel_format: str | None = None) -> Appearance:
    """What FFmpeg knows of a stream, which is all once it has decoded a picture."""
    context = stream.codec_context
    aspect = _checked(context.sample_aspect_ratio)
    return Appearance(
        int(context.color_primaries), int(context.color_trc), aspect, (), pixel_format
    )


def _checked(aspect: Fraction | None) -> Fraction | None:
    return aspect_of(aspect.numerator, aspect.denominator) if aspect else None


def add_appearance(source: Source, index: VideoIndex) -> VideoIndex:
    """Complete an index that was saved without it. Common formats cost only a few small reads."""
    info, spec = index.info, index.info.spec
    if info.container == "image_sequence":
        return index
    if info.container in _TRACK_READERS and spec.codec in PARSED_CODECS and not index.demuxed:
        stated = _TRACK_READERS[info.container](source.read, source.size, info.stream_index)
        first = int(index.entries[0])
        packet = source.read(int(index.offsets[first]), int(index.sizes[first]))
        syntax = syntax_for(spec.codec, spec.extradata)
        if info.headers:
            syntax.absorb_headers(packet)
        coded = coded_appearance(spec.codec, syntax, packet, spec.colorspace)
    else:
        with Demuxer(source, light=True) as demuxer:
            stream = demuxer.video_stream(info.stream_index)
            stated = stated_appearance(source, info.container, stream)
            coded = decoded_appearance(stream, _decode_keyframe(demuxer, stream))
    return replace(index, info=with_appearance(info, stated.over(coded)))


def _decode_keyframe(demuxer: Demuxer, stream: VideoStream) -> str | None:
    """The first one's pixel format. Its headers are read even if the picture is damaged."""
    context = stream.codec_context
    context.thread_count = 1
    with suppress(av.FFmpegError):
        for packet in islice((each for each in demuxer.packets(stream) if each.is_keyframe), 1):
            for frame in context.decode(packet) or context.decode(None):
                return frame.format.name
    return None
