"""The `**pixels` options: checked once, and resolved against a picture's size."""

from __future__ import annotations

import math
import operator
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from framefeed._support.arguments import one_of
from framefeed.errors import OptionError, OptionTypeError
from framefeed.pixels.tone_mapping import HdrColours

LAYOUTS = ("THWC", "TCHW", "CTHW")
COLORS = ("rgb", "bgr", "gray", "rgba")
_CHANNELS = {"rgb": 3, "bgr": 3, "gray": 1, "rgba": 4}
FLOAT_DTYPES = ("float32", "float16", "bfloat16")
DTYPES = ("uint8", "uint16", *FLOAT_DTYPES)  # in the order of the kernel's OutType
INTERPOLATIONS = ("bilinear", "bicubic")
_CROP_SLACK = 1e-6  # crops folded from several transforms carry rounding error
_MAX_SIDE = 1 << 20  # the kernel's limit

# The literals are for editors to suggest. A caller's plain `str` still passes a type check.
Layout: TypeAlias = Literal["THWC", "TCHW", "CTHW"] | str
Color: TypeAlias = Literal["rgb", "bgr", "gray", "rgba"] | str
# Or NumPy's or PyTorch's type.
DType: TypeAlias = Literal["uint8", "uint16", "float32", "float16", "bfloat16"] | Any
_Box = tuple[float, float, float, float]  # top, left, height, width


class Geometry(NamedTuple):
    """The size of an upright picture, and how the stored one is made into it."""

    height: int
    width: int
    rotation: int = 0  # clockwise degrees
    mirrored: bool = False  # left to right, after turning
    margins: tuple[int, ...] = ()  # cut off first: top, bottom, left and right, if any
    hdr: HdrColours | None = None  # only if it is to be tone-mapped

    def uncropped(self) -> Geometry:
        """That of the whole stored picture, with its margins."""
        rows, columns = sum(self.margins[:2]), sum(self.margins[2:])
        if self.rotation % 180:
            rows, columns = columns, rows
        return self._replace(height=self.height + rows, width=self.width + columns, margins=())


class PixelOptions(TypedDict, total=False):
    """The options that `VideoDecoder.get_frames_at` takes to crop, resize and convert frames.

    They are applied in that order, and each may be left out. Crops and sizes are in pixels of the
    upright picture.

        options: PixelOptions = {"size": (224, 224), "layout": "TCHW"}
        frames = video.get_frames_at([0, 8], **options)
    """

    crop: ArrayLike | None
    """(top, left, height, width). Fractions need a `size`."""
    size: ArrayLike | None
    """(height, width), or the length of the shorter side."""
    interpolation: Literal["bilinear", "bicubic"] | str
    """How to resize. Both are antialiased, and "bilinear" is the default."""
    flip: bool
    """Whether to mirror left to right."""
    color: Color
    """The channels; "rgb" by default. "gray" has one, and "rgba" four."""
    dtype: DType
    """The default is "uint8", and floats are in [0, 1]. NumPy's and PyTorch's types work too."""
    mean: ArrayLike | None
    """One number, or one for each channel, to subtract. `dtype` then defaults to float32."""
    std: ArrayLike | None
    """One number, or one for each channel, to divide by. `dtype` then defaults to float32."""
    layout: Layout
    """The order of time, height, width and channels; "THWC" by default."""


class Pixels(NamedTuple):
    """A complete, valid set of pixel options."""

    crop: _Box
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
        return _CHANNELS[self.color]

    def shape(self, frames: int) -> tuple[int, ...]:
        """The shape of a result with this many frames."""
        if self.layout == "THWC":
            return (frames, *self.size, self.channels)
        if self.layout == "TCHW":
            return (frames, self.channels, *self.size)
        return (self.channels, frames, *self.size)


def resolve_pixels(name: str, geometry: Geometry, **given: Unpack[PixelOptions]) -> Pixels:
    """Check the options for the video called `name`, and fill in the defaults."""
    if unknown := given.keys() - Pixels._fields:
        raise OptionTypeError(
            f"{name}: there is no option {min(unknown)!r}. The pixel options are "
            f"{', '.join(Pixels._fields)}, out and device."
        )
    size, mean, std = given.get("size"), given.get("mean"), given.get("std")
    color = one_of("color", given.get("color", "rgb"), COLORS, name=name)
    channels = _CHANNELS[color]
    try:
        box = _crop_box(given.get("crop"), geometry, whole_pixels=size is None)
        output_size = _output_size(size, box)
        dtype = _dtype_name(given.get("dtype"), normalised=mean is not None or std is not None)
        means = _per_channel("mean", mean, 0.0, channels)
        deviations = _per_channel("std", std, 1.0, channels)
        if 0 in deviations:
            raise ValueError(f"std={std!r} would divide by zero")
    except ValueError as error:
        raise OptionError(f"{name}: {error}.") from None
    return Pixels(
        box,
        output_size,
        one_of("interpolation", given.get("interpolation", "bilinear"), INTERPOLATIONS, name=name),
        bool(given.get("flip")),
        color,
        one_of("dtype", dtype, DTYPES, name=name),
        means,
        deviations,
        one_of("layout", given.get("layout", "THWC"), LAYOUTS, name=name),
    )


def array_dtype(dtype: str) -> np.dtype[Any]:
    """The type of the array that holds a result. NumPy has no bfloat16, so uint16 has its bits."""
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


def shorter_side_size(height: float, width: float, side: int) -> tuple[int, int]:
    """The size whose shorter side is `side`; the longer is rounded down, as in torchvision."""
    if height <= width:
        return side, int(side * width / height)
    return int(side * height / width), side


def _crop_box(crop: Any, geometry: Geometry, *, whole_pixels: bool) -> _Box:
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


def _output_size(size: Any, box: _Box) -> tuple[int, int]:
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
    if normalised and name not in FLOAT_DTYPES:
        raise ValueError(
            f'mean and std need dtype="float32", "float16" or "bfloat16", not {name!r}'
        )
    return name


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
