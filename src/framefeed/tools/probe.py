"""`probe`: what a video is and what reading it will cost; and which back ends can be used."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from framefeed.backends import BACKENDS
from framefeed.backends.choice import check_device, device_of
from framefeed.bitstream import syntax_for
from framefeed.bitstream.syntax import Trait
from framefeed.datasets.formats.folder import is_video_name
from framefeed.datasets.formats.shards.tar import BLOCK, is_archive
from framefeed.errors import BackendError, NoVideoStreamError, SourceNotFoundError, VideoError
from framefeed.sources import Source, SourceLike, as_source
from framefeed.sources.locations import base_name
from framefeed.tools.inspection import group_edges, picture_notes
from framefeed.video import VideoMetadata
from framefeed.video.audio.audio_stream import default_track
from framefeed.video.decoding import planner
from framefeed.video.decoding.feeds import open_feed
from framefeed.video.demuxer import Demuxer
from framefeed.video.images.image_sequence import ImageSequence
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo

# Enough for a fair estimate, and few enough that a long film is probed at once.
_PACKETS_INSPECTED = 1000
_FRAMES_PLANNED = 2000
_COSTLY_PACKETS = 30
_CLOCK_SLACK = 0.0015  # seconds; Matroska rounds times to milliseconds
_FOR_DATASETS = "For a dataset, use `framefeed check`, `framefeed sheet` or `framefeed bench`."


@dataclass(frozen=True)
class TrackReport:
    """What a file states about one of its sound tracks."""

    codec: str | None
    """None if it cannot be decoded. The rate and the channels are then 0."""
    sample_rate: int
    channels: int
    language: str | None
    is_default: bool
    """Whether it is the one that is read when no `track` is given."""


@dataclass(frozen=True)
class ProbeReport:
    """What `probe` found."""

    name: str
    size_bytes: int
    metadata: VideoMetadata
    bit_rate: float
    """The video stream's rate, in bits per second."""
    variable_rate: bool
    num_keyframes: int
    mean_keyframe_spacing: float
    """The distance between keyframes is counted in frames, here and in the maximum."""
    max_keyframe_spacing: int
    indexed_from: str
    """What opening has to read: "header", "packets" or, slowest, "decode"."""
    skippable_share: float
    """The share of packets that no other depends on, and that are decoded only when wanted."""
    packets_per_random_frame: float
    """An estimate of the packets decoded, on average, to get one frame after a seek."""
    max_packets_per_frame: int
    """The most packets that lie between a frame and its keyframe, both included."""
    notes: tuple[str, ...]
    """What is wrong with the video, needs an option to look right, or makes it slow to sample."""
    audio: tuple[TrackReport, ...] = ()
    """The sound tracks, in the order that `track` counts them."""


@dataclass(frozen=True)
class BackendReport:
    """What `probe_backends` found of one back end."""

    name: str
    usable: bool
    problem: str | None
    """Why it cannot be used, and what to install."""
    tested_on_hardware: bool
    """Whether this release of the back end has run on a real device."""


def probe_backends() -> list[BackendReport]:
    """Report which back ends can be used on this machine, and why the others cannot.

    Each one's device is opened, which starts its driver in this process.

        usable = [each.name for each in probe_backends() if each.usable]
    """
    reports = []
    for name, backend in BACKENDS.items():
        problem = None
        try:
            check_device(device_of(name))
        except BackendError as error:
            problem = str(error)
        reports.append(BackendReport(name, problem is None, problem, backend.tested_on_hardware))
    return reports


def probe(source: SourceLike, *, stream_index: int | None = None) -> ProbeReport:
    """Describe a video and the cost of reading it. It is not checked for damaged frames.

        print(probe("clip.mp4").max_keyframe_spacing)

    Raises:
        SourceError: The source is missing or cannot be read.
        VideoError: It is not a video.
    """
    with _open(source, stream_index) as video:
        index, about = video.index, video.metadata
        edges = group_edges(index)
        spacing = np.diff(edges)
        spans = _spans(index, edges[1:] - 1)
        sampled = np.random.default_rng(0).permutation(len(video))[:_FRAMES_PLANNED]
        typical = _spans(index, sampled)
        skippable = _skippable_share(video.source, index)
        per_frame = 1 + (float(np.mean(typical)) - 1) * (1 - skippable)
        intervals = np.diff(video.timestamps)
        bits = 8 * int(index.sizes.sum(dtype=np.int64))
        return ProbeReport(
            name=video.name,
            size_bytes=video.source.size,
            metadata=about,
            bit_rate=bits / about.duration_seconds if about.duration_seconds else 0.0,
            variable_rate=bool(len(intervals) and np.ptp(intervals) > _CLOCK_SLACK),
            num_keyframes=len(index.keyframes),
            mean_keyframe_spacing=float(spacing.mean()),
            max_keyframe_spacing=int(spacing.max()),
            indexed_from=index.info.evidence.name.lower(),
            skippable_share=skippable,
            packets_per_random_frame=per_frame,
            max_packets_per_frame=max(spans + typical),
            notes=tuple(_notes(about, per_frame)),
            audio=tuple(_tracks(video.source)) if about.has_audio else (),
        )


def _tracks(source: Source) -> Iterator[TrackReport]:
    with Demuxer(source) as demuxer:
        streams = demuxer.container.streams.audio
        for number, stream in enumerate(streams):
            codec = stream.codec_context
            yield TrackReport(
                codec=codec.codec.canonical_name if codec else None,
                sample_rate=codec.sample_rate if codec else 0,
                channels=codec.layout.nb_channels if codec else 0,
                language=None if stream.language == "und" else stream.language,
                is_default=number == default_track(streams),
            )


def _open(source: SourceLike, stream_index: int | None) -> IndexedVideo:
    """The video; or an error that, for what may be a dataset, names the commands that take one."""
    with closing(as_source(source)) as data:
        if os.path.isdir(data.name):
            raise VideoError(f"{data.name}: this is a folder, not a video. {_FOR_DATASETS}")
        try:
            # FFmpeg would skip a tar's header, and play whatever stream it finds further in.
            if isinstance(data, ImageSequence) or not is_archive(data.read(0, BLOCK)):
                return IndexedVideo(data, stream_index=stream_index)
        except (VideoError, SourceNotFoundError) as error:
            is_path = isinstance(source, str | os.PathLike)
            is_media = isinstance(error, NoVideoStreamError) or is_video_name(base_name(data.name))
            if is_media or not is_path:
                raise
            raise type(error)(f"{error} {_FOR_DATASETS}") from None
        raise VideoError(f"{data.name}: this is an archive, not a video. {_FOR_DATASETS}")


def _spans(index: VideoIndex, frames: np.ndarray) -> list[int]:
    """The packets from each frame's entry to its own."""
    return [planner.cost(planner.plan(index, [frame])) for frame in frames.tolist()]


def _skippable_share(source: Source, index: VideoIndex) -> float:
    if not index.info.skippable:
        return 0.0
    syntax = syntax_for(index.info.spec.codec, index.info.spec.extradata)
    count, disposable = min(len(index.sizes), _PACKETS_INSPECTED), 0
    with closing(open_feed(source, index)) as feed:
        for data, start, end in feed.read(range(count)):
            traits = syntax.inspect(data, start, end) if end > start else 0
            if traits & Trait.HAS_HEADERS:
                syntax.absorb_headers(data[start:end])
            disposable += bool(traits & Trait.DISPOSABLE)
    return disposable / count


def _notes(about: VideoMetadata, packets_per_frame: float) -> Iterator[str]:
    if about.truncated:
        yield "The file ends early, so some of its frames are missing."
    for _, text in picture_notes(about):
        yield text[0].upper() + text[1:]
    if packets_per_frame > _COSTLY_PACKETS:
        yield "Keyframes are far apart. Encoding with closer ones makes random clips cheaper."
