"""`VideoDecoder`: exact random access to one video."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, Self, SupportsIndex, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefeed.backends import backend_name, pictures
from framefeed.errors import OptionError
from framefeed.limits import RESULT_BYTES
from framefeed.pixels import Pixels, resolve_pixels
from framefeed.sources import Source, SourceLike, as_source
from framefeed.video import selection
from framefeed.video.access_units import access_units
from framefeed.video.audio import Soundtrack
from framefeed.video.clips import Clip, as_output, fill_clips, new_array
from framefeed.video.device_reader import DeviceReader
from framefeed.video.index import VideoIndex
from framefeed.video.indexing import build_index
from framefeed.video.metadata import VideoMetadata, describe
from framefeed.video.reader import FrameReader
from framefeed.video.threads import default_threads

_resolve_again = lru_cache(maxsize=64, typed=True)(resolve_pixels)  # for loops over single frames


def _is_constant(value: Any) -> bool:
    """Hashable is not enough: a tensor may change and keep its hash."""
    if type(value) is tuple:
        return all(type(each) is int for each in value)
    return value is None or type(value) in (int, float, str, bool)


class VideoDecoder:
    """One video. Frame `i` is the `i`-th picture that a player shows, upright.

        with VideoDecoder("clip.mp4") as video:
            frames = video.get_frames_at([30, 0, 30], size=(224, 224))

    Threads may share a decoder, and take turns. It survives `fork`, and it can be pickled unless
    its source is a file object.

    Args:
        source: A path, URL, bytes-like object or binary file object.
        stream_index: Which stream to read, counted among all; by default the one a player shows.
        backend: Where frames are decoded: "CPU", "CUDA" or "Ascend"; by default as
            `set_video_backend` chose.
        threads: The cores that one large read may use. None is all that the process may have,
            or one inside a worker process.

    Raises:
        SourceError: The source is missing or cannot be read.
        VideoError: It is not a video.
        BackendError: The back end's device or driver is missing.
    """

    def __init__(
        self,
        source: SourceLike,
        *,
        stream_index: int | None = None,
        backend: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._open(as_source(source), None, stream_index, backend, threads)

    @classmethod
    def _from_index(
        cls,
        source: Source,
        index: VideoIndex | None,
        *,
        stream_index: int | None = None,
        backend: str | None = None,
        threads: int | None = None,
    ) -> Self:
        """A decoder that owns `source` and trusts `index`, if given, to describe it."""
        decoder = cls.__new__(cls)
        decoder._open(source, index, stream_index, backend, threads)
        return decoder

    def _open(
        self,
        source: Source,
        index: VideoIndex | None,
        stream_index: int | None,
        backend: str | None,
        threads: int | None,
    ) -> None:
        if threads is not None and not (isinstance(threads, int | np.integer) and threads >= 1):
            raise OptionError(f"{source.name}: threads={threads!r} must be 1 or more, or None.")
        self._backend = backend_name(backend)
        self._threads = threads
        self._source = source
        self._reader: FrameReader
        self._fill_clips: Callable[..., None]
        try:
            index = build_index(source, stream_index) if index is None else index
            threads = threads or default_threads()
            if self._backend == "CPU":
                self._reader = FrameReader(source, index, threads)
                self._fill_clips = fill_clips
            else:
                self._reader = DeviceReader(source, index, self._backend, threads)
                self._fill_clips = DeviceReader.fill
        except BaseException:
            source.close()
            raise
        self._sound = Soundtrack(source)
        self._closed = False

    @property
    def _index(self) -> VideoIndex:
        return self._reader.index

    @property
    def name(self) -> str:
        """The path, URL or description by which messages refer to the video."""
        return self._source.name

    @property
    def backend(self) -> str:
        """The back end that serves the video: "CPU" once the chosen device has refused it."""
        return self._reader.backend if isinstance(self._reader, DeviceReader) else "CPU"

    @cached_property
    def metadata(self) -> VideoMetadata:
        return describe(self._index)

    @cached_property
    def timestamps(self) -> NDArray[np.float64]:
        """When each frame starts, in seconds from the first frame. Read-only."""
        ticks, base = self._index.ticks, self._index.info.time_base
        seconds = (ticks - ticks[0]) * float(base.numerator) / base.denominator
        seconds.flags.writeable = False
        return np.asarray(seconds, dtype=np.float64)

    @property
    def keyframes(self) -> NDArray[np.int64]:
        """The indices of the frames that decode on their own."""
        return self._index.keyframes

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, key: SupportsIndex | slice | Sequence[int]) -> NDArray[Any]:
        """One frame as uint8 RGB (H, W, 3), or several as (T, H, W, 3)."""
        if isinstance(key, slice):
            return self.get_frames_at(range(*key.indices(len(self))))
        if isinstance(key, list | range) or getattr(key, "ndim", 0) > 0:
            return self.get_frames_at(key)  # type: ignore[arg-type]
        frame: NDArray[Any] = self.get_frames_at([key])[0]  # type: ignore[list-item]
        return frame

    def __iter__(self) -> Iterator[NDArray[Any]]:
        pixels = self._pixels()
        for index in range(len(self)):
            frames = new_array(self.name, pixels, 1)
            self._fill([Clip([index], pixels, frames)], read_on=True)
            yield frames[0]

    def get_frames_at(
        self,
        indices: Iterable[SupportsIndex],
        *,
        out: Any = None,
        device: Any = None,
        **pixels: Any,
    ) -> NDArray[Any]:
        """The frames at `indices`, in that order. Negative indices count from the end.

        Keyword Args:
            crop: (top, left, height, width) in the upright picture; fractions need a `size`.
            size: (height, width), or the length of the shorter side.
            interpolation: "bilinear" (default) or "bicubic", both antialiased.
            flip: Whether to mirror left to right.
            color: "rgb" (default), "bgr" or "gray" (one channel).
            dtype: "uint8" (default), "uint16", or "float32" in [0, 1].
            mean, std: Normalise each channel; they imply float32.
            layout: "THWC" (default), "TCHW" or "CTHW".
            out: An array or tensor of the result's shape and type, to write into and return.
            device: "cuda:0" or "npu:0" leaves the result there, as a PyTorch tensor. None and
                "cpu" give a NumPy array.

        Raises:
            FrameNotFoundError: An index is out of range.
            DamagedFrameError: A frame cannot be decoded correctly.
            BackendError: The device is missing or has failed.
        """
        frames = selection.checked_indices(self.name, indices, len(self))
        options = self._pixels(**pixels)
        if device is not None and str(device) != "cpu":
            return self._get_tensor(frames, options, out, device)
        given = None
        if out is not None:
            if device is None and pictures.is_on_device(out):
                return self._get_tensor(frames, options, out, out.device)
            given = as_output(self.name, out, options, len(frames))
        if given is not None and given.flags.c_contiguous and given.flags.aligned:
            result = given
        else:
            result = new_array(self.name, options, len(frames))
        self._fill([Clip(frames, options, result)])
        if given is not None and given is not result:
            given[...] = result
        return result if out is None else out

    def _get_tensor(self, frames: list[int], pixels: Pixels, out: Any, device: Any) -> NDArray[Any]:
        device, shape = pictures.torch_device(self.name, device), pixels.shape(len(frames))
        if out is None:
            size = math.prod(shape) * np.dtype(pixels.dtype).itemsize
            RESULT_BYTES.check(size, self.name, "the result (read fewer frames, or pass `size`)")
            out = pictures.new_tensor(shape, pixels.dtype, device)
        elif not pictures.is_on_device(out) or str(out.device) != device:
            raise OptionError(f"{self.name}: out is not a tensor on {device}. Leave `device` out.")
        pictures.check_out(self.name, out, shape, pixels.dtype)
        if self.backend == "CPU":
            on_host = new_array(self.name, pixels, len(frames))
            self._fill([Clip(frames, pixels, on_host)])
            pictures.copy_into(out, on_host)
        else:
            self._fill([Clip(frames, pixels, out)])
        return cast("NDArray[Any]", out)  # a tensor, which callers of the usual case need not know

    def indices_at(
        self, seconds: ArrayLike, *, tolerance: float | None = None
    ) -> NDArray[np.int64]:
        """The frame on screen at each time or, with `tolerance`, the one that starts nearest.

        Raises:
            FrameNotFoundError: A time is outside [0, duration), or no frame starts within
                `tolerance` seconds of it.
        """
        duration = self.metadata.duration_seconds
        return selection.indices_at(self.name, self.timestamps, duration, seconds, tolerance)

    def get_frames_played_at(
        self, seconds: ArrayLike, *, tolerance: float | None = None, **pixels: Any
    ) -> NDArray[Any]:
        """The frames that `indices_at` finds, with the options of `get_frames_at`."""
        return self.get_frames_at(self.indices_at(seconds, tolerance=tolerance), **pixels)

    def get_audio(
        self,
        start: float = 0.0,
        stop: float | None = None,
        *,
        sample_rate: int | None = None,
        channels: int | None = None,
    ) -> NDArray[np.float32]:
        """The sound from `start` up to `stop`, in seconds from the first frame.

        The result is (channels, samples). Sample 0 is at `start`, with silence where the track
        has none. By default the track keeps its own rate and channels. With no `stop` it ends
        where the video does.

        Raises:
            NoAudioStreamError: The file has no sound.
            DamagedAudioError: Sound in the span cannot be decoded correctly.
        """
        self._check_open()
        return self._sound.read(self._index, start, stop, sample_rate, channels)

    def packets(self) -> Iterator[bytes]:
        """The stream's access units in decode order, those that an edit list hides included.

        H.264 and H.265 come as Annex B, with the parameter sets before each keyframe.
        """
        self._check_open()
        return access_units(self._source.copy(), self._index)

    def _pixels(self, **options: Any) -> Pixels:
        """Check `**pixels` options against this video."""
        resolve = _resolve_again if all(map(_is_constant, options.values())) else resolve_pixels
        return resolve(self.name, self._index.info.geometry, **options)

    def _fill(self, clips: Sequence[Clip], *, read_on: bool = False) -> None:
        """Fill several clips from one decode."""
        self._check_open()
        self._fill_clips(self._reader, clips, read_on=read_on)

    def _check_open(self) -> None:
        if self._closed:
            raise OptionError(f"{self.name}: the decoder is closed. Open the video again.")

    def close(self) -> None:
        """Release the file and the codec. A caller's file object stays open."""
        self._closed = True
        self._reader.close()
        self._sound.close()
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if not getattr(self, "_closed", True):
            self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        self._check_open()
        source = self._source
        return source.copy(), source.revision, self._index, self._backend, self._threads

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        source, revision, index, backend, threads = state
        unchanged = source.revision == revision
        self._open(source, index if unchanged else None, index.info.stream_index, backend, threads)

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows."""
        from framefeed.video.preview import video_png

        return None if self._closed else video_png(self)

    def __repr__(self) -> str:
        about = self.metadata
        return (
            f"<VideoDecoder {self.name}: {about.num_frames} frames, {about.width}x{about.height}, "
            f"{about.codec}, {about.duration_seconds:.2f} s>"
        )
