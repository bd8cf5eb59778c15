"""The `**pixels` options: checked once, and resolved against a picture's size."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from framefeed.errors import OptionError, OptionTypeError

LAYOUTS = ("THWC", "TCHW", "CTHW")
COLORS = ("rgb", "bgr", "gray")
DTYPES = ("uint8", "uint16", "float32")
INTERPOLATIONS = ("bilinear", "bicubic")
_CROP_SLACK = 1e-6  # crops folded from several transforms carry rounding error
_MAX_SIDE = 1 << 20  # the kernel's limit


class Geometry(NamedTuple):
    """The size of an upright picture, and how the stored one is turned to make it."""

    height: int
    width: int
    rotation: int = 0  # clockwise degrees
    mirrored: bool = False  # left to right, after turning


class Pixels(NamedTuple):
    """A complete, valid set of pixel options."""

    crop: tuple[float, float, float, float]
    size: tuple[int, int]
    interpolation: str
    flip: bool
    color: str
    dtype: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    layout: str

    @property
    def channels(self) -> int:
        return 1 if self.color == "gray" else 3

    def shape(self, frames: int) -> tuple[int, ...]:
        """The shape of a result with this many frames."""
        if self.layout == "THWC":
            return (frames, *self.size, self.channels)
        if self.layout == "TCHW":
            return (frames, self.channels, *self.size)
        return (self.channels, frames, *self.size)


def resolve_pixels(
    name: str,
    geometry: Geometry,
    *,
    crop: Sequence[float] | None = None,
    size: int | Sequence[int] | None = None,
    interpolation: str = "bilinear",
    flip: bool = False,
    color: str = "rgb",
    dtype: DTypeLike | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    layout: str = "THWC",
    **unknown: object,
) -> Pixels:
    """Check the options for the video called `name`, and fill in the defaults."""
    if unknown:
        raise OptionTypeError(
            f"{name}: there is no option {next(iter(unknown))!r}. The pixel options are "
            f"{', '.join(Pixels._fields)}, out and device."
        )
    try:
        box = _crop_box(crop, geometry, whole_pixels=size is None)
        color = _choice("color", color, COLORS)
        normalised = mean is not None or std is not None
        channels = 1 if color == "gray" else 3
        deviations = _per_channel("std", std, 1.0, channels)
        if 0 in deviations:
            raise ValueError(f"std={std!r} would divide by zero")
        return Pixels(
            box,
            _output_size(size, box),
            _choice("interpolation", interpolation, INTERPOLATIONS),
            bool(flip),
            color,
            _dtype_name(dtype, normalised),
            _per_channel("mean", mean, 0.0, channels),
            deviations,
            _choice("layout", layout, LAYOUTS),
        )
    except ValueError as error:
        raise OptionError(f"{name}: {error}.") from None


def shorter_side_size(height: float, width: float, side: int) -> tuple[int, int]:
    """The size whose shorter side is `side`; the longer is rounded down, as in torchvision."""
    if height <= width:
        return side, int(side * width / height)
    return int(side * height / width), side


def _choice(option: str, value: str, allowed: tuple[str, ...]) -> str:
    if value not in allowed:
        raise ValueError(f"{option}={value!r} is not one of {', '.join(map(repr, allowed))}")
    return value


def _crop_box(
    crop: Sequence[float] | None, geometry: Geometry, *, whole_pixels: bool
) -> tuple[float, float, float, float]:
    if crop is None:
        return 0, 0, geometry.height, geometry.width
    try:
        top, left, height, width = map(float, crop)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"crop={crop!r} must be (top, left, height, width)") from None
    for start, length, limit in ((top, height, geometry.height), (left, width, geometry.width)):
        if not (start >= -_CROP_SLACK and 2 * _CROP_SLACK < length <= limit - start + _CROP_SLACK):
            raise ValueError(
                f"crop={crop!r} is empty or reaches outside the picture, which has height "
                f"{geometry.height} and width {geometry.width}. Give (top, left, height, width) "
                "in the upright picture"
            )
    if whole_pixels and not all(value.is_integer() for value in (top, left, height, width)):
        raise ValueError(f"crop={crop!r} has fractions; round them, or give a size as well")
    top, left = max(top, 0), max(left, 0)
    return top, left, min(height, geometry.height - top), min(width, geometry.width - left)


def _output_size(size: Any, box: tuple[float, float, float, float]) -> tuple[int, int]:
    if size is None:
        return int(box[2]), int(box[3])
    try:
        if isinstance(size, int | np.integer):
            height, width = shorter_side_size(box[2], box[3], int(size))
        else:
            height, width = map(operator.index, size)
    except (TypeError, ValueError, OverflowError):
        height = width = 0
    if not (0 < height <= _MAX_SIDE and 0 < width <= _MAX_SIDE):
        raise ValueError(
            f"size={size!r} must be (height, width) or the shorter side, in whole numbers "
            f"from 1 to {_MAX_SIDE}"
        )
    return height, width


def _dtype_name(dtype: DTypeLike | None, normalised: bool) -> str:
    if dtype is None:
        return "float32" if normalised else "uint8"
    try:
        name = dtype if isinstance(dtype, str) and dtype in DTYPES else np.dtype(dtype).name
    except TypeError:
        name = str(dtype).removeprefix("torch.")
    if normalised and name != "float32":
        raise ValueError(f'mean and std need dtype="float32", not {name!r}')
    return _choice("dtype", name, DTYPES)


def _per_channel(option: str, given: Any, default: float, channels: int) -> tuple[float, ...]:
    if given is None:
        return (default,) * channels
    try:
        values = tuple(np.asarray(given, dtype=float).ravel().tolist())
    except (TypeError, ValueError):
        values = ()
    if len(values) not in (1, channels) or not all(map(math.isfinite, values)):
        raise ValueError(f"{option}={given!r} must be one number, or one for each of the channels")
    return values * (channels // len(values))
