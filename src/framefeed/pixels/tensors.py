"""The kernel's work as PyTorch operations, for planes that lie on an accelerator."""

from __future__ import annotations

import importlib
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.pixels import _kernel
from framefeed.pixels.colour import colour_rows
from framefeed.pixels.frame_writer import stored_axes
from framefeed.pixels.options import FLOAT_DTYPES, Geometry, Pixels
from framefeed.pixels.pixel_formats import PlanarFormat, Upsampling

_Filter = tuple[Any, Any]  # for each output, the samples that it reads and their weights
_Kind = tuple[PlanarFormat, int, int]  # and the height and width


class Planes(NamedTuple):
    """A picture as three tensors: uint8, or uint16 with the value in the high bits."""

    samples: tuple[Any, Any, Any]
    format: PlanarFormat
    matrix: int
    full_range: bool


class TensorWriter:
    """Fills the frames of `out`, a tensor shaped `pixels.shape(T)`, as `FrameWriter` would.

    It uses no matrix product or convolution, whose precision TF32 and autocast would lower.
    """

    def __init__(self, pixels: Pixels, geometry: Geometry, out: Any) -> None:
        self._torch = importlib.import_module("torch")
        self._pixels, self._geometry, self.device = pixels, geometry, out.device
        self._out = out.permute([pixels.layout.index(axis) for axis in "TCHW"])
        if pixels.dtype == "uint16":  # which few operations take
            self._out = self._out.view(self._torch.int16)
        self._filters: dict[_Kind, list[tuple[_Filter, _Filter]]] = {}

    def write(self, planes: Planes, position: int) -> None:
        """Convert a picture into frame number `position`."""
        torch, pixels, planar = self._torch, self._pixels, planes.format
        height, width = planes.samples[0].shape
        kind = planar, height, width
        if kind not in self._filters:
            self._filters[kind] = self._build_filters(*kind)
        luma, chroma = self._filters[kind]
        levels = [
            self._resample(samples, *filters)
            for samples, filters in zip(planes.samples, (luma, chroma, chroma), strict=True)
        ]
        rows = colour_rows(
            planar.model, planar.depth, planes.matrix, planes.full_range, pixels.color
        )
        for channel, (*weights, offset) in enumerate(rows):
            terms = [
                level * weight for level, weight in zip(levels, weights, strict=True) if weight
            ]
            value = torch.clamp(sum(terms, offset), 0, 1)
            if pixels.dtype in FLOAT_DTYPES:  # the copy below rounds to the narrower ones
                value = (value - pixels.mean[channel]) / pixels.std[channel]
            else:
                value = (value * np.iinfo(pixels.dtype).max + 0.5).to(torch.int32)
            self._out[position, channel].copy_(
                value.t() if self._geometry.rotation % 180 else value
            )

    def _resample(self, samples: Any, across: _Filter, down: _Filter) -> Any:
        """A plane at the size of the output, scaled to [-0.5, 0.5)."""
        torch = self._torch
        if samples.dtype == torch.uint8:
            plane, steps = samples.to(torch.float32), 1 << 8
        else:
            words = samples.view(torch.int16).to(torch.int32) & 0xFFFF
            plane, steps = words.to(torch.float32), 1 << 16
        plane = (plane[down[0]] * down[1][:, :, None]).sum(1)
        return (plane[:, across[0]] * across[1]).sum(2) / steps - 0.5

    def _build_filters(
        self, planar: PlanarFormat, height: int, width: int
    ) -> list[tuple[_Filter, _Filter]]:
        def on_device(axis: _kernel.Axis, chroma: bool) -> _Filter:
            samples, weights = _taps(axis, self._pixels.interpolation == "bicubic")
            if chroma:
                samples, weights = _through_upsampling(axis, samples, weights)
            to_tensor, device = self._torch.from_numpy, self.device
            return to_tensor(samples).to(device), to_tensor(weights.astype(np.float32)).to(device)

        x, y = stored_axes(width, height, planar, self._pixels, self._geometry)
        return [(on_device(x, chroma), on_device(y, chroma)) for chroma in (False, True)]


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
