"""decord's `VideoReader`."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from framefeed.compat.decord import bridge
from framefeed.compat.decord.base import checked_indices, opening, require
from framefeed.compat.decord.ndarray import DECORDContext, NDArray, cpu, gpu
from framefeed.video.decoder import VideoDecoder, video_of
from framefeed.video.indexed_video import IndexedVideo
from framefeed.video.other_rates import stated_fps


class VideoReader:
    """Frames as uint8 RGB, by index or from a cursor.

    Args:
        uri: A path, URL, bytes, or a file object, which is read whole.
        ctx: `cpu()` or `gpu(n)`.
        width, height: The size of the result. Below 1 keeps that side as it is.
        num_threads: Below 1 is automatic.
        fault_tol: Has no effect: a damaged frame raises, and no other stands in for it.
    """

    def __init__(
        self,
        uri: Any,
        ctx: DECORDContext = cpu(0),  # noqa: B008 - immutable
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        require(isinstance(ctx, DECORDContext), f"ctx={ctx!r} must be cpu() or gpu().")
        self._device = f"cuda:{ctx.device_id}" if ctx == gpu(ctx.device_id) else None
        with opening(uri) as source:
            self._video = VideoDecoder(
                source,
                backend=self._device or "CPU",
                threads=num_threads if num_threads > 0 else None,
            )
        about = self._video.metadata
        size = height if height > 0 else about.height, width if width > 0 else about.width
        self._size = None if size == (about.height, about.width) else size
        self._cursor = 0

    def __len__(self) -> int:
        return len(self._video)

    def __getitem__(self, idx: Any) -> Any:
        """One frame as (H, W, 3), or a slice as (N, H, W, 3)."""
        return self.get_batch(idx) if isinstance(idx, slice) else self._read([idx], single=True)

    def get_batch(self, indices: Any) -> Any:
        """The frames at `indices` as (N, H, W, 3), in that order."""
        return self._read(self._checked(indices).ravel().tolist())

    def next(self) -> Any:
        """The frame at the cursor, which is after the last one read; or StopIteration."""
        if self._cursor >= len(self):
            raise StopIteration
        self._cursor += 1  # first, so that a damaged frame can be passed
        return self[self._cursor - 1]

    def seek(self, pos: int) -> None:
        """Put the cursor on the keyframe at or before frame `pos`, unless it is on `pos`."""
        if pos == self._cursor < len(self):
            return
        self.seek_accurate(pos)
        keyframes = self._video.keyframes
        self._cursor = int(keyframes[keyframes <= pos].max(initial=0))

    def seek_accurate(self, pos: int) -> None:
        """Put the cursor on frame `pos`."""
        name, count = self._video.name, len(self)
        require(0 <= pos < count, f"{name}: pos={pos!r} must be from 0 to {count - 1}.")
        self._cursor = int(pos)

    def skip_frames(self, num: int = 1) -> None:
        """Move the cursor on."""
        require(num > 0, f"{self._video.name}: num={num!r} must be 1 or more.")
        self._cursor += int(num)

    def get_frame_timestamp(self, idx: Any) -> np.ndarray[Any, Any]:
        """When frames start and end, in float32 seconds from the first; the last axis is 2."""
        frames, times = self._checked(idx), self._video.timestamps
        following = times[np.minimum(frames + 1, len(times) - 1)]
        ends = np.where(frames + 1 < len(times), following, self._video.metadata.duration_seconds)
        return np.stack([times[frames], ends], axis=-1).astype(np.float32)

    def get_key_indices(self) -> list[int]:
        """The indices of the keyframes."""
        indices: list[int] = self._video.keyframes.tolist()
        return indices

    def get_avg_fps(self) -> float:
        """The average number of frames per second, as the file's header states it."""
        return self._stated_fps

    @cached_property
    def _stated_fps(self) -> float:
        return stated_fps(video_of(self._video))

    def _checked(self, indices: Any) -> np.ndarray[Any, Any]:
        return checked_indices(self._video.name, indices, len(self), "frame")

    def _read(self, indices: list[Any], *, single: bool = False) -> Any:
        device = self._device if bridge.gives_tensors() else None
        frames = self._video.get_frames_at(indices, size=self._size, device=device)
        if indices:
            self._cursor = int(indices[-1]) % len(self) + 1
        frames = frames[0] if single else frames
        return frames if device else bridge.bridge_out(NDArray(frames))


def video_behind(reader: VideoReader) -> IndexedVideo:
    """The video that a reader has open, and goes on owning."""
    return video_of(reader._video)
