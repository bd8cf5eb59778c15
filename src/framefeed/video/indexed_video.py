"""`IndexedVideo`: what the loader, the packer and the tools know of an open video."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from framefeed._support.arguments import whole_or_none
from framefeed._support.cores import default_threads
from framefeed.backends import CPU, backend_for, backend_name
from framefeed.backends.pictures import copy_into, is_on_device
from framefeed.pixels import Geometry, Pixels, resolve_pixels
from framefeed.sources import Source
from framefeed.video.audio.soundtrack import Soundtrack
from framefeed.video.decoding.alpha_stream import AlphaStream, has_alpha_stream
from framefeed.video.decoding.clips import Clip, new_result
from framefeed.video.decoding.cursor import Sink
from framefeed.video.decoding.device_reader import DeviceReader
from framefeed.video.decoding.feeds import access_units
from framefeed.video.decoding.frame_reader import FrameReader
from framefeed.video.display import AS_STORED, Display
from framefeed.video.images.animated_webp import ANIMATED_WEBP
from framefeed.video.images.image_index import IMAGE_SEQUENCE
from framefeed.video.images.image_reader import AnimationReader, ImageReader
from framefeed.video.index.building import build_index
from framefeed.video.index.tables import VideoIndex
from framefeed.video.metadata import VideoMetadata, describe

_resolve_again = lru_cache(maxsize=64, typed=True)(resolve_pixels)  # for loops over single frames


def _is_constant(value: Any) -> bool:
    """Hashable is not enough: a tensor may change and keep its hash."""
    if type(value) is tuple:
        return all(type(each) is int for each in value)
    return value is None or type(value) in (int, float, str, bool)


class IndexedVideo:
    """A source, its index and its decoders. `VideoDecoder` is the public face of one.

    It owns `source`, and trusts `index`, if one is given, to describe it. Frame indices are taken
    to be valid. The other arguments are those of `VideoDecoder`.
    """

    def __init__(
        self,
        source: Source,
        index: VideoIndex | None = None,
        *,
        stream_index: int | None = None,
        backend: str | None = None,
        threads: int | None = None,
        display: Display = AS_STORED,
    ) -> None:
        threads = whole_or_none("threads", threads, name=source.name, strict=False)
        self.source, self.name = source, source.name
        self.chosen_backend, self.chosen_threads = backend_name(backend), threads
        try:
            index = build_index(source, stream_index) if index is None else index
            threads = threads or default_threads()
            self._reader: FrameReader
            if index.info.container == IMAGE_SEQUENCE:
                self._reader = ImageReader(source, index, threads)
            elif index.info.container == ANIMATED_WEBP:
                self._reader = AnimationReader(source, index, threads)
            elif backend_for(self.chosen_backend) is CPU:
                self._reader = FrameReader(source, index, threads)
            else:
                self._reader = DeviceReader(source, index, self.chosen_backend, threads)
        except BaseException:
            source.close()
            raise
        self.display = self._reader.display = display
        self._alpha: AlphaStream | None = None
        self._sound = Soundtrack(source, self._reader)
        self.get_audio = self._sound.read
        """As `VideoDecoder.get_audio`."""

    @property
    def index(self) -> VideoIndex:
        """The video's index. A read that proves it wrong swaps in one with the same frames."""
        return self._reader.index

    @property
    def geometry(self) -> Geometry:
        """The picture that crops and sizes refer to."""
        return self._reader.geometry

    @property
    def backend(self) -> str:
        """The back end that serves the video: "CPU" once the chosen device has refused it."""
        return self._reader.backend.name

    @cached_property
    def metadata(self) -> VideoMetadata:
        return describe(self.index, self.display)

    @cached_property
    def timestamps(self) -> NDArray[np.float64]:
        """When each frame starts, in seconds from the first frame. Read-only."""
        ticks, base = self.index.ticks, self.index.info.time_base
        seconds = (ticks - ticks[0]) * float(base.numerator) / base.denominator
        seconds.flags.writeable = False
        return np.asarray(seconds, dtype=np.float64)

    def __len__(self) -> int:
        return len(self._reader.index)

    def pixels(self, **options: Any) -> Pixels:
        """Check the pixel options of `VideoDecoder.get_frames_at` against this video."""
        resolve = _resolve_again if all(map(_is_constant, options.values())) else resolve_pixels
        return resolve(self.name, self.geometry, **options)

    def fill(self, clips: Sequence[Clip], *, read_on: bool = False) -> None:
        """Fill several clips from one decode. `read_on` says that the next read follows on."""
        if isinstance(self._reader, ImageReader | AnimationReader):
            clips = self._upload_those_for_a_device(clips)
        self._reader.fill(clips, read_on=read_on)
        if has_alpha_stream(self.index) and (rgba := [c for c in clips if c.pixels.channels == 4]):
            self._alpha = self._alpha or AlphaStream(self.source, self.index)
            self._alpha.fill(rgba, self.geometry, read_on=read_on)

    def _upload_those_for_a_device(self, clips: Sequence[Clip]) -> list[Clip]:
        """Stills are always decoded on the host. It returns the clips that are left to fill."""
        for indices, pixels, out in clips:
            if is_on_device(out):
                copy_into(out, self.read(indices, pixels))
        return [clip for clip in clips if not is_on_device(clip.out)]

    def read(self, frames: Sequence[int], pixels: Pixels, *, read_on: bool = False) -> NDArray[Any]:
        """Frames in a new array."""
        result = new_result(self.name, pixels, len(frames))
        self.fill([Clip(frames, pixels, result)], read_on=read_on)
        return result

    def decode(self, frames: Sequence[int], sink: Sink, *, read_on: bool = False) -> None:
        """Pass the pictures of `frames`, which are sorted and distinct, to `sink` unconverted."""
        self._reader.read(frames, sink, read_on=read_on)

    def packets(self) -> Iterator[bytes]:
        """Every packet in decode order, read apart from this video's own file and decoder."""
        source = self.source.copy()
        if isinstance(self._reader, ImageReader):
            return ImageReader(source, self.index, 1).files()
        return access_units(source, self.index)

    def pause(self) -> None:
        """Release the file but keep the decoder's place. The next read opens the file again."""
        self._sound.close()
        self.source.close()

    def close(self) -> None:
        """Release the file and the codec."""
        self._reader.close()
        self._alpha = None
        self.pause()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
