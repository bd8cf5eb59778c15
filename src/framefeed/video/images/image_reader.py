"""Reads the frames of image sequences and of animated WebP, always on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache

import numpy as np
from av import VideoFrame

from framefeed._support.job_pool import REMOTE_THREADS
from framefeed.errors import DamagedFrameError, SourceNotFoundError, VideoError
from framefeed.pixels import FrameWriter, Geometry, resolve_pixels
from framefeed.sources import Source
from framefeed.video.decoding.clips import Clip, places_in
from framefeed.video.decoding.cursor import Sink
from framefeed.video.decoding.frame_reader import FrameReader
from framefeed.video.images.animated_webp import Animation
from framefeed.video.images.image_index import images_of
from framefeed.video.images.image_sequence import ImageSequence
from framefeed.video.images.still import Still, decode_still
from framefeed.video.index.tables import VideoIndex

_MIN_THREADED_PIXELS = 2_000_000


class ImageReader(FrameReader):
    """It keeps no file, decoder or picture from one read to the next."""

    def __init__(self, source: Source, index: VideoIndex, threads: int) -> None:
        super().__init__(source, index, threads)
        self._image = images_of(source, index)
        self._has_remote_files = isinstance(source, ImageSequence) and source.image(0).is_remote

    def fill(self, clips: Sequence[Clip], *, read_on: bool = False) -> None:
        places = cache(lambda geometry: places_in(clips, geometry, FrameWriter))

        def write(frame: int, still: Still) -> None:
            for writer, position in places(self._stretched(still))[frame]:
                writer.write(still.picture, position)

        self._for_each(sorted(places(self.index.info.geometry)), write)

    def read(self, frames: Sequence[int], sink: Sink, *, read_on: bool = False) -> None:
        common = self.index.info.geometry

        def hand_over(frame: int, still: Still) -> None:
            is_alike = self._stretched(still) == common
            sink(frame, still.picture if is_alike else _stored_like(common, still))

        self._for_each(frames, hand_over)

    def files(self) -> Iterator[bytes]:
        """The bytes of every image."""
        for frame in range(len(self.index)):
            with closing(self._image(frame)) as image:
                yield image.read(0, image.size)

    def _stretched(self, still: Still) -> Geometry:
        """The sequence's size, with the image's own orientation."""
        own = still.geometry
        return self.index.info.geometry._replace(rotation=own.rotation, mirrored=own.mirrored)

    def _for_each(self, frames: Sequence[int], use: Callable[[int, Still], None]) -> None:
        geometry = self.index.info.geometry
        is_large = len(frames) * geometry.height * geometry.width >= _MIN_THREADED_PIXELS
        threads = REMOTE_THREADS if self._has_remote_files else self._threads if is_large else 1
        if min(threads, len(frames)) <= 1:
            for frame in frames:
                use(frame, self._decode(frame))
            return
        with ThreadPoolExecutor(threads, "framefeed") as pool:
            list(pool.map(lambda frame: use(frame, self._decode(frame)), frames))

    def _decode(self, frame: int) -> Still:
        try:
            return decode_still(self._image(frame))
        except (VideoError, SourceNotFoundError) as error:
            raise DamagedFrameError(
                f"{self._source.name}: frame {frame} cannot be decoded, though the others may be. "
                f"{error}"
            ) from None


class AnimationReader(FrameReader):
    """A read that goes forward continues from the previous one."""

    _animation: Animation | None = None

    def read(self, frames: Sequence[int], sink: Sink, *, read_on: bool = False) -> None:
        with self._own_lock():
            # It is put back only if all goes well, and so is never used half-way through a frame.
            animation, self._animation = self._animation, None
            animation = animation or Animation(self._source, self.index)
            for frame in frames:
                sink(frame, animation.picture(frame))
            self._animation = animation

    def close(self) -> None:
        self._animation = None


def _stored_like(common: Geometry, still: Still) -> VideoFrame:
    """The picture turned so that the sequence's orientation makes it upright."""
    pixels = resolve_pixels("an image", still.geometry)
    upright = np.empty(pixels.shape(1), np.uint8)
    FrameWriter(pixels, still.geometry, upright).write(still.picture, 0)
    stored = np.rot90(upright[0, :, ::-1] if common.mirrored else upright[0], common.rotation // 90)
    return VideoFrame.from_ndarray(np.ascontiguousarray(stored), "rgb24")
