"""The checks. Each reads charts on a back end, and compares with the drawing and with the CPU."""

from __future__ import annotations

import itertools
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from framefeed.backends import BackendWarning, backend_for
from framefeed.backends.choice import device_of
from framefeed.backends.fallback import LOSES_FRAMES
from framefeed.backends.pictures import torch_device
from framefeed.datasets import Sample
from framefeed.errors import BackendError
from framefeed.loading import Loader, RandomClip, Resize
from framefeed.tools.selftest.charts import Chart, colour_error_in, encoded, gray_rows, number_in
from framefeed.tools.selftest.findings import BackendCheck, Outcome
from framefeed.video import Channel, VideoDecoder

PIXEL_OPTIONS: list[dict[str, Any]] = [
    {},
    {"crop": (11, 20, 100, 151), "flip": True, "color": "bgr", "layout": "TCHW"},
    {"crop": (3.5, 8, 120, 130), "size": (64, 50), "layout": "CTHW"},
    {"size": 48, "color": "gray", "dtype": "uint16"},
    {"size": (56, 56), "mean": (0.4, 0.5, 0.6), "std": 0.25},
]
RESIZED_SHARE = 99
"""The percent of resized values that must agree. Ascend clips to RGB before it resizes."""

_LEVEL = {"uint8": 1, "uint16": 257, "float32": 4 / 255}  # of 8 bits, under those options
_COLOUR_TOLERANCE = 8  # in levels; a wrong matrix or range gives 15 or more
_SEEKS = [[35], [0], [23, 11, 12], [30, 5, 30], [13], [14], [15], [22]]
_TIMED_CHART, _TIMED_SECONDS = Chart(height=720, width=1280), 1.5


class WrongResultError(Exception):
    """A back end gave something other than what it should have."""


class _NotApplicableError(Exception):
    """This machine lacks what a check needs."""


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongResultError(otherwise)


def _expect_numbers(frames: Any, wanted: Sequence[int]) -> None:
    shown = [number_in(frame) for frame in frames]
    _expect(len(shown) == len(wanted), f"{len(shown)} frames came instead of {len(wanted)}")
    for number, index in zip(shown, wanted, strict=True):
        came = "a garbled picture" if number is None else f"frame {number}"
        _expect(number == index, f"{came} came instead of frame {index}")


def compare_pixels(frames: Any, expected: Any, share: float = 100) -> float:
    """Return the largest error of the best `share` percent of values, or raise if it is large."""
    kinds = [f"{each.dtype} {each.shape}" for each in (frames, expected)]
    _expect(kinds[0] == kinds[1], f"the result is {kinds[0]}, and the CPU's is {kinds[1]}")
    errors = np.abs(frames.astype(np.float32) - expected) / _LEVEL[expected.dtype.name]
    most = float(errors.max() if share == 100 else np.percentile(errors, share))
    mean = float(errors.mean())
    _expect(
        most <= 3 and mean <= 1.5,
        f"pixels differ from the CPU's by {most:.0f} levels, and by {mean:.1f} on average",
    )
    return most


def _on_cpu(chart: Chart, indices: Sequence[int], **options: Any) -> Any:
    with VideoDecoder(encoded(chart), backend="CPU") as video:
        return video.get_frames_at(indices, **options)


def _expect_chart(frames: Any, chart: Chart, indices: Sequence[int]) -> float:
    _expect_numbers(frames, indices)
    off = max(map(colour_error_in, frames))
    _expect(off <= _COLOUR_TOLERANCE, f"colours are off by {off:.0f} levels")
    # Above 8 bits the CPU interpolates chroma, where a device may as rightly repeat it.
    rows = slice(None) if chart.depth == 8 else gray_rows(chart)
    return compare_pixels(frames[:, rows], _on_cpu(chart, indices)[:, rows])


def _within(errors: Sequence[float]) -> str:
    return f"largest difference from the CPU: {max(errors):.0f} of 255"


def _reads(charts: Sequence[Chart], requests: Sequence[Sequence[int]], backend: str) -> str:
    errors = []
    for chart in charts:
        with VideoDecoder(encoded(chart), backend=backend) as video:
            errors += [_expect_chart(video.get_frames_at(each), chart, each) for each in requests]
    return _within(errors)


def _options(backend: str, device: str | None = None) -> str:
    chart, indices, errors = Chart(matrix=1), [9, 2, 9, 30], []
    with VideoDecoder(encoded(chart), backend=backend) as video:
        for options in PIXEL_OPTIONS:
            frames = _fetched(video.get_frames_at(indices, device=device, **options), device)
            expected = _on_cpu(chart, indices, **options)
            errors.append(compare_pixels(frames, expected, RESIZED_SHARE))
        small = video.get_frames_at(indices, size=(48, 60), device=device)
        _expect_numbers(_fetched(small, device), indices)
    return _within(errors)


def _channel(backend: str, device: str | None = None) -> str:
    errors = []
    for chart in (Chart("h264"), Chart("hevc")):
        with VideoDecoder(encoded(chart), backend="CPU") as video:
            packets = list(video.packets())
        with Channel(chart.codec, backend=backend, device=device) as channel:
            for first in (0, 24):  # the second batch keeps only the last group
                for number, packet in enumerate(packets):
                    channel.send(packet, keep=number >= first)
                frames = _fetched(channel.finish(), device)
                errors.append(_expect_chart(frames, chart, range(first, chart.frames)))
    return _within(errors)


def _loader(backend: str, device: str) -> str:
    samples = [Sample(encoded(Chart(codec))) for codec in ("h264", "hevc") * 4]
    sampler, clips = RandomClip(4, stride=3), 0
    options: dict[str, Any] = {"transform": Resize(96), "backend": backend, "device": device}
    with Loader(samples, sampler, batch_size=2, **options) as loader:
        for batch in loader:
            for clip, indices in zip(
                _fetched(batch.frames, device), batch.frame_indices.tolist(), strict=True
            ):
                _expect_numbers(clip, indices)
                clips += 1
    _expect(clips == len(samples), f"{clips} clips came instead of {len(samples)}")
    return f"{clips} clips"


def _speed(backend: str, device: str | None = None) -> str:
    chart, clips = _TIMED_CHART, 0
    starts = itertools.cycle(range(0, 20, 3))

    def read_clip() -> None:
        indices = range(start := next(starts), start + 16)
        with VideoDecoder(encoded(chart), backend=backend, threads=1) as video:
            frames = video.get_frames_at(indices, size=(224, 224), device=device)
        _expect_numbers(_fetched(frames[-1:], device), indices[-1:])  # which waits for the device

    read_clip()
    started = time.perf_counter()
    while (seconds := time.perf_counter() - started) < _TIMED_SECONDS:
        read_clip()
        clips += 1
    return f"{clips / seconds:.1f} clips/s on one thread (16 frames of 720p H.264 to 224x224)"


def _fetched(frames: Any, device: str | None) -> Any:
    if device is None:
        return frames
    place = str(getattr(frames, "device", "cpu"))
    _expect(place == device, f"the result is on {place} instead of {device}")
    return frames.cpu().numpy()


def _on_device(check: Callable[[str, str], str], backend: str) -> str:
    """Run a check with its results on the back end's device, which no frame may leave."""
    try:
        device = torch_device("no PyTorch for it", device_of(backend).torch_name)
    except BackendError as error:
        raise _NotApplicableError(str(error).partition(". Install")[0]) from None
    decoder = backend_for(backend)
    with patch.object(decoder, "download", wraps=decoder.download) as download:
        detail = check(backend, device)
    _expect(not download.called, f"{download.call_count} frames went through host memory")
    return detail


def _codec(chart: Chart) -> Callable[[str], str]:
    return partial(_reads, [chart], [range(chart.frames), *_SEEKS[:4]])


_COLOURED = [
    Chart(frames=2, matrix=matrix, full_range=full)
    for matrix in (6, 1, 9)
    for full in (False, True)
]
_SIZED = [
    Chart(codec, 4, *size) for codec in ("h264", "hevc") for size in ((240, 426), (1080, 1920))
]
_GROUPED = [Chart(codec, open_groups=each) for codec in ("h264", "hevc") for each in (False, True)]

_REQUIRED: dict[str, Callable[[str], str]] = {
    "frames": partial(_reads, [Chart("h264"), Chart("hevc")], [range(36)]),
    "seeks": partial(_reads, _GROUPED, _SEEKS),
    "colours": partial(_reads, _COLOURED, [[0, 1]]),
    "sizes": partial(_reads, _SIZED, [[1, 3]]),
    "pixel options": _options,
    "channel": _channel,
    "speed": _speed,
}
_ON_DEVICE: dict[str, Callable[[str], str]] = {
    "results on device": partial(_on_device, _options),
    "channel on device": partial(_on_device, _channel),
    "loader on device": partial(_on_device, _loader),
    "speed on device": partial(_on_device, _speed),
}
# Not every device has these.
_OPTIONAL: dict[str, Callable[[str], str]] = {
    "10-bit H.265": _codec(Chart("hevc", depth=10)),
    "AV1": _codec(Chart("av1")),
    "VP8": _codec(Chart("vp8")),
    "VP9": _codec(Chart("vp9")),
    "MPEG-1": _codec(Chart("mpeg1video")),
    "MPEG-2": _codec(Chart("mpeg2video")),
    "MPEG-4": _codec(Chart("mpeg4")),
    "Motion JPEG": _codec(Chart("mjpeg", full_range=True)),
}


def check_names(backend: str) -> list[str]:
    """The checks of a back end, those that matter most first."""
    return [*_REQUIRED, *(() if backend_for(backend).in_host_memory else _ON_DEVICE), *_OPTIONAL]


def run_check(backend: str, name: str) -> BackendCheck:
    """Run one check in this process. If the CPU stands in for the device, it does not pass."""
    started = time.perf_counter()
    outcome: Outcome = "passed"
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", BackendWarning)
        try:
            detail = (_REQUIRED | _ON_DEVICE | _OPTIONAL)[name](backend)
        except _NotApplicableError as lack:
            outcome, detail = "skipped", str(lack)
        except WrongResultError as error:
            outcome, detail = "failed", str(error)
        except Exception as error:
            outcome, detail = "failed", f"{type(error).__name__}: {error}"
    fallbacks = [str(each.message) for each in warned if each.category is BackendWarning]
    if fallbacks:
        excused = name in _OPTIONAL and outcome == "passed" and LOSES_FRAMES not in fallbacks[0]
        outcome, detail = "unsupported" if excused else "failed", fallbacks[0].partition(": ")[2]
    return BackendCheck(name, outcome, detail, time.perf_counter() - started)
