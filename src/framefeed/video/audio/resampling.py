"""Decoded frames to floats, other channels and other rates."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

import av
import numpy as np
from numpy.typing import DTypeLike, NDArray

from framefeed._support.pyav import new_filter_graph

Samples = NDArray[Any]  # (channels, samples)

_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_FILTER_RADIUS = 64  # samples at the lower rate; well beyond libswresample's filter


def sample_type(format: av.AudioFormat | None) -> np.dtype[Any]:
    return np.dtype(_DTYPES[format.packed.name] if format else np.float32)


def raw_samples(frames: list[av.AudioFrame]) -> Samples:
    """Frames of one format, end to end, in their own sample type."""
    first = frames[0]
    dtype, channels = sample_type(first.format), first.layout.nb_channels
    width = dtype.itemsize * (1 if first.format.is_planar else channels)
    parts = [
        [memoryview(plane)[: each.samples * width] for plane in each.planes] for each in frames
    ]
    flat = np.frombuffer(b"".join(part for row in zip(*parts, strict=True) for part in row), dtype)
    return flat.reshape(channels, -1) if first.format.is_planar else flat.reshape(-1, channels).T


def _scale(dtype: np.dtype[Any]) -> tuple[int, float]:
    """An integer type's value for silence, and its distance from there to full scale."""
    return 128 * (dtype.kind == "u"), 2.0 ** (8 * dtype.itemsize - 1)


def to_float(samples: Samples, dtype: DTypeLike = np.float32) -> Samples:
    if samples.dtype.kind == "f":
        return samples.astype(dtype, copy=False)
    silence, full = _scale(samples.dtype)
    converted: Samples = (samples.astype(dtype) - silence) / full
    return converted


def from_float(samples: Samples, dtype: np.dtype[Any]) -> Samples:
    """Floats as an integer type."""
    silence, full = _scale(dtype)
    highest = min(full - 1, math.nextafter(full, 0))
    converted: Samples = (np.rint(samples * full).clip(-full, highest) + silence).astype(dtype)
    return converted


def mix(samples: Samples, layout: str, channels: int) -> Samples:
    """Samples in the named layout, as so many channels."""
    if len(samples) == channels:
        return samples
    matrix = _matrix(layout, len(samples), channels)
    # Not a matrix product, which would wake the threads of a BLAS library.
    mixed: Samples = np.einsum("oi,is->os", matrix, to_float(samples))
    return mixed


@lru_cache(maxsize=32)
def _matrix(layout: str, given: int, wanted: int) -> NDArray[np.float32]:
    if given == 1 and wanted == 2:
        return np.ones((2, 1), np.float32)  # FFmpeg would lower it by 3 dB
    try:
        # FFmpeg's mix for these loudspeakers, scaled so that it cannot clip.
        return _ffmpeg_matrix(layout, given, wanted, {"rematrix_maxval": "1"})
    except (av.FFmpegError, ValueError):  # no loudspeakers are known for so many channels
        if wanted == 1:
            return np.full((1, given), 1 / given, np.float32)
        return np.eye(wanted, given, dtype=np.float32)


def ffmpeg_mono_gain(layout: str, channels: int) -> float:
    """How much louder than `mix` FFmpeg makes mono of floats, which it lets exceed 1."""
    try:
        return float(_ffmpeg_matrix(layout, channels, 1, {}).sum())
    except (av.FFmpegError, ValueError):
        return 1.0


def _ffmpeg_matrix(layout: str, given: int, wanted: int, options: dict[str, str]) -> Samples:
    impulses = np.eye(given, dtype=np.float32)
    return _converted(impulses, layout, 48_000, {"channel_layouts": f"{wanted}c"}, options)


def filter_radius_seconds(lower_rate: int) -> float:
    """How far the resampler spreads one sample."""
    return _FILTER_RADIUS / lower_rate


def resample(samples: Samples, position: int, rate: int, new_rate: int) -> tuple[int, Samples]:
    """The position and samples at another rate of a piece of sound with silence around it.

    The results for neighbouring pieces overlap, and add up to the result for the whole.
    """
    if rate == new_rate:
        return position, samples
    margin = math.ceil(filter_radius_seconds(min(rate, new_rate)) * rate)
    # Starting where samples of both rates coincide gives every piece the same phase.
    before = margin + (position - margin) % (rate // math.gcd(rate, new_rate))
    padded = np.pad(to_float(samples), ((0, 0), (before, margin)))
    layout = f"{len(samples)} channels"
    wanted = {"sample_rates": str(new_rate), "channel_layouts": layout}
    resampled = _converted(padded, layout, rate, wanted, {})
    return (position - before) * new_rate // rate, resampled


def _converted(
    samples: Samples, layout: str, rate: int, wanted: dict[str, str], options: dict[str, str]
) -> Samples:
    """Through libswresample with `options`, into the form `wanted` of the aformat filter."""
    packed = np.ascontiguousarray(samples.T, np.float32).reshape(1, -1)
    frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=layout)
    frame.sample_rate = rate
    graph = new_filter_graph()
    given = {"sample_fmt": "flt", "sample_rate": str(rate), "channel_layout": frame.layout.name}
    graph.link_nodes(
        graph.add("abuffer", None, **given),
        graph.add("aresample", None, **options),
        graph.add("aformat", None, sample_fmts="flt", **wanted),
        graph.add("abuffersink"),
    ).configure()
    graph.push(frame)
    graph.push(None)
    frames = []
    with suppress(EOFError):
        while True:
            frames.append(cast(av.AudioFrame, graph.pull()))
    return raw_samples(frames)
