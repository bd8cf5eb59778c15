"""What `VideoDecoder.get_audio` does."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from framefeed._support.arguments import number, whole_or_none
from framefeed.errors import DamagedAudioError, OptionError
from framefeed.sources import Source
from framefeed.video.audio.audio_stream import MAX_CHANNELS, MAX_RATE, MIN_RATE
from framefeed.video.audio.spans import SpanReader
from framefeed.video.audio.track import AudioTrack
from framefeed.video.decoding.frame_reader import FrameReader
from framefeed.video.index.tables import VideoIndex
from framefeed.video.metadata import describe

_MAX_SECONDS = 10**9


class Soundtrack:
    """The sound of one source. It opens on first use, and is safe across threads and `fork`."""

    def __init__(self, source: Source, frames: FrameReader) -> None:
        self._source, self._frames = source, frames  # whose index gives the clock
        # Kept, because opening a long file takes longer than reading a span. A read takes the
        # track out, so it needs no lock, and one that fails leaves no broken state behind.
        self._idle: dict[int | None, AudioTrack] = {}

    def read(
        self,
        start: float = 0.0,
        stop: float | None = None,
        *,
        sample_rate: int | None = None,
        channels: int | None = None,
        track: int | None = None,
    ) -> NDArray[np.float32]:
        """With no `stop`, the sound ends where the video does, or where the file is cut."""
        name, index = self._source.name, self._frames.index
        start = _seconds(name, "start", start)
        end = max(start, describe(index).duration_seconds) if stop is None else stop
        end = _seconds(name, "stop", end)
        if end < start:
            raise OptionError(f"{name}: stop={stop!r} must not be before start={start!r}.")
        sample_rate = checked_rate(name, sample_rate)
        channels = whole_or_none("channels", channels, 1, MAX_CHANNELS, name=name)

        sound = self._take(index, whole_or_none("track", track, 0, name=name))
        rate = sample_rate or sound.rate
        count = round((end - start) * rate)
        samples = SpanReader(sound, rate, channels or sound.channels).read(
            round(start * rate), count
        )
        if samples.shape[1] < count and (stop is not None or not samples.size):
            raise DamagedAudioError(
                f"{name}: the file is cut short, and its sound ends at {sound.reached:.3f} s. "
                "Read an earlier span, or fetch the file again."
            )
        self._idle[sound.number] = sound
        return samples

    def _take(self, index: VideoIndex, number: int | None) -> AudioTrack:
        track = self._idle.pop(number, None)
        if track is not None and track.index is index:
            return track
        return AudioTrack(self._source, index, number)

    def close(self) -> None:
        idle, self._idle = self._idle, {}
        for key in list(idle):  # a read on another thread may still take one
            if track := idle.pop(key, None):
                track.close()


def checked_rate(name: str, sample_rate: Any) -> int | None:
    return whole_or_none("sample_rate", sample_rate, MIN_RATE, MAX_RATE, name=name)


def _seconds(name: str, option: str, value: Any) -> float:
    if isinstance(value, SupportsFloat) and not isinstance(value, str):  # such as a tensor
        with suppress(TypeError, ValueError, OverflowError):
            value = float(value)
    return number(option, value, -_MAX_SECONDS, _MAX_SECONDS, name=name)
