"""A video's rate as other libraries work it out. Their users compute frame indices from it."""

from __future__ import annotations

from typing import NamedTuple

from framefeed.video.demuxer import Demuxer
from framefeed.video.indexed_video import IndexedVideo


class ScannedTiming(NamedTuple):
    """The end of the last frame on FFmpeg's clock, the length, and frames per second."""

    end_seconds: float
    duration_seconds: float
    fps: float


def scanned_timing(video: IndexedVideo) -> ScannedTiming:
    """TorchCodec's figures, to the last bit, since samplers round products of them down."""
    info = video.index.info
    end = info.end_tick * info.time_base.numerator / info.time_base.denominator
    duration = end - scanned_start(video)
    return ScannedTiming(end, duration, len(video) / duration)


def scanned_start(video: IndexedVideo) -> float:
    """The first frame's time on FFmpeg's clock, which moves it to the start of an MP4's edit."""
    base = video.index.info.time_base
    return int(video.index.ticks[0]) * base.numerator / base.denominator


def stated_fps(video: IndexedVideo) -> float:
    """FFmpeg's average rate, which decord and PyAV report; the counted one if FFmpeg has none."""
    for light in (True, False):  # FFmpeg estimates a missing rate only when it probes
        with Demuxer(video.source, light=light) as demuxer:
            if rate := demuxer.video_stream(video.metadata.stream_index).average_rate:
                return float(rate)
    return video.metadata.average_fps
