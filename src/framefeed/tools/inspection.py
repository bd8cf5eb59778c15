"""Reads one video through, for `check`. This runs in a worker."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed._support.jobs import beat
from framefeed.datasets import Sample
from framefeed.errors import DamagedFrameError, NoAudioStreamError, VideoError
from framefeed.video.audio.track import AudioTrack
from framefeed.video.index.tables import Evidence, VideoIndex
from framefeed.video.indexed_video import IndexedVideo
from framefeed.video.metadata import VideoMetadata

_QUICK_SOUND_SECONDS = 0.1


class SoundDamage(NamedTuple):
    """Seconds of a track that cannot be read."""

    track: int
    start: float
    stop: float


class VideoFindings(NamedTuple):
    """What is known of a video that opens."""

    name: str
    timestamps: NDArray[np.float64]
    lead_seconds: float
    duration: float
    truncated: bool
    keyframe_spacing: int  # the largest
    opens_by_decoding: bool
    damaged: list[tuple[int, int]]  # half-open ranges of frames
    notes: list[tuple[str, str]]  # as `picture_notes` gives them, and about sound
    audio_tracks: int
    damaged_sound: list[SoundDamage]
    unreadable_sound: str | None  # why the default track does not open


def inspect(sample: Sample, name: str | None, *, quick: bool, audio: bool) -> VideoFindings:
    """Decode every frame and, with `audio`, all the sound; if `quick`, only their beginnings."""
    with closing(sample.open_source(name)) as source:
        is_indexed = sample.saved_index(name, source) is not None
    with sample.open_indexed(name, backend="CPU", threads=1) as video:
        edges = group_edges(video.index).tolist()
        damaged: list[tuple[int, int]] = []
        for start, stop in [(0, 1)] if quick else pairwise(edges):
            if not _decodes(video, start, stop):
                first = _first_damaged(video, start, stop)  # the later frames mostly rest on it
                if damaged and damaged[-1][1] == first:
                    first = damaged.pop()[0]
                damaged.append((first, stop))
        if not damaged or damaged[0][0]:
            video.read([0], video.pixels(size=(8, 8)))  # a picture may decode and yet not convert
        tracks = video.metadata.audio_tracks if audio else 0
        damaged_sound, refusals = _inspect_sound(video, tracks, quick)
        unreadable_sound = _why_no_sound(video) if refusals else None
        sound_notes = [] if unreadable_sound else _sound_notes(refusals)
        return VideoFindings(
            video.name,
            video.timestamps,
            float(video.index.start_time),
            video.metadata.duration_seconds,
            video.metadata.truncated,
            int(np.diff(edges).max()),
            video.index.info.evidence == Evidence.DECODE and not is_indexed,
            damaged,
            [*picture_notes(video.metadata), *sound_notes],
            tracks,
            damaged_sound,
            unreadable_sound,
        )


def _inspect_sound(
    video: IndexedVideo, tracks: int, quick: bool
) -> tuple[list[SoundDamage], dict[int, str]]:
    """The damage in the tracks that open, and why the others do not."""
    duration = video.metadata.duration_seconds
    stop = min(duration, _QUICK_SOUND_SECONDS) if quick else duration
    damage, refusals = [], {}
    for number in range(tracks):
        try:
            with closing(AudioTrack(video.source, video.index, number)) as track:
                damage += [SoundDamage(number, *span) for span in track.damaged_spans(stop, beat)]
        except VideoError as error:
            refusals[number] = _cause(video, error)
    return damage, refusals


def _sound_notes(refusals: dict[int, str]) -> Iterator[tuple[str, str]]:
    for number, cause in refusals.items():
        yield "sound", f"sound track {number} cannot be read: {cause}"


def _why_no_sound(video: IndexedVideo) -> str | None:
    try:
        AudioTrack(video.source, video.index).close()
    except NoAudioStreamError:  # a track that was never written to
        return None
    except VideoError as error:
        return _cause(video, error)
    return None


def _cause(video: IndexedVideo, error: VideoError) -> str:
    return str(error).removeprefix(f"{video.name}: ")


def picture_notes(about: VideoMetadata) -> Iterator[tuple[str, str]]:
    """The kind and text of each way in which frames by default differ from what a player shows."""
    if about.is_hdr:
        curve = "PQ" if about.color_transfer == "smpte2084" else "HLG"
        yield "HDR", f"it is HDR ({curve}), and looks washed out unless read with tone_map=True."
    if round(about.width * about.pixel_aspect) != about.width:
        shape = f"its pixels are not square ({about.pixel_aspect:.4g} times as wide as high)"
        yield "not square", f"{shape}, so it looks stretched unless read with square_pixels=True."


def group_edges(index: VideoIndex) -> np.ndarray:
    """The first frame of each group of pictures, and then the number of frames."""
    return np.union1d(index.entry_frames, [0, len(index)])


def _first_damaged(video: IndexedVideo, start: int, stop: int) -> int:
    """The first bad frame of a group that has one."""
    good, bad = start, stop  # the frames before `good` decode, and those before `bad` do not
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if _decodes(video, good, middle) else (good, middle)
    return good


def _decodes(video: IndexedVideo, start: int, stop: int) -> bool:
    try:
        video.decode(range(start, stop), lambda frame, picture: beat(), read_on=True)
    except DamagedFrameError:
        return False
    return True
