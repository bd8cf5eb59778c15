"""Cuts a video into parts, each of which is encoded from its own frames alone.

The part that serves a frame follows from the video and the clip, and never from what is stored.
That is why a batch does not depend on what the cache holds.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from framefeed._support.job_pool import REMOTE_THREADS
from framefeed.caching.naming import name_of_image
from framefeed.packing.transcode.mpeg2_encoder import Mpeg2Encoder
from framefeed.packing.transcode.picture_conversion import packed_size
from framefeed.video.images.image_sequence import ImageSequence
from framefeed.video.indexed_video import IndexedVideo

_FEW_FRAMES = 3  # clips up to this long are read from a copy that has only keyframes
_KEYFRAMES_IN_A_PART = 16
_GROUP_FRAMES = Mpeg2Encoder.group_frames
_MAX_REACH = 256  # frames to each side of a needed part


class VideoPart(NamedTuple):
    """The frames from `start` up to `stop`, with a keyframe every `group_frames` of them."""

    start: int
    stop: int
    group_frames: int


class Division:
    """The parts of one video's copy, and the names of their entries.

    Each image of a sequence is a part, so that a read has to look at no other image's version.
    """

    def __init__(self, video: IndexedVideo, name: str | None, short_side: int | None) -> None:
        self._video, self._name, geometry = video, name, video.geometry
        self.size = packed_size(geometry.height, geometry.width, short_side)
        self._look = f"{self.size[0]}x{self.size[1]}" + ("-mapped" if geometry.hdr else "")
        self._images = video.source if isinstance(video.source, ImageSequence) else None
        if self._images is not None:
            self._look += f"-{geometry.rotation}{'m' * geometry.mirrored}"

    def parts_of(self, clip: Sequence[int]) -> list[VideoPart]:
        """The parts that serve a clip, given as frame indices."""
        if self._images is not None:
            length, group_frames = 1, 1
        elif len(clip) <= _FEW_FRAMES:
            length, group_frames = _KEYFRAMES_IN_A_PART, 1
        else:
            length, group_frames = _GROUP_FRAMES, _GROUP_FRAMES
        starts = {frame - frame % length for frame in clip}
        return self._parts(starts, length, group_frames)

    def _parts(self, starts: Iterable[int], length: int, group_frames: int) -> list[VideoPart]:
        count = len(self._video)
        return [VideoPart(start, min(start + length, count), group_frames) for start in starts]

    def neighbours(self, part: VideoPart) -> list[VideoPart]:
        """The parts that start between the same two keyframes of the source, within a reach.

        To convert one of them later, the source would have to be decoded from that keyframe again.
        """
        if self._images is not None:
            return [part]
        keyframes = self._video.index.entry_frames.data
        after = bisect_right(keyframes, part.start)
        end = keyframes[after] if after < len(keyframes) else len(self._video)
        length = _KEYFRAMES_IN_A_PART if part.group_frames == 1 else _GROUP_FRAMES
        start = max(keyframes[after - 1], part.start - _MAX_REACH, 0)
        starts = range(start + -start % length, min(end, part.start + _MAX_REACH), length)
        return self._parts(starts, length, part.group_frames)

    def stretch_name(self, part: VideoPart) -> str | None:
        """A name that a part shares with its neighbours. An image has none."""
        if self._images is not None:
            return None
        interval = bisect_right(self._video.index.entry_frames.data, part.start)
        return f"{self._name}-{interval}-{part.start // (2 * _MAX_REACH)}"

    def names(self, parts: Sequence[VideoPart]) -> list[str | None]:
        """None stands for a part of which no copy can be known to be fresh."""
        if self._images is None:
            stem = self._name and f"{self._name}-{self._look}"
            return [stem and f"{stem}-g{part.group_frames}-{part.start}" for part in parts]
        name, frames = partial(name_of_image, self._images), [part.start for part in parts]
        if len(frames) > 1 and self._images.image(0).is_remote:
            with ThreadPoolExecutor(REMOTE_THREADS, "framefeed") as pool:
                images = list(pool.map(name, frames))
        else:
            images = list(map(name, frames))
        return [image and f"{image}-{self._look}" for image in images]
