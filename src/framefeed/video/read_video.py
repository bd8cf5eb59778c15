"""`read_video` and `read_video_timestamps`, as MindSpore and torchvision users know them."""

from __future__ import annotations

import math
import os
from bisect import bisect_left, bisect_right
from contextlib import closing
from fractions import Fraction
from numbers import Rational
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed._support.arguments import number, one_of
from framefeed._support.warning import warn
from framefeed.errors import (
    DamagedFrameError,
    NoAudioStreamError,
    NoVideoStreamError,
    OptionError,
    OptionTypeError,
    VideoError,
)
from framefeed.sources import as_source
from framefeed.video.audio.spans import SpanReader
from framefeed.video.audio.track import AudioTrack
from framefeed.video.index.display_order import MAX_REORDER
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo

Time: TypeAlias = int | float | Fraction
Array: TypeAlias = NDArray[Any]

_SNAP_SECONDS = Fraction(1, 1_000_000)
_LAST_TICK = 1 << 63  # stands for no end


def read_video(
    filename: str | os.PathLike[str],
    start_pts: Time = 0,
    end_pts: Time | None = None,
    pts_unit: str = "pts",
    output_format: str = "THWC",
    *,
    backend: str | None = None,
    audio: bool = True,
    include_preceding: bool = False,
) -> tuple[Array, Array, dict[str, Any]]:
    """Return the frames whose times lie from `start_pts` to `end_pts` inclusive, and their sound.

    Times are the container's own, as `read_video_timestamps` lists them; the first need not be 0.

        frames, sound, info = read_video("clip.mp4", 1.0, 2.5, pts_unit="sec")

    Args:
        filename: A path or URL.
        pts_unit: "pts" for the video stream's ticks, or "sec". A float within a microsecond of a
            tick means that tick. A file with no video counts in its sound's ticks.
        output_format: "THWC" or "TCHW".
        backend: Where frames are decoded; by default where `set_video_backend` said.
        audio: False leaves the sound unread, as if there were none.
        include_preceding: Whether a start between two frames takes the one on screen then too,
            as in torchvision.

    Returns:
        The frames, as upright uint8 RGB; the sound from the start of the first to the end of the
        last, as (channels, samples) in the codec's own type; and a dict with `video_fps` and
        `audio_fps`, each only if there is such a stream.

    Raises:
        TypeError, ValueError: An argument is wrong, or there is no such file.
        RuntimeError: The file is not a video, or what was asked for is damaged.
    """
    name = _checked_name(filename)
    in_seconds = one_of("pts_unit", pts_unit, ("pts", "sec"), name=name) == "sec"
    layout = output_format.upper() if isinstance(output_format, str) else output_format
    layout = one_of("output_format", layout, ("THWC", "TCHW"), name=name)
    start = _checked_time(name, "start_pts", start_pts)
    end = math.inf if end_pts is None else _checked_time(name, "end_pts", end_pts)
    if end < start:
        raise OptionError(
            f"{name}: end_pts={end_pts!r} must not be before start_pts={start_pts!r}."
        )
    if start == 0 and end == math.inf:
        start = -math.inf  # the whole file, although its clock may begin below 0

    frames: Array = np.empty((0, 1, 1, 3) if layout == "THWC" else (0, 3, 1, 1), np.uint8)
    sound: Array = np.empty((1, 0), np.float32)
    info: dict[str, Any] = {}
    index, wanted = None, range(0)
    if (video := _open(name, backend)) is not None:
        with video:
            wanted = _frames_between(video.index, start, end, in_seconds, include_preceding)
            frames = _read_frames(video, wanted, layout)
            index, wanted = video.index, wanted[: len(frames)]
            info["video_fps"] = video.metadata.average_fps
        audio = audio and index.info.has_audio
    if audio:
        try:
            with closing(as_source(name)) as source, closing(AudioTrack(source, index)) as track:
                if index is None:
                    sound = _sound_between(track, start, end, in_seconds)
                else:
                    sound = _sound_of_frames(track, index, wanted)
                info["audio_fps"] = track.rate
        except NoAudioStreamError:
            pass
        except VideoError as error:
            if index is None:
                raise
            raise type(error)(f"{error} Pass audio=False to read the frames alone.") from None
    return frames, sound, info


def read_video_timestamps(
    filename: str | os.PathLike[str], pts_unit: str = "pts"
) -> tuple[list[int] | list[float], float | None]:
    """Return when each frame starts on the container's clock, and the average frames per second.

    Ticks ("pts") are ints and seconds ("sec") are floats. A file with no video gives ([], None).

        times, fps = read_video_timestamps("clip.mp4", pts_unit="sec")
    """
    name = _checked_name(filename)
    in_seconds = one_of("pts_unit", pts_unit, ("pts", "sec"), name=name) == "sec"
    video = _open(name, backend="CPU")
    if video is None:
        return [], None
    with video:
        ticks: list[int] = video.index.ticks.tolist()
        numerator, denominator = video.index.info.time_base.as_integer_ratio()
        times = [tick * numerator / denominator for tick in ticks] if in_seconds else ticks
        return times, video.metadata.average_fps


def _open(name: str, backend: str | None) -> IndexedVideo | None:
    try:
        return IndexedVideo(as_source(name), backend=backend)
    except NoVideoStreamError:
        return None


def _frames_between(
    index: VideoIndex, start: Time, end: Time, in_seconds: bool, include_preceding: bool
) -> range:
    low, high = (_in_ticks(time, in_seconds, index.info.time_base) for time in (start, end))
    first = bisect_left(index.ticks, math.ceil(low), key=int)
    between_frames = first == len(index) or int(index.ticks[first]) != low
    if include_preceding and first > 0 and between_frames and low < index.info.end_tick:
        first -= 1
    return range(first, bisect_right(index.ticks, math.floor(high), key=int))


def _in_ticks(time: Time, in_seconds: bool, time_base: Fraction) -> Fraction:
    if time in (math.inf, -math.inf):
        return Fraction(_LAST_TICK if time > 0 else -_LAST_TICK)
    ticks = Fraction(time) / (time_base if in_seconds else 1)
    if isinstance(time, float) and abs(ticks - round(ticks)) * time_base <= _SNAP_SECONDS:
        ticks = Fraction(round(ticks))
    return min(ticks, Fraction(_LAST_TICK))


def _read_frames(video: IndexedVideo, wanted: range, layout: str) -> Array:
    """The wanted frames; of a file that is cut short, those that the cut left whole."""
    if video.metadata.truncated and wanted and wanted.stop == len(video):
        warn(f"{video.name}: the file is cut short, so frames are missing.")
    try:
        return video.read(wanted, video.pixels(layout=layout))
    except DamagedFrameError:
        if not video.metadata.truncated:
            raise
        last = range(max(len(video) - 2 * MAX_REORDER, wanted.start), wanted.stop)
        stop = next((frame for frame in last if _is_damaged(video, frame)), wanted.start)
        if stop == wanted.start:
            raise
    return video.read(range(wanted.start, stop), video.pixels(layout=layout))


def _is_damaged(video: IndexedVideo, frame: int) -> bool:
    try:
        video.read([frame], video.pixels())
    except DamagedFrameError:
        return True
    return False


def _sound_of_frames(track: AudioTrack, index: VideoIndex, frames: range) -> Array:
    def sample_at(frame: int) -> int:
        tick = int(index.ticks[frame]) if frame < len(index) else index.info.end_tick
        return round((tick - int(index.ticks[0])) * index.info.time_base * track.rate)

    first, stop = (sample_at(frames.start), sample_at(frames.stop)) if frames else (0, 0)
    return SpanReader(track, track.rate, track.channels, track.dtype).read(first, stop - first)


def _sound_between(track: AudioTrack, start: Time, end: Time, in_seconds: bool) -> Array:
    """The samples that the track has from `start` to `end` inclusive."""
    period = Fraction(1, track.rate)
    if in_seconds:
        low, high = (_in_ticks(time, True, period) for time in (start, end))
    else:
        scale = track.time_base / period
        low, high = (_in_ticks(time, False, track.time_base) * scale for time in (start, end))
    first = max(math.ceil(low), round(track.start * track.rate))
    stop = max(math.floor(high) + 1, first)
    return SpanReader(track, track.rate, track.channels, track.dtype).read_to_end(first, stop)


def _checked_name(filename: Any) -> str:
    if not isinstance(filename, str | os.PathLike):
        raise OptionTypeError(
            f"filename must be a path or URL, not {type(filename).__name__}. VideoDecoder reads "
            "bytes and file objects."
        )
    return os.fsdecode(filename)


def _checked_time(name: str, option: str, value: Any) -> Time:
    if isinstance(value, Rational) and int(value.numerator) >= 0:  # kept exact, however large
        return Fraction(int(value.numerator), int(value.denominator))
    return number(option, value, 0, name=name)
