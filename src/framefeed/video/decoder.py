"""`VideoDecoder`: exact random access to one video."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, SupportsIndex, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefeed._support.notebook import notebook_png
from framefeed.backends import backend_for, pictures
from framefeed.errors import OptionError
from framefeed.limits import RESULT_BYTES
from framefeed.pixels import Pixels
from framefeed.sources import SourceLike, as_source
from framefeed.video import selection
from framefeed.video.access_units import access_units
from framefeed.video.decoding.clips import Clip, as_output, new_array
from framefeed.video.indexed_video import IndexedVideo
from framefeed.video.metadata import VideoMetadata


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

    _closed = True  # until it has opened

    def __init__(
        self,
        source: SourceLike,
        *,
        stream_index: int | None = None,
        backend: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._attach(
            IndexedVideo(
                as_source(source), stream_index=stream_index, backend=backend, threads=threads
            )
        )

    def _attach(
        self, video: IndexedVideo, release: Callable[[IndexedVideo], None] = IndexedVideo.close
    ) -> None:
        self._video, self._release, self._closed = video, release, False

    @property
    def _open_video(self) -> IndexedVideo:
        if self._closed:
            raise OptionError(f"{self.name}: the decoder is closed. Open the video again.")
        return self._video

    @property
    def name(self) -> str:
        """The path, URL or description by which messages refer to the video."""
        return self._video.name

    @property
    def backend(self) -> str:
        """The back end that serves the video: "CPU" once the chosen device has refused it."""
        return self._video.backend

    @property
    def metadata(self) -> VideoMetadata:
        """The video's size, length, rate and format."""
        return self._video.metadata

    @property
    def timestamps(self) -> NDArray[np.float64]:
        """When each frame starts, in seconds from the first frame. Read-only."""
        return self._video.timestamps

    @property
    def keyframes(self) -> NDArray[np.int64]:
        """The indices of the frames that decode on their own."""
        return self._video.index.keyframes

    def __len__(self) -> int:
        return len(self._video)

    def __getitem__(self, key: SupportsIndex | slice | Sequence[int]) -> NDArray[Any]:
        """One frame as uint8 RGB (H, W, 3), or several as (T, H, W, 3)."""
        if isinstance(key, slice):
            return self.get_frames_at(range(*key.indices(len(self))))
        if isinstance(key, list | range) or getattr(key, "ndim", 0) > 0:
            return self.get_frames_at(key)  # type: ignore[arg-type]
        frame: NDArray[Any] = self.get_frames_at([key])[0]  # type: ignore[list-item]
        return frame

    def __iter__(self) -> Iterator[NDArray[Any]]:
        pixels = self._video.pixels()
        for index in range(len(self)):
            yield self._open_video.read([index], pixels, read_on=True)[0]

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
        options = self._video.pixels(**pixels)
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
        self._open_video.fill([Clip(frames, options, result)])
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
        if backend_for(self.backend).in_host_memory:
            pictures.copy_into(out, self._open_video.read(frames, pixels))
        else:
            self._open_video.fill([Clip(frames, pixels, out)])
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
        return self._open_video.get_audio(start, stop, sample_rate=sample_rate, channels=channels)

    def packets(self) -> Iterator[bytes]:
        """The stream's access units in decode order, those that an edit list hides included.

        H.264 and H.265 come as Annex B, with the parameter sets before each keyframe.
        """
        return access_units(self._open_video.source.copy(), self._video.index)

    def close(self) -> None:
        """Release the file and the codec. A caller's file object stays open."""
        if not self._closed:
            self._closed = True
            self._release(self._video)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        video = self._open_video
        choices = video.chosen_backend, video.chosen_threads
        return video.source.copy(), video.source.version, video.index, *choices

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        source, version, index, backend, threads = state
        options = {"stream_index": index.info.stream_index, "backend": backend, "threads": threads}
        self._attach(IndexedVideo(source, index if source.version == version else None, **options))

    def _repr_png_(self) -> bytes | None:
        return None if self._closed else notebook_png(self)

    def __repr__(self) -> str:
        about = self.metadata
        return (
            f"<VideoDecoder {self.name}: {about.num_frames} frames, {about.width}x{about.height}, "
            f"{about.codec}, {about.duration_seconds:.2f} s>"
        )


def decoder_of(
    video: IndexedVideo, release: Callable[[IndexedVideo], None] = IndexedVideo.close
) -> VideoDecoder:
    """The public face of an open video. Closing it calls `release`, once."""
    decoder = VideoDecoder.__new__(VideoDecoder)
    decoder._attach(video, release)
    return decoder


def video_of(decoder: VideoDecoder) -> IndexedVideo:
    """The video behind a decoder, which goes on owning it."""
    return decoder._open_video
