"""Brings an index that an earlier release has saved up to date.

A saved index notes how many of the corrections below its maker already knew. The others are applied
each time it is read, until `index` saves it again. To correct a new fault, append a function. It
gets every older index, so it should return at once for those that cannot have the fault.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from framefeed.bitstream.track_headers import matroska_sound_tracks, mp4_sound_tracks
from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.index.building import build_index
from framefeed.video.index.display_order import lasts_one_field
from framefeed.video.index.first_appearance import add_appearance
from framefeed.video.index.mp4 import edit_lead
from framefeed.video.index.tables import VideoIndex

_TRACK_COUNTERS = {"mp4": mp4_sound_tracks, "matroska": matroska_sound_tracks}


def _count_sound_tracks(source: Source, index: VideoIndex) -> VideoIndex:
    """Only whether there are any was saved."""
    if not index.info.has_audio:
        return index
    if count_in_header := _TRACK_COUNTERS.get(index.info.container):
        count = count_in_header(source.read, source.size)
    else:
        with Demuxer(source) as demuxer:
            count = len(demuxer.container.streams.audio)
    return replace(index, info=replace(index.info, audio_tracks=max(count, 1)))


def _add_edit_lead(source: Source, index: VideoIndex) -> VideoIndex:
    """Without it, the sound of an MP4 that was cut between two frames is late."""
    info = index.info
    if info.container != "mp4":
        return index
    return replace(index, info=replace(info, edit_lead=edit_lead(source, info.stream_index)))


def _time_fields(source: Source, index: VideoIndex) -> VideoIndex:
    """The last frame of field-coded H.264 ended with its first field, which raised the rate."""
    info = index.info
    may_have_fields = info.spec.codec == "h264" and not info.skippable
    if may_have_fields and lasts_one_field(index.ticks, info.end_tick - int(index.ticks[-1])):
        return build_index(source, info.stream_index, info.evidence)
    return index


_CORRECTIONS: tuple[Callable[[Source, VideoIndex], VideoIndex], ...] = (
    add_appearance,
    _count_sound_tracks,
    _add_edit_lead,
    _time_fields,
)

REVISION = len(_CORRECTIONS)
"""That of the indexes which this release builds."""


def brought_up_to_date(source: Source, index: VideoIndex, revision: int) -> VideoIndex:
    """The index as this release would build it. `source` must have the bytes that it describes."""
    if revision >= REVISION:
        return index
    for correct in _CORRECTIONS[revision:]:
        index = correct(source, index)
    return replace(index, info=replace(index.info, is_revised=True))
