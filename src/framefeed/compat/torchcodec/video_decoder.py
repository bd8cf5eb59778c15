"""TorchCodec's `VideoDecoder`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import av
import numpy as np
import torch
from numpy.typing import NDArray

from framefeed._support.arguments import one_of
from framefeed.compat.torchcodec.frames import Frame, FrameBatch
from framefeed.compat.torchcodec.stream_metadata import VideoStreamMetadata
from framefeed.compat.torchcodec.transforms import fold
from framefeed.errors import FrameNotFoundError, OptionError, OptionTypeError, SourceError
from framefeed.video import decoder, selection


class _UnreadableError(SourceError, RuntimeError):
    """TorchCodec's callers catch a missing file as a RuntimeError."""


class _RefusedError(OptionError, RuntimeError):
    """An argument that TorchCodec checks in native code, which raises RuntimeError."""


class _NotPlayedError(FrameNotFoundError, RuntimeError):
    """TorchCodec has three types for a time outside the stream, and this is all of them."""


@dataclass(frozen=True)
class CpuFallbackStatus:
    """True if a device was asked for, and the CPU decodes in its place."""

    is_fallback: bool
    status_known: bool = True

    def __bool__(self) -> bool:
        return self.is_fallback


class VideoDecoder:
    """Exact frames as tensors, by index or by seconds on the container's clock.

        batch = VideoDecoder("clip.mp4").get_frames_at([0, 4, 8])
        batch.data, batch.pts_seconds  # uint8 (3, 3, H, W) and float64 (3,)

    Args:
        source: A path, URL, bytes, tensor of bytes or binary file object.
        stream_index: Which stream to read, counted among all; by default the one a player shows.
        dimension_order: "NCHW" or "NHWC".
        num_ffmpeg_threads: The cores that one large read may use; 0 is automatic.
        device: Where frames are decoded and left; by default PyTorch's default device.
        seek_mode: "exact" or "approximate". Reads are exact with either.
        transforms: Any `CenterCrop` and `RandomCrop`, and at most one `Resize`, from this package,
            TorchCodec or torchvision.
        output_dtype: `torch.uint8`, `torch.float32` in [0, 1], or "auto", which is float32 for
            videos of more than 8 bits.
        custom_frame_mappings: Has no effect, because framefeed builds its own index.
    """

    def __init__(
        self,
        source: Any,
        *,
        stream_index: int | None = None,
        dimension_order: str = "NCHW",
        num_ffmpeg_threads: int = 1,
        device: str | torch.device | None = None,
        seek_mode: str = "exact",
        transforms: Sequence[Any] | None = None,
        output_dtype: torch.dtype | str = torch.uint8,
        custom_frame_mappings: Any = None,
    ) -> None:
        one_of("seek_mode", seek_mode, ("exact", "approximate"))
        self._order = one_of("dimension_order", dimension_order, ("NCHW", "NHWC"))
        dtype = str(output_dtype).removeprefix("torch.")
        one_of("output_dtype", dtype, ("uint8", "float32", "auto"))
        if num_ffmpeg_threads is None:
            raise OptionError("num_ffmpeg_threads=None must be a number; 0 is automatic.")
        place = torch.get_default_device() if device is None else torch.device(device)
        self._device = None if place.type == "cpu" else str(place)
        try:
            self._video = decoder.VideoDecoder(
                source.numpy().tobytes() if isinstance(source, torch.Tensor) else source,
                stream_index=stream_index,
                backend=self._device or "CPU",
                threads=num_ffmpeg_threads or None,
            )
        except SourceError as error:
            raise _UnreadableError(str(error)) from error
        self.metadata = about = VideoStreamMetadata(decoder.video_of(self._video))
        self.stream_index = about.stream_index
        if dtype == "auto":
            bits = av.VideoFormat(about.pixel_format or "yuv420p").components[0].bits
            dtype = "float32" if bits > 8 else "uint8"
        self._pixels = fold(self._video.name, transforms or (), about.height, about.width)
        self._pixels["dtype"] = dtype

    @property
    def cpu_fallback(self) -> CpuFallbackStatus:
        """Whether the device has refused the video."""
        chosen = decoder.video_of(self._video).chosen_backend
        return CpuFallbackStatus(bool(self._device) and self._video.backend != chosen)

    def __len__(self) -> int:
        return len(self._video)

    def __getitem__(self, key: int | slice) -> torch.Tensor:
        """One picture, or a slice of them, as a bare tensor."""
        if isinstance(key, slice):
            return self.get_frames_in_range(key.start, key.stop, key.step).data
        if not isinstance(key, Integral):
            raise OptionTypeError(
                f"{self._video.name}: {key!r} is not an int or a slice. Use get_frames_at()."
            )
        return self.get_frame_at(int(key)).data

    def get_frame_at(self, index: int) -> Frame:
        """The frame at `index`, which counts from the end if it is negative."""
        batch = self.get_frames_at([index])
        return Frame(batch.data[0], batch.pts_seconds.item(), batch.duration_seconds.item())

    def get_frames_at(self, indices: Any) -> FrameBatch:
        """The frames at `indices`, in that order and with any repeats."""
        if isinstance(indices, torch.Tensor) and indices.is_floating_point():
            indices = indices.long()  # TorchCodec's callers pass `torch.linspace` as it is
        try:
            frames = selection.checked_indices(self._video.name, indices, len(self))
        except OptionTypeError as error:
            raise _RefusedError(str(error)) from None
        data = self._video.get_frames_at(frames, device=self._device, **self._pixels)
        pictures = torch.as_tensor(data, device=self._device or "cpu")
        return FrameBatch(
            pictures.permute(0, 3, 1, 2) if self._order == "NCHW" else pictures,
            torch.from_numpy(self._starts[frames]),
            torch.from_numpy(self._durations[frames]),
        )

    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> FrameBatch:
        """The frames of `[start:stop:step]`, clamped like a list's slice."""
        frames = range(len(self))[start:stop:step]
        if frames.step < 0:
            raise _RefusedError(
                f"{self._video.name}: step={step} must be 1 or more. Use get_frames_at() to read "
                "backwards."
            )
        return self.get_frames_at(frames)

    def get_frame_played_at(self, seconds: float) -> Frame:
        """The frame that is on screen at this time."""
        return self.get_frame_at(int(self._played_at([float(seconds)])[0]))

    def get_frames_played_at(self, seconds: Any) -> FrameBatch:
        """The frames that are on screen at these times."""
        return self.get_frames_at(self._played_at(seconds))

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None
    ) -> FrameBatch:
        """The frames that are on screen in `[start_seconds, stop_seconds)`.

        With `fps`, frames are dropped or repeated to make that rate, and carry its times.
        """
        (first,), end = self._played_at([start_seconds]), self.metadata.end_stream_seconds
        if not start_seconds <= stop_seconds <= end:
            raise _NotPlayedError(
                f"{self._video.name}: stop_seconds={stop_seconds} must be from start_seconds, "
                f"which is {start_seconds}, to the end of the stream at {end} s."
            )
        if fps is None:
            is_empty = start_seconds == stop_seconds
            return self.get_frames_in_range(
                first, first if is_empty else int(self._starts.searchsorted(stop_seconds))
            )
        if not fps > 0:
            raise _RefusedError(f"{self._video.name}: fps={fps} must be more than 0.")
        count = math.floor((stop_seconds - start_seconds) * fps + 0.5)
        times = start_seconds + np.arange(count) * (1 / fps)
        durations = torch.from_numpy(np.full(count, 1 / fps))
        return FrameBatch(self.get_frames_played_at(times).data, torch.from_numpy(times), durations)

    def get_all_frames(self, fps: float | None = None) -> FrameBatch:
        """Every frame, or with `fps` the whole stream at that rate."""
        begin, end = self.metadata.begin_stream_seconds, self.metadata.end_stream_seconds
        return self.get_frames_played_in_range(begin, end, fps)

    def _played_at(self, seconds: Any) -> NDArray[np.intp]:
        times = np.asarray(seconds.tolist() if hasattr(seconds, "tolist") else seconds, np.float64)
        begin, end = self.metadata.begin_stream_seconds, self.metadata.end_stream_seconds
        outside = times[~((begin <= times) & (times < end))]
        if outside.size:
            raise _NotPlayedError(
                f"{self._video.name}: no frame is on screen at {outside[0]} s. Use a time from "
                f"{begin} up to, but not including, {end} s."
            )
        return self._starts.searchsorted(times, side="right") - 1

    @cached_property
    def _starts(self) -> NDArray[np.float64]:
        return self._seconds(decoder.video_of(self._video).index.ticks)

    @cached_property
    def _durations(self) -> NDArray[np.float64]:
        index = decoder.video_of(self._video).index
        ticks = np.diff(index.ticks, append=index.info.end_tick)
        if index.info.container != "mp4":  # others state one duration, and round each frame's start
            ticks[abs(ticks - ticks[-1]) == 1] = ticks[-1]
        return self._seconds(ticks)

    def _seconds(self, ticks: NDArray[np.int64]) -> NDArray[np.float64]:
        base = self.metadata.time_base
        return ticks.astype(np.float64) * base.numerator / base.denominator
