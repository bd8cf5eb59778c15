"""A span of a track as one array."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from av import AudioFrame, FFmpegError
from numpy.typing import DTypeLike

from framefeed.errors import OptionError
from framefeed.limits import RESULT_BYTES
from framefeed.video.audio import resampling
from framefeed.video.audio.alignment import PlacedFrame
from framefeed.video.audio.resampling import Samples
from framefeed.video.audio.track import AudioTrack

_RUN_SECONDS = 10  # converted at once
_LOWEST_USUAL_RATE = 4000
_TOO_LONG = "the sound (read a shorter span)"


class SpanReader(NamedTuple):
    """A track as samples of one rate, number of channels and type. Sample 0 is at time 0."""

    track: AudioTrack
    rate: int
    channels: int
    dtype: DTypeLike = np.float32

    def read(self, first: int, count: int) -> Samples:
        """`count` samples from number `first` on.

        Silence stands where the track has none, but the result ends where a file is cut short.
        """
        result = self._silence(count)
        if not count:
            return result
        for position, samples in self._pieces(first, first + count):
            _add(result, position - first, samples)
        if self.track.is_cut_short:
            count = max(round(self.track.reached * self.rate) - first, 0)
            return np.ascontiguousarray(result[:, :count])
        return result

    def read_to_end(self, first: int, stop: float) -> Samples:
        """The samples from number `first` on, up to number `stop` if the track lasts so long."""
        pieces, size = [], 0
        for position, samples in self._pieces(first, stop):
            pieces.append((position, samples))
            size += samples.nbytes
            RESULT_BYTES.check(size, self.track.name, _TOO_LONG)
        count = int(min(round(self.track.reached * self.rate), stop)) - first
        result = self._silence(max(count, 0))
        for position, samples in pieces:
            _add(result, position - first, samples)
        return result

    def _silence(self, count: int) -> Samples:
        size = self.channels * count * np.dtype(self.dtype).itemsize
        RESULT_BYTES.check(size, self.track.name, _TOO_LONG)
        result = np.zeros((self.channels, count), self.dtype)
        if result.dtype.kind == "u":
            result[:] = resampling.from_float(np.zeros(1), result.dtype)
        return result

    def _pieces(self, first: int, stop: float) -> Iterator[tuple[int, Samples]]:
        """Positions and samples that add up to the sound from sample `first` up to `stop`."""
        track, rate = self.track, self.rate
        # A track may change its rate, so allow for resampling even where its start needs none.
        margin = resampling.filter_radius_seconds(min(track.rate, rate, _LOWEST_USUAL_RATE))
        start = first / rate - margin
        for position, skipped, frames in _runs(track.frames(start, stop / rate + margin), start):
            samples = resampling.raw_samples(frames)[:, skipped:]
            samples = resampling.mix(samples, frames[0].layout.name, self.channels)
            own_rate = frames[0].sample_rate
            try:
                yield resampling.resample(samples, position, own_rate, rate)
            except FFmpegError:
                raise OptionError(
                    f"{track.name}: sound at {own_rate} Hz cannot be resampled to {rate} Hz. "
                    "Choose a nearer sample_rate."
                ) from None


def _add(result: Samples, position: int, samples: Samples) -> None:
    low, high = max(position, 0), min(position + samples.shape[1], result.shape[1])
    if low >= high:
        return
    target, samples = result[:, low:high], samples[:, low - position : high - position]
    if result.dtype.kind == "f":
        target += resampling.to_float(samples, result.dtype)
    elif samples.dtype == result.dtype:
        target[:] = samples
    else:
        both = resampling.to_float(target, np.float64) + resampling.to_float(samples, np.float64)
        target[:] = resampling.from_float(both, result.dtype)


def _runs(
    placed: Iterable[PlacedFrame], start: float
) -> Iterator[tuple[int, int, list[AudioFrame]]]:
    """Unbroken runs of one format: their position, the samples to leave out first, the frames.

    Where frames overlap, the earlier one is heard.
    """
    run: list[AudioFrame] = []
    run_format = None
    run_start = skipped = end = end_rate = 0
    for position, _, (_, length, rate, frame, _, _) in placed:
        assert frame is not None
        covered = end * rate // end_rate if end_rate else position
        if position + length <= covered:
            continue
        end, end_rate = position + length, rate
        if end <= start * rate:
            continue
        own_format = rate, frame.format.name, frame.layout
        if position != covered or own_format != run_format or end - run_start > _RUN_SECONDS * rate:
            if run:
                yield run_start, skipped, run
            run, run_format, run_start = [], own_format, max(position, covered)
            skipped = run_start - position
        run.append(frame)
    if run:
        yield run_start, skipped, run
