"""decord's `AVReader`."""

from __future__ import annotations

import math
from contextlib import closing
from typing import Any

from framefeed.compat.decord.audio_reader import rate_for, read_sound
from framefeed.compat.decord.base import checked_indices
from framefeed.compat.decord.bridge import bridge_out
from framefeed.compat.decord.ndarray import DECORDContext, NDArray, cpu
from framefeed.compat.decord.video_reader import VideoReader, video_behind
from framefeed.video.audio.track import AudioTrack


class AVReader:
    """Frames, each with the sound that plays while it shows. The sound comes first.

    The arguments are those of `AudioReader` and `VideoReader`.
    """

    def __init__(
        self,
        uri: Any,
        ctx: DECORDContext = cpu(0),  # noqa: B008 - immutable
        sample_rate: int = 44100,
        mono: bool = True,
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        self._frames = VideoReader(uri, ctx, width, height, num_threads, fault_tol)
        video = video_behind(self._frames)
        self._name = video.name
        with closing(AudioTrack(video.source, video.index)) as track:
            self._rate = rate_for(track, sample_rate)
            self._sound = read_sound(track, 0, self._samples_of(-1).stop, self._rate, mono)

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, idx: Any) -> tuple[Any, Any]:
        """((channels, samples), (H, W, 3)) for one frame; for a slice, as `get_batch`."""
        if isinstance(idx, slice):
            return self.get_batch(idx)
        return self._sound_of(idx), self._frames[idx]

    def get_batch(self, indices: Any) -> tuple[list[Any], Any]:
        """A list of each frame's (channels, samples), and the frames as (N, H, W, 3)."""
        frames = checked_indices(self._name, indices, len(self), "frame").ravel()
        return [self._sound_of(frame) for frame in frames], self._frames.get_batch(frames)

    def _sound_of(self, frame: Any) -> Any:
        return bridge_out(NDArray(self._sound[:, self._samples_of(frame)].copy()))

    def _samples_of(self, frame: Any) -> slice:
        # Rounded up from float32 times, so that the cuts fall where decord's do.
        start, end = self._frames.get_frame_timestamp(frame)
        return slice(math.ceil(start * self._rate), math.ceil(end * self._rate))
