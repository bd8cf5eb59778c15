"""Encodes a video again, so that any clip of it costs few and cheap decodes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain

import av
from av import VideoFrame

from framefeed.errors import VideoError
from framefeed.packing.transcode.clock import FrameTimes
from framefeed.packing.transcode.encoder import B_FRAMES
from framefeed.packing.transcode.picture_conversion import PictureConverter, Size, packed_size
from framefeed.packing.transcode.profiles import Profile, encoder_for
from framefeed.packing.transcode.quality import (
    FixedQuality,
    QualityControl,
    RateControl,
    SteadyQuality,
)
from framefeed.packing.transcode.sound import AudioTrackWriter
from framefeed.sources import FileSource
from framefeed.video.demuxer import Demuxer
from framefeed.video.indexed_video import IndexedVideo

_FRAMES_AT_ONCE = 8


def transcode(
    video: IndexedVideo, path: str, short_side: int | None, crf: float | None, profile: Profile
) -> tuple[Size, float, list[str]]:
    """Write every frame, upright and at its time, and the sound, to an MP4 at an absolute path.

    `video` must have one thread. Without a `crf`, the quality is chosen to suit the video.
    Returns the pictures' size, their PSNR in dB against the resized source, and what was lost.

    Raises:
        VideoError: The video is damaged, or cannot be stored so.
        OSError: The file cannot be written.
    """
    index = None
    while index is not video.index:  # decoding may prove an index wrong, and replace it
        index = video.index
        clock = FrameTimes(video.name, index, B_FRAMES + 2)
        try:
            result = _write(video, path, clock, short_side, crf, profile)
        except av.FFmpegError as error:
            if isinstance(error, OSError | MemoryError):
                raise
            raise VideoError(
                f"{video.name}: cannot be encoded again ({error.strerror}). Pack it without "
                "transcoding."
            ) from error
    with IndexedVideo(FileSource(path), backend="CPU", threads=1) as written:
        if not clock.matches(written.index):
            raise VideoError(
                f"{video.name}: its frame times do not survive in an MP4. Pack it without "
                "transcoding."
            )
    return result


def _write(
    video: IndexedVideo,
    path: str,
    clock: FrameTimes,
    short_side: int | None,
    crf: float | None,
    profile: Profile,
) -> tuple[Size, float, list[str]]:
    info, count, times = video.index.info, len(video), video.timestamps
    pictures = pictures_of(video, range(count))
    first = next(pictures)
    size = packed_size(info.geometry.height, info.geometry.width, short_side)
    kind, quality = encoder_for(profile, size), _quality(video, crf, profile)
    timescale = str(clock.time_base.denominator)
    options = {
        "movflags": "+faststart",  # other tools can then read it from a pipe
        "fflags": "+bitexact",
        "video_track_timescale": timescale,
        "movie_timescale": timescale,
    }
    with Demuxer(video.source) as demuxer, av.open(path, "w", "mp4", options) as output:
        stream = demuxer.video_stream(info.stream_index)
        converter = PictureConverter(stream, first, info.geometry, size, plain=kind.plain)
        aspect = stream.sample_aspect_ratio
        aspect = 1 / aspect if aspect and info.geometry.rotation % 180 else aspect
        encoder = kind(output, converter, info.average_rate, aspect, quality)
        sound = AudioTrackWriter(video, demuxer, output)
        for number, packet in enumerate(encoder.packets(chain([first], pictures))):
            clock.stamp(packet, last=number == count - 1)
            output.mux(packet)
            sound.write_until(times[number])
        sound.write_until(math.inf)
    return size, encoder.psnr, converter.losses + sound.losses


def _quality(video: IndexedVideo, crf: float | None, profile: Profile) -> QualityControl:
    if crf is not None:
        return FixedQuality(crf)
    if profile == "fast":
        return SteadyQuality()
    return RateControl(int(video.index.sizes.sum()), len(video))


def pictures_of(video: IndexedVideo, frames: range) -> Iterator[VideoFrame]:
    """These frames as they are decoded, a few at a time."""
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        numbers = list(frames[start : start + _FRAMES_AT_ONCE])
        found: dict[int, VideoFrame] = {}  # a picture is proven only once its read has ended
        video.decode(numbers, found.__setitem__, read_on=True)
        yield from map(found.pop, numbers)
