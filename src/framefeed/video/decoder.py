"""`VideoDecoder`: exact random access to one video."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, SupportsIndex, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefeed._support.notebook import notebook_png
from framefeed.backends import backend_for, pictures
from framefeed.errors import OptionError
from framefeed.pixels import PixelOptions, Pixels
from framefeed.sources import SourceLike, as_source
from framefeed.video import selection
from framefeed.video.decoding.clips import Clip, as_array, check_out, new_result
from framefeed.video.decoding.snapping import snapper_for
from framefeed.video.display import Display
from framefeed.video.indexed_video import IndexedVideo
from framefeed.video.metadata import VideoMetadata


class VideoDecoder:
    """Reads any frame of one video, and gives exactly that frame or raises an error.

    Frame `i` is the `i`-th picture that a player shows, counted from 0 and turned upright.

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
        tone_map: Turn HDR (HLG or PQ) into BT.709 SDR. Other videos are untouched.
        square_pixels: Stretch the picture to the shape that a player shows. Crops, sizes and
            `metadata` then refer to that picture.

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
        tone_map: bool = False,
        square_pixels: bool = False,
    ) -> None:
        given = as_source(source)
        display = Display(bool(tone_map), bool(square_pixels))
        video = IndexedVideo(
            given, stream_index=stream_index, backend=backend, threads=threads, display=display
        )
        self._attach(video)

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
        **pixels: Unpack[PixelOptions],
    ) -> NDArray[Any]:
        """Return the frames at `indices` in that order, by default as uint8 RGB (T, H, W, 3).

        Negative indices count from the end, and a repeated frame is decoded once. Crops and sizes
        are in pixels.

            frames = video.get_frames_at([0, 8, 16], size=(224, 224), layout="TCHW")

        Keyword Args:
            crop: (top, left, height, width) in the upright picture; fractions need a `size`.
            size: (height, width), or the length of the shorter side.
            interpolation: "bilinear" (default) or "bicubic", both antialiased.
            flip: Whether to mirror left to right.
            color: "rgb" (default), "bgr", "gray" (one channel) or "rgba" (opaque if no alpha).
            dtype: "uint8" (default), "uint16", or "float32", "float16" or "bfloat16" in [0, 1].
                "bfloat16" needs `device`, or a tensor as `out`.
            mean, std: Normalise each channel; `dtype` then defaults to "float32".
            layout: "THWC" (default), "TCHW" or "CTHW".
            out: An array or tensor of the result's shape and type, to write into and return.
            device: "cuda:0" or "npu:0" leaves the result there, as a PyTorch tensor. None and
                "cpu" give a NumPy array, except that "cpu" gives a tensor for "bfloat16".

        Raises:
            FrameNotFoundError: An index is out of range.
            DamagedFrameError: A frame cannot be decoded correctly.
            BackendError: The device is missing or has failed.
        """
        frames = selection.checked_indices(self.name, indices, len(self))
        options = self._video.pixels(**pixels)
        if options.dtype == "bfloat16" and out is None:
            out = self._new_bfloat16(options, len(frames), device)
        if device is None and pictures.is_on_device(out):
            device = out.device
        device = pictures.results_device(self.name, device)
        given = None if out is None else self._checked_out(out, device, options, len(frames))
        if given is not None and (device or (given.flags.c_contiguous and given.flags.aligned)):
            result: NDArray[Any] = given
        else:
            result = new_result(self.name, options, len(frames), device)
        if device and backend_for(self.backend).in_host_memory:  # one upload for all the frames
            pictures.copy_into(result, self._open_video.read(frames, options))
        else:
            self._open_video.fill([Clip(frames, options, result)])
        if given is not None and given is not result:
            given[...] = result
        return result if out is None else out

    def _new_bfloat16(self, pixels: Pixels, frames: int, device: Any) -> Any:
        if device is None:
            raise OptionError(
                f'{self.name}: dtype="bfloat16" needs tensors, because NumPy has no such type. '
                'Pass device="cpu" or an accelerator, or use "float16".'
            )
        device = pictures.torch_device(self.name, device)
        if device != "cpu":
            return new_result(self.name, pixels, frames, device)
        return pictures.as_tensor(new_result(self.name, pixels, frames), pixels.dtype)

    def _checked_out(self, out: Any, device: str | None, pixels: Pixels, frames: int) -> Any:
        if not device and pictures.is_bfloat16(out) and not pictures.is_on_device(out):
            check_out(self.name, out, pixels.shape(frames), pixels.dtype)
            return pictures.bfloat16_bits(out)
        if not device:
            out = as_array(self.name, out)
        elif not (pictures.is_on_device(out) and str(out.device) == device):
            raise OptionError(f"{self.name}: out is not a tensor on {device}. Leave `device` out.")
        check_out(self.name, out, pixels.shape(frames), pixels.dtype)
        return out

    def indices_at(
        self, seconds: ArrayLike, *, tolerance: float | None = None, snap: float | None = None
    ) -> NDArray[np.int64]:
        """Return the index of the frame that is on screen at each time.

        Times are seconds from the first frame. With `tolerance`, also in seconds, the answer is
        instead the frame that starts nearest to each time.

        With `snap`, each time may then move that many seconds, to where decoding all of them is
        cheapest. The frames keep their order, and different ones stay different.

            video.indices_at([0.0, 0.5])  # array([0, 12]) at 25 frames per second

        Raises:
            FrameNotFoundError: A time is outside [0, duration), or no frame starts within
                `tolerance` seconds of it.
        """
        duration = self.metadata.duration_seconds
        found = selection.indices_at(self.name, self.timestamps, duration, seconds, tolerance)
        if snap := selection.checked_snap(snap, self.name):
            snapper = snapper_for(self._video.index, self.timestamps, snap)
            return snapper.move_frames(found, asked=np.asarray(seconds).astype(np.float64))
        return found

    def get_frames_played_at(
        self,
        seconds: ArrayLike,
        *,
        tolerance: float | None = None,
        out: Any = None,
        device: Any = None,
        **pixels: Unpack[PixelOptions],
    ) -> NDArray[Any]:
        """Return the frames that are on screen at these times, in seconds from the first frame.

        `tolerance` is as in `indices_at`, and the other options are those of `get_frames_at`.

            frames = video.get_frames_played_at([0.0, 0.5, 1.0], size=224)
        """
        indices = self.indices_at(seconds, tolerance=tolerance)
        return self.get_frames_at(indices, out=out, device=device, **pixels)

    def get_audio(
        self,
        start: float = 0.0,
        stop: float | None = None,
        *,
        sample_rate: int | None = None,
        channels: int | None = None,
        track: int | None = None,
    ) -> NDArray[np.float32]:
        """Return the sound from `start` up to `stop`, in seconds from the first frame.

        The result is float32 (channels, samples). Sample 0 is at `start`, with silence where the
        track has none. By default the track keeps its own rate (in Hz) and channels. With no
        `stop`, the sound ends where the video does. `track` counts from 0 among the
        `metadata.audio_tracks`; by default it is the one that a player plays.

            sound = video.get_audio(1.0, 3.0, sample_rate=16_000, channels=1)  # (1, 32000)

        Raises:
            NoAudioStreamError: The file has no sound.
            DamagedAudioError: Sound in the span cannot be decoded correctly.
        """
        return self._open_video.get_audio(
            start, stop, sample_rate=sample_rate, channels=channels, track=track
        )

    def packets(self) -> Iterator[bytes]:
        """Yield the stream's packets in decode order, including those that an edit list hides.

        H.264 and H.265 come as Annex B, with the parameter sets before each keyframe, which
        is the form that `Channel.send` takes.
        """
        return self._open_video.packets()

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
        choices = video.chosen_backend, video.chosen_threads, video.display
        return video.source.copy(), video.source.version, video.index, *choices

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        source, version, index, backend, threads, display = state
        options = {"stream_index": index.info.stream_index, "backend": backend, "threads": threads}
        index = index if source.version == version else None
        self._attach(IndexedVideo(source, index, display=display, **options))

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
