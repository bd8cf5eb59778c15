"""decord's `AudioReader`."""

from __future__ import annotations

import math
from contextlib import closing
from typing import Any

import numpy as np

from framefeed.compat.decord.base import checked_indices, opening, require
from framefeed.compat.decord.bridge import bridge_out
from framefeed.compat.decord.ndarray import DECORDContext, NDArray, cpu
from framefeed.sources import as_source
from framefeed.video.audio.resampling import Samples, ffmpeg_mono_gain
from framefeed.video.audio.soundtrack import checked_rate
from framefeed.video.audio.spans import SpanReader
from framefeed.video.audio.track import AudioTrack


class AudioReader:
    """A file's sound as float32 (channels, samples). All of it is decoded on opening.

    Args:
        uri: A path, URL, bytes or file object. The file need have no video.
        ctx: Sound is always decoded on the CPU.
        sample_rate: Below 1 keeps the track's own.
        mono: Whether to mix the channels into one.
    """

    def __init__(
        self,
        uri: Any,
        ctx: DECORDContext = cpu(0),  # noqa: B008 - immutable
        sample_rate: int = -1,
        mono: bool = True,
    ) -> None:
        require(isinstance(ctx, DECORDContext), f"ctx={ctx!r} must be cpu() or gpu().")
        self.sample_rate = sample_rate
        with (
            opening(uri) as given,
            closing(as_source(given)) as source,
            closing(AudioTrack(source, None)) as track,
        ):
            self._name, self._rate = track.name, rate_for(track, sample_rate)
            first = round(track.start * self._rate)
            self._array = read_sound(track, first, None, self._rate, mono)
        self._padding, self._is_padded = max(first, 0), False

    @property
    def shape(self) -> tuple[int, int]:
        """(channels, samples)"""
        channels, samples = self._array.shape
        return channels, samples

    def __len__(self) -> int:
        """The number of channels, as in decord."""
        return self.shape[0]

    def __getitem__(self, idx: Any) -> Any:
        """One sample as (channels,), or a slice as (channels, samples)."""
        if not isinstance(idx, slice):
            idx = checked_indices(self._name, idx, self.shape[1], "sample")
        return bridge_out(NDArray(self._array[:, idx].copy()))

    def get_batch(self, indices: Any) -> Any:
        """The samples at `indices`, as (channels, samples)."""
        return self[indices]

    def duration(self) -> float:
        """The length in seconds."""
        return self.shape[1] / self._rate

    def add_padding(self) -> int:
        """Put silence before the sound, back to time 0, and return how many samples that is."""
        if self._padding and not self._is_padded:
            self._array = np.pad(self._array, ((0, 0), (self._padding, 0)))
        self._is_padded = True
        return self._padding

    def get_info(self) -> None:
        """Print the channels, rate and length."""
        print(f"{self._name}: {self.shape[0]} channels, {self._rate} Hz, {self.duration():.3f} s")


def rate_for(track: AudioTrack, sample_rate: int) -> int:
    """The rate that decord's `sample_rate` asks for."""
    return checked_rate(track.name, sample_rate if sample_rate > 0 else None) or track.rate


def read_sound(track: AudioTrack, first: int, count: int | None, rate: int, mono: bool) -> Samples:
    """`count` samples from number `first` on, or all the rest, at the level that decord gives."""
    reader = SpanReader(track, rate, 1 if mono else track.channels)
    samples = reader.read_to_end(first, math.inf) if count is None else reader.read(first, count)
    if mono and track.channels > 1:  # models trained on decord's output expect its level
        samples *= ffmpeg_mono_gain(track.layout, track.channels)
    return samples
