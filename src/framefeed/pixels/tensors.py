"""The kernel's work as PyTorch operations, for planes that lie on an accelerator."""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.pixels import _kernel
from framefeed.pixels.colour import colour_rows
from framefeed.pixels.frame_writer import stored_axes
from framefeed.pixels.options import FLOAT_DTYPES, Geometry, Pixels
from framefeed.pixels.pixel_formats import PlanarFormat, Upsampling

GROUP_PIXELS = 16 * 1920 * 1088
"""How much is converted at once, which bounds the device memory that a long read takes."""
_GROUP_FRAMES = 64


class Planes(NamedTuple):
    """A picture on a device: uint8, or uint16 with the value in the high bits."""

    samples: tuple[Any, ...]
    """A tensor (H, W) for each component, or one for luma and one (H, W, 2) for chroma."""
    format: PlanarFormat
    matrix: int
    full_range: bool
    stream: Any = None
    """The CUDA stream on which a decoder fills the tensors, and uses them again once they are
    dropped. None if they may be read on the current stream."""


class _Filter(NamedTuple):
    """How one axis is resized: output `n` sums the weighted samples from `offsets[n]` on."""

    span: slice  # the part of the plane that is read, within which `samples` count
    samples: Any
    offsets: Any
    weights: Any


class _Conversion(NamedTuple):
    """The constants for one kind of picture, on the device."""

    filters: list[_Filter]  # across and down, for luma and then for chroma
    gains: list[Any]  # of each component that matters, for every channel
    offset: Any
    lowest: Any
    highest: Any


class TensorWriter:
    """Fills the frames of `out`, a tensor shaped `pixels.shape(T)`, as `FrameWriter` would.

    Pictures are converted in groups, with a number of operations that does not depend on how many
    there are, and the host never waits for the device. No matrix product or convolution is used,
    since TF32 and autocast would lower their precision.
    """

    def __init__(self, pixels: Pixels, geometry: Geometry, out: Any) -> None:
        self._torch = importlib.import_module("torch")
        self._pixels, self._geometry, self.device = pixels, geometry, out.device
        axes = "WHTC" if geometry.rotation % 180 else "HWTC"
        self._out = out.permute([pixels.layout.index(axis) for axis in axes])
        if pixels.dtype == "uint16":  # which few operations take
            self._out = self._out.view(self._torch.int16)
        self._conversions: dict[tuple[Any, ...], _Conversion] = {}
        self._queued: dict[int, Planes] = {}  # by position
        self._kind: tuple[Any, ...] = ()  # of the queued pictures

    def add(self, planes: Planes, position: int) -> None:
        """Queue a picture for frame number `position`, which `flush` writes at the latest."""
        shape = planes.samples[0].shape
        if (kind := (shape, len(planes.samples), *planes[1:])) != self._kind:
            self.flush()
            self._kind = kind
        self._queued[position] = planes
        area = max(math.prod(shape), math.prod(self._pixels.size))
        if len(self._queued) >= min(GROUP_PIXELS // area, _GROUP_FRAMES, self._out.shape[2]):
            self.flush()

    def write(self, planes: Planes, position: int) -> None:
        """Convert a picture into frame number `position` now."""
        self.add(planes, position)
        self.flush()

    def discard(self, position: int) -> None:
        """Drop what is queued for a frame that is written in another way."""
        self._queued.pop(position, None)

    def flush(self) -> None:
        """Convert the queued pictures. Later work on the current stream sees the result."""
        queued, self._queued = self._queued, {}
        if not queued:
            return
        positions = sorted(queued)
        values = self._converted_on_their_stream([queued[position] for position in positions])
        for shift, run in groupby(range(len(positions)), lambda row: positions[row] - row):
            first, *others = run
            count = 1 + len(others)
            self._out.narrow(2, first + shift, count).copy_(values.narrow(2, first, count))

    def _converted_on_their_stream(self, pictures: Sequence[Planes]) -> Any:
        """The decoder's stream writes only memory of its own, so it need not wait for ours."""
        cuda, theirs = self._torch.cuda, pictures[0].stream
        if theirs is None or (ours := cuda.current_stream(self.device)) == theirs:
            return self._converted(pictures)
        with cuda.stream(theirs):
            values = self._converted(pictures)
        ours.wait_stream(theirs)
        values.record_stream(ours)
        return values

    def _converted(self, pictures: Sequence[Planes]) -> Any:
        """The values of the result, as (H, W, T, C) of the stored picture."""
        if self._kind not in self._conversions:
            self._conversions[self._kind] = self._conversion(pictures[0])
        filters, gains, offset, lowest, highest = self._conversions[self._kind]
        levels: list[Any] = []
        for plane in zip(*(picture.samples for picture in pictures), strict=True):
            if len(levels) < len(gains):
                resized = self._resized(plane, *(filters[2:] if levels else filters[:2]))
                levels += resized.split(1, dim=3)
        values = self._torch.addcmul(offset, levels[0], gains[0])
        for level, gain in zip(levels[1:], gains[1:], strict=True):
            values.addcmul_(level, gain)
        values.clamp_(lowest, highest)
        return values.to(self._torch.int32) if self._pixels.dtype == "uint16" else values

    def _resized(self, plane: Sequence[Any], across: _Filter, down: _Filter) -> Any:
        """One plane of every picture at the size of the result, as (H, W, T, components)."""
        torch = self._torch
        stacked = torch.stack(plane).view(len(plane), *plane[0].shape[:2], -1)
        columns = stacked[:, down.span, across.span].permute(2, 1, 0, 3)
        columns = columns.to(torch.float32, memory_format=torch.contiguous_format)
        rows = self._filtered(columns, across).transpose(0, 1).contiguous()
        return self._filtered(rows, down)

    def _filtered(self, lines: Any, along: _Filter) -> Any:
        """Resize the first axis. An embedding bag is a weighted sum of rows in one operation."""
        sums = self._torch.nn.functional.embedding_bag(
            along.samples,
            lines.flatten(1),
            along.offsets,
            mode="sum",
            per_sample_weights=along.weights,
        )
        return sums.view(-1, *lines.shape[1:])

    def _conversion(self, planes: Planes) -> _Conversion:
        height, width = planes.samples[0].shape
        axes = stored_axes(width, height, planes.format, self._pixels, self._geometry)
        bicubic = self._pixels.interpolation == "bicubic"
        luma = [_taps(axis, bicubic) for axis in axes]
        chroma = [_through_upsampling(axis, *taps) for axis, taps in zip(axes, luma, strict=True)]
        spans, integers, floats = [], [], []
        for samples, weights in luma + chroma:
            spans.append(slice(int(samples.min()), int(samples.max()) + 1))
            integers += [samples - samples.min(), np.arange(0, samples.size, samples.shape[1])]
            floats.append(weights)
        integers = self._uploaded(integers, np.int64)
        floats = self._uploaded([*floats, *_colour_terms(planes, self._pixels)], np.float32)
        *gains, offset, lowest, highest = floats[len(spans) :]
        filters = list(map(_Filter, spans, integers[::2], integers[1::2], floats))
        return _Conversion(filters, gains, offset, lowest, highest)

    def _uploaded(self, arrays: list[NDArray[Any]], dtype: type[np.generic]) -> list[Any]:
        """The arrays, flattened, by way of one copy. A blocking one would wait for the stream."""
        joined = self._torch.from_numpy(np.concatenate(arrays, axis=None).astype(dtype))
        sizes = [each.size for each in arrays]
        return list(joined.to(self.device, non_blocking=True).split(sizes))


def _colour_terms(planes: Planes, pixels: Pixels) -> list[NDArray[np.float64]]:
    """By channel: the gain of each component's samples, an offset, and the two bounds."""
    model, depth = planes.format[:2]
    rows = np.array(colour_rows(model, depth, planes.matrix, planes.full_range, pixels.color))
    gains = rows[:, :3].T / (1 << 8 if depth == 8 else 1 << 16)
    offset = rows[:, 3] - rows[:, :3].sum(axis=1) / 2
    if pixels.dtype in FLOAT_DTYPES:  # the copy into the result rounds to the narrower ones
        scale, shift = 1 / np.array(pixels.std), -np.divide(pixels.mean, pixels.std)
    else:  # and cuts fractions off
        scale, shift = np.full(len(rows), np.iinfo(pixels.dtype).max), np.full(len(rows), 0.5)
    gains = gains if gains[1:].any() else gains[:1]
    return [*gains * scale, offset * scale + shift, *np.sort([shift, shift + scale], axis=0)]


def _taps(axis: _kernel.Axis, bicubic: bool) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Antialiased weights, (outputs, taps), which read nothing outside the crop."""
    size, start, length, outputs, backwards = axis[:5]
    step = length / outputs
    scale = max(step, 1)
    support = (2 if bicubic else 1) * scale
    low = min(int(start), size - 1)
    high = min(max(math.ceil(start + length), low + 1), size)
    centres = start + (np.arange(outputs)[:: -1 if backwards else 1, None] + 0.5) * step
    if step == 1 and start == low:
        return np.minimum(centres.astype(np.int64), size - 1), np.ones((outputs, 1))
    begin = np.clip(centres - support + 0.5, low, high - 1).astype(np.int64)
    end = np.clip(centres + support + 0.5, begin + 1, high).astype(np.int64)
    samples = begin + np.arange((end - begin).max())
    x = np.abs(samples + 0.5 - centres) / scale
    if bicubic:
        near, far = (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2
        weights = np.where(x < 1, near, np.where(x < 2, far, 0))
    else:
        weights = np.maximum(1 - x, 0)
    weights = np.where(samples < end, weights, 0)
    return np.minimum(samples, end - 1), weights / weights.sum(axis=1, keepdims=True)


def _through_upsampling(
    axis: _kernel.Axis, samples: NDArray[np.int64], weights: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The taps of a subsampled plane, as if it had first been brought to full size."""
    size, shift, upsampling = axis[0], axis[5], axis[6]
    if not shift or upsampling == Upsampling.REPEATED:
        return samples >> shift, weights
    last = (size - 1) >> shift
    if upsampling == Upsampling.RECENTRED:
        positions = (samples >> shift) + 0.25
    else:
        positions = (samples + 0.5) * (last + 1) / size - 0.5
    positions = np.clip(positions, 0, last)
    first = positions.astype(np.int64)
    share = positions - first
    return (
        np.hstack([first, np.minimum(first + 1, last)]),
        np.hstack([weights * (1 - share), weights * share]),
    )
