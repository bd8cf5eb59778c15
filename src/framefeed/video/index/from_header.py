"""The fast path: an index from an MP4's tables, checked against a few of its packets."""

from __future__ import annotations

from contextlib import closing
from fractions import Fraction

import numpy as np

from framefeed.backends import CodecSpec, CpuChannel, PacketRejectedError
from framefeed.bitstream import syntax_for
from framefeed.bitstream.boxes import looks_like_mp4
from framefeed.bitstream.sequence_headers import coded_appearance
from framefeed.bitstream.syntax import PictureFormat, Syntax, Trait
from framefeed.sources import Source
from framefeed.video.index import display_order
from framefeed.video.index.first_appearance import cropped
from framefeed.video.index.first_picture import check_size, format_of, upright_geometry
from framefeed.video.index.mp4 import Track, UnusualMp4Error, read_track, require
from framefeed.video.index.tables import Evidence, StreamInfo, VideoIndex

_PACKETS_SEARCHED_FOR_B_FRAMES = 24


def index_from_header(source: Source, stream_index: int | None) -> VideoIndex | None:
    """The index of an ordinary MP4, or None if the file is anything else."""
    if not looks_like_mp4(source.read(0, 8)):
        return None
    try:
        track = read_track(source)
        return _index(source, track) if stream_index in (None, track.stream_index) else None
    except UnusualMp4Error:
        return None


def _index(source: Source, track: Track) -> VideoIndex:
    spec, pts = track.spec, track.pts
    check_size(source.name, spec.height, spec.width)
    syntax = syntax_for(spec.codec, spec.extradata)
    first = _packet(source, track, 0)
    inline_headers = _check_keyframes(source, track, syntax, first)
    depth = display_order.reorder_depth(pts)
    _check_order(source, track, syntax, depth)
    picture = syntax.picture_format(first, spec.height, spec.width) or _decode_one(spec, first)
    geometry = upright_geometry(source.name, picture, track.matrix)

    frame_packets = display_order.order_by_time(pts, ~track.hidden)
    ticks = pts[frame_packets]
    require(ticks[0] >= pts[0])  # or it begins in an open group
    require(not (depth and np.count_nonzero(ticks[1:] == ticks[:-1])))  # or times give no order
    sizes, ends = track.sizes.astype(np.int32), track.offsets + track.sizes
    keyframes, truncated = track.keyframes, int(ends.max()) > source.size
    if truncated:
        sizes[ends > source.size] = 0
        present = np.flatnonzero(sizes[frame_packets])
        require(len(present))
        frame_packets, ticks = frame_packets[: present[-1] + 1], ticks[: present[-1] + 1]
        sizes = sizes[: frame_packets.max() + 1]
        keyframes = keyframes[keyframes < len(sizes)]
    count = len(sizes)
    packet_frames = display_order.invert(frame_packets, count)
    entries, entry_frames = display_order.entry_table(keyframes, packet_frames, pts[:count])

    time_base = Fraction(1, track.timescale)
    end_tick = int(ticks[-1]) + display_order.frame_step(ticks, track.last_duration, time_base)
    appearance = track.appearance.over(coded_appearance(spec.codec, syntax, first, spec.colorspace))
    info = StreamInfo(
        container="mp4",
        stream_index=track.stream_index,
        spec=spec._replace(
            height=picture.height,
            width=picture.width,
            pixel_format=appearance.pixel_format or picture.pixel_format,
            reorder_depth=depth,
            interchangeable=syntax.self_contained and not inline_headers,
        ),
        geometry=cropped(geometry, appearance.margins),
        time_base=time_base,
        end_tick=end_tick,
        average_rate=display_order.average_rate(ticks, end_tick, time_base),
        evidence=Evidence.HEADER,
        audio_tracks=track.audio_tracks,
        edit_lead=track.edit_lead,
        truncated=truncated,
        headers=((0, syntax.headers()),) if inline_headers else (),
        appearance=appearance,
    )
    offsets = track.offsets[:count]
    return VideoIndex(
        info, offsets, sizes, packet_frames, frame_packets, ticks, entries, entry_frames
    )


def _packet(source: Source, track: Track, number: int) -> bytes:
    return source.read(int(track.offsets[number]), int(track.sizes[number]))


def _traits(source: Source, track: Track, syntax: Syntax, number: int) -> int:
    packet = _packet(source, track, number)
    return syntax.inspect(packet, 0, len(packet)) if packet else Trait.MALFORMED


def _check_keyframes(source: Source, track: Track, syntax: Syntax, first: bytes) -> bool:
    """Check the first two keyframes, and say whether they carry parameter sets.

    The others are checked when a read starts at them.
    """
    traits = syntax.inspect(first, 0, len(first))
    if traits & Trait.HAS_HEADERS:
        syntax.absorb_headers(first)
        traits = syntax.inspect(first, 0, len(first))
    require(traits & ~Trait.HAS_HEADERS == Trait.ENTRY)
    for second in track.keyframes[1:2].tolist():
        require(_traits(source, track, syntax, second) in (traits, Trait.MALFORMED))
    return bool(traits & Trait.HAS_HEADERS)


def _check_order(source: Source, track: Track, syntax: Syntax, depth: int) -> None:
    """Refuse times that cannot be the display order, as after muxing a raw stream."""
    declared = syntax.reorder_depth
    require(depth <= (display_order.MAX_REORDER if declared is None else declared))
    require(depth or not declared)
    if declared is None and not depth:
        for number in range(1, min(len(track.sizes), _PACKETS_SEARCHED_FOR_B_FRAMES)):
            require(not _traits(source, track, syntax, number) & Trait.BIDIRECTIONAL)


def _decode_one(spec: CodecSpec, packet: bytes) -> PictureFormat:
    with closing(CpuChannel(spec)) as channel:
        try:
            return format_of((channel.send(packet, 0) or channel.drain())[0])
        except (PacketRejectedError, IndexError):
            raise UnusualMp4Error from None
