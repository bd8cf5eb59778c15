"""An audio track's frames for a span of time: placed, and checked for damage."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed._support.warning import warn_once
from framefeed.errors import DamagedAudioError, NoAudioStreamError, VideoError
from framefeed.sources import Source
from framefeed.video.audio.alignment import (
    CHECKPOINT_SECONDS,
    PlacedFrame,
    TimedFrame,
    counted,
    find_grid,
    has_another_pace,
    place,
)
from framefeed.video.audio.audio_stream import AudioStream, is_plausible
from framefeed.video.audio.resampling import sample_type
from framefeed.video.index.tables import VideoIndex

_PRE_ROLL_SECONDS = 0.5  # for overlapping transforms, MP3's bit reservoir and Opus's predictors
_FIRST_LEAD_SECONDS = 1.0
_PRE_ROLL_FRAMES = 4  # whose lengths and timestamps a decoder that has just begun gets wrong
_NEAR_SECONDS = 4  # so close to the start, a seek saves next to nothing
_RECOVERY_SECONDS = 0.1  # for which a decoder still misses a lost packet
_GAP_SECONDS = 0.002
_INTERLEAVING_SECONDS = 1.0  # between a lost picture and the sound that was stored beside it
_PACE_TOLERANCE = 0.02
_VORBIS_GRANULE = 64  # its frames change length with the sound, in such steps


class AudioTrack:
    """One of a file's sound tracks, by default the one that a player plays, open for reading.

    Times are seconds from the first frame of `index` or, without one, the container's own.
    """

    def __init__(self, source: Source, index: VideoIndex | None, number: int | None = None) -> None:
        self.name, self.index, self.number = source.name, index, number
        if index is not None and index.info.sound_warning:
            warn_once(index.info.sound_warning)
        self._stream = stream = AudioStream(source, index, number)
        self.time_base, self.is_cut_short = stream.time_base, stream.is_cut_short
        frames = stream.frames()
        granule = _VORBIS_GRANULE if stream.stated.name == "vorbis" else 0
        head, self._grid = find_grid(frames, granule)
        self.is_counted = False
        """Whether its timestamps are wrong, so that its samples are counted from the start."""
        if has_another_pace(head):
            self.is_counted = self._count_is_better(chain(head, frames))
            frames = self._from_start()
            head, self._grid = find_grid(frames, granule)
        self._unread: Iterator[TimedFrame] | None = chain(head, frames)
        if head and head[0].frame is None:
            raise VideoError(
                f"{self.name}: none of the sound can be decoded; it is damaged, or of a kind that "
                "is not supported. Fetch the file again, or encode it again."
            )
        first = head[0].frame if head and head[0].frame else stream.stated
        self.rate, self.channels = first.sample_rate, first.layout.nb_channels
        if not is_plausible(self.rate, self.channels):
            raise NoAudioStreamError(
                f"{self.name}: the audio stream is empty. Check that it is the file you meant."
            )
        self.layout = first.layout.name
        self.dtype: np.dtype[Any] = sample_type(first.format)
        self.start = (head[0].stamp or 0) / self.rate if head else 0.0
        self.reached = self.start
        """When the last frame that `frames` came to ends."""
        self._damage = 0.0, 0.0  # the span that the last error was about

    def _count_is_better(self, frames: Iterator[TimedFrame]) -> bool:
        """Whether the samples give a likelier length for the track than its timestamps do."""
        by_count = by_stamps = 0.0
        first = None
        for item in frames:
            by_count += item.length / item.rate
            if item.stamp is not None:
                first = item.stamp / item.rate if first is None else first
                by_stamps = (item.stamp + item.length) / item.rate - first
        if (index := self.index) is None or by_stamps < by_count / 2:
            return by_stamps < by_count / 2
        pictures = (index.info.end_tick - int(index.ticks[0])) * float(index.info.time_base)
        gain = abs(by_stamps - pictures) - abs(by_count - pictures)
        return gain > _PACE_TOLERANCE * by_count

    def _from_start(self) -> Iterator[TimedFrame]:
        frames = self._stream.frames()
        return counted(frames) if self.is_counted else frames

    def damaged_spans(self, stop: float, tick: Callable[[], None]) -> list[tuple[float, float]]:
        """The spans before `stop` that cannot be read. `tick` is called for each frame."""
        spans, start = [], 0.0
        while start < stop:
            try:
                for _ in self.frames(start, stop):
                    tick()
            except DamagedAudioError:
                spans.append(self._damage)
                start = max(self._damage[1], start + _RECOVERY_SECONDS)
            else:
                if self.is_cut_short and self.reached < stop:
                    spans.append((max(self.reached, 0), stop))
                break
        return spans

    def frames(self, start: float, stop: float) -> Iterator[PlacedFrame]:
        """The frames that begin before `stop`, from some time before `start`.

        Raises:
            DamagedAudioError: Sound between the two is lost.
        """
        end, self.reached = -math.inf, self.start
        for placed in self._frames_before(start):
            item = placed.item
            previous, begin = end, placed.position / item.rate
            end = begin + item.length / item.rate
            if previous == -math.inf and not item.after_damage:
                self._check_counted_time(begin, stop)
            elif item.after_damage or (
                begin - previous > _GAP_SECONDS and (item.suspect or self._lost(previous, begin))
            ):
                recovered = max(end, begin + _RECOVERY_SECONDS)
                if self.is_counted:  # nothing says how much was lost
                    recovered = max(recovered, stop)
                if previous < stop and start < recovered:
                    raise self._damaged(max(previous, 0), recovered)
            self.reached = max(self.reached, end)
            if begin >= stop:
                return
            if item.frame is not None:
                yield placed

    def _frames_before(self, seconds: float) -> Iterator[PlacedFrame]:
        """Frames from one whose position is certain, and early enough to prime the decoder."""
        lead, latest = _FIRST_LEAD_SECONDS, seconds
        checkpoint = (seconds - _FIRST_LEAD_SECONDS) // CHECKPOINT_SECONDS * CHECKPOINT_SECONDS
        while latest - lead > self.start + _NEAR_SECONDS and not self.is_counted:
            self._unread = None
            frames = self._stream.frames_from(latest - lead)
            if frames is None:
                break
            placed = place(islice(frames, _PRE_ROLL_FRAMES, None), self._grid, from_start=False)
            for each in placed:
                if each.position > (seconds - _PRE_ROLL_SECONDS) * each.item.rate:
                    break
                if each.settled:
                    return chain([each], placed)
            # In a gap or past the end, count back from the last sound there is.
            latest = min(latest, self._stream.skipped_until or latest)
            lead *= 3
            if lead > _NEAR_SECONDS and latest > checkpoint:  # the timestamps seem never to agree
                lead, latest = _FIRST_LEAD_SECONDS, checkpoint
        unread, self._unread = self._unread, None
        return place(unread or self._from_start(), self._grid, from_start=True)

    def _lost(self, start: float, stop: float) -> bool:
        """Whether the container lost pictures about then, and so perhaps sound."""
        times = self._lost_picture_times()
        margin = _INTERLEAVING_SECONDS
        return bool(((times > start - margin) & (times < stop + margin)).any())

    def _check_counted_time(self, begin: float, stop: float) -> None:
        """AVI stores no times, so all that is read on past a lost chunk would come too early."""
        if (index := self.index) is not None and index.info.container == "avi":
            times = self._lost_picture_times()
            # After a seek, FFmpeg counts from the keyframe before.
            keyframes = _seconds_of(index, index.entry_frames)
            keyframe = keyframes[keyframes <= begin - _PRE_ROLL_SECONDS].max(initial=0)
            times = times[(times > min(begin - _INTERLEAVING_SECONDS, keyframe)) & (times < stop)]
            if len(times):
                raise self._damaged(max(times.min(), 0), stop)

    def _lost_picture_times(self) -> NDArray[np.float64]:
        index = self.index
        if index is None or index.sizes.all():
            return np.empty(0)
        latest_frames = np.maximum.accumulate(index.packet_frames).clip(0)
        lost = index.sizes == 0
        lost &= np.logical_or.accumulate(~lost[::-1])[::-1]  # those at the very end are a cut
        return _seconds_of(index, latest_frames[lost])

    def _damaged(self, start: float, stop: float) -> DamagedAudioError:
        self._damage = start, stop
        return DamagedAudioError(
            f"{self.name}: the sound from {start:.3f} s to {stop:.3f} s is damaged. Read another "
            "span, or fetch the file again."
        )

    def close(self) -> None:
        self._unread = None
        self._stream.close()


def _seconds_of(index: VideoIndex, frames: NDArray[np.int32]) -> NDArray[np.float64]:
    return np.asarray((index.ticks[frames] - index.ticks[0]) * float(index.info.time_base))
