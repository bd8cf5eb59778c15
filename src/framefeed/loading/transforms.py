"""Transforms with torchvision's meanings, which fold into one crop, resize and flip."""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.random import Generator
from numpy.typing import NDArray

from framefeed._support.arguments import one_of, positive, whole, whole_or_none
from framefeed.errors import OptionError, OptionTypeError
from framefeed.loading.torch_steps import TorchStep, chain_of, takes_tensor
from framefeed.pixels.options import INTERPOLATIONS, shorter_side_size
from framefeed.video import VideoMetadata
from framefeed.video.indexed_video import IndexedVideo

Size: TypeAlias = int | Sequence[int]
ClipFunction: TypeAlias = Callable[[NDArray[Any], Generator], Any]


class View(NamedTuple):
    """The folded geometry: `crop` of the upright picture, resized to `size`, then flipped."""

    upright: tuple[int, int]  # height, width
    crop: tuple[float, float, float, float]  # top, left, height, width
    size: tuple[int, int]
    flip: bool = False
    interpolation: str = "bilinear"

    def cropped(self, top: int, left: int, height: int, width: int) -> View:
        """The part of this view given in its output's pixels."""
        if self.flip:
            left = self.size[1] - left - width
        (y, x, tall, wide), (rows, columns) = self.crop, self.size
        y, x = y + top * tall / rows, x + left * wide / columns
        crop = y, x, height * tall / rows, width * wide / columns
        return View(self.upright, crop, (height, width), self.flip, self.interpolation)

    def resized(self, size: tuple[int, int], interpolation: str) -> View:
        return View(self.upright, self.crop, size, self.flip, interpolation)

    @classmethod
    def covering(cls, upright: tuple[int, int], size: tuple[int, int]) -> View:
        """The largest middle part of a picture that has the aspect of `size`, at that size."""
        (rows, columns), (height, width) = upright, size
        tall, wide = min(rows, columns * height / width), min(columns, rows * width / height)
        return cls(upright, ((rows - tall) / 2, (columns - wide) / 2, tall, wide), size)


class Transform(ABC):
    @abstractmethod
    def _apply(self, view: View, video: IndexedVideo, frames: int, rng: Generator) -> list[View]:
        """What becomes of one view of a clip of so many frames."""


@dataclass
class Resize(Transform):
    """Resize to (height, width), or so that the shorter side is `size`.

    Sizes are in pixels. `size` may also be a function of the video's metadata that returns either.

        Resize(256)  # 1280x720 becomes 455x256
    """

    size: Size | Callable[[VideoMetadata], Size]
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        self.interpolation = _interpolation(self.interpolation)
        if not callable(self.size):
            self.size = _size(self.size)

    def _apply(self, view: View, video: IndexedVideo, frames: int, rng: Generator) -> list[View]:
        size = _size(self.size(video.metadata)) if callable(self.size) else self.size
        height, width = shorter_side_size(*view.size, size) if isinstance(size, int) else size
        return [view.resized((height, width), self.interpolation)]


@dataclass
class PixelBudget(Transform):
    """Shrink a clip until its frames x height x width is at most `total` pixels.

    The picture keeps its proportions as nearly as whole multiples allow. One that fits already is
    only rounded, and a clip that cannot fit at the smallest size is an `OptionError`.

        PixelBudget(16 * 448 * 448, multiple_of=28)  # 16 frames of 1920x1080 become 588x336

    Args:
        multiple_of: Both sides are multiples of this, such as the side of a model's patches.
        per_frame: The most pixels that one frame may have.
    """

    total: int
    _: KW_ONLY
    multiple_of: int = 1
    per_frame: int | None = None
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        self.total = whole("total", self.total)
        self.multiple_of = whole("multiple_of", self.multiple_of)
        self.per_frame = whole_or_none("per_frame", self.per_frame)
        self.interpolation = _interpolation(self.interpolation)
        if min(self.total, self.per_frame or self.total) < self.multiple_of**2:
            raise OptionError(
                f"{self!r} has no room for one square of {self.multiple_of} pixels a side. Count "
                "the budget in pixels, not in tokens."
            )

    def _apply(self, view: View, video: IndexedVideo, frames: int, rng: Generator) -> list[View]:
        side = self.multiple_of
        squares = min(self.total // frames, self.per_frame or self.total) // side**2
        if not squares:
            raise OptionError(
                f"{video.name}: {frames} frames of {side}x{side} pixels are more than {self!r} "
                "allows. Raise the total, or have the sampler take fewer frames."
            )
        rows, columns = _grid(view.size[0] / side, view.size[1] / side, squares)
        return [view.resized((rows * side, columns * side), self.interpolation)]


def _grid(height: float, width: float, most: int) -> tuple[int, int]:
    """Whole rows and columns that are near (height, width), scaled down to `most` cells."""
    scale = min(math.sqrt(most / (height * width)), 1)

    def near(length: float) -> set[int]:
        roundings = math.floor(length * scale), math.ceil(length * scale)
        return {max(min(each, round(length), most), 1) for each in roundings}

    def misfit(grid: tuple[int, int]) -> tuple[float, int]:
        return round(abs(math.log(grid[0] * width / (grid[1] * height))), 9), -math.prod(grid)

    grids = [(rows, columns) for rows in near(height) for columns in near(width)]
    return min((grid for grid in grids if math.prod(grid) <= most), key=misfit)


@dataclass
class _Crop(Transform):
    size: Size

    def __post_init__(self) -> None:
        self._size = self.size = _pair(self.size)

    @abstractmethod
    def _corners(self, down: int, across: int, rng: Generator) -> list[tuple[int, int]]:
        """The (top, left) of each crop, given the pixels to spare in each direction."""

    def _apply(self, view: View, video: IndexedVideo, frames: int, rng: Generator) -> list[View]:
        down, across = view.size[0] - self._size[0], view.size[1] - self._size[1]
        if down < 0 or across < 0:
            raise OptionError(
                f"{video.name}: {self!r} is larger than the picture, which has height "
                f"{view.size[0]} and width {view.size[1]} at that point. Put a Resize before it."
            )
        return [view.cropped(*corner, *self._size) for corner in self._corners(down, across, rng)]


class CenterCrop(_Crop):
    """Keep the middle (height, width) pixels of the picture, or the middle square.

    A picture that is too small is an `OptionError`, and is never padded.

        transform = [Resize(256), CenterCrop(224)]
    """

    def _corners(self, down: int, across: int, rng: Generator) -> list[tuple[int, int]]:
        return [(round(down / 2), round(across / 2))]


class RandomCrop(_Crop):
    """Keep (height, width) pixels, or a square, at a uniformly random place.

    All frames of a clip are cut at the same place.

        transform = [Resize(256), RandomCrop(224)]
    """

    def _corners(self, down: int, across: int, rng: Generator) -> list[tuple[int, int]]:
        return [(_up_to(down, rng), _up_to(across, rng))]


class ThreeCrop(_Crop):
    """Make three views of each clip: the start, middle and end of the side with more to spare.

    The size is (height, width) in pixels, or the side of a square.

        transform = [Resize(224), ThreeCrop(224)]  # frames are (B, 3, T, 224, 224, 3)
    """

    def _corners(self, down: int, across: int, rng: Generator) -> list[tuple[int, int]]:
        top, left = round(down / 2), round(across / 2)
        if down > across:
            return [(0, left), (top, left), (down, left)]
        return [(top, 0), (top, left), (top, across)]


@dataclass
class RandomResizedCrop(Transform):
    """Resize a random part of the picture to (height, width) pixels, or to a square.

    All frames of a clip show the same part.

        RandomResizedCrop(224, scale=(0.5, 1.0))

    Args:
        scale: The bounds of its share of the picture's area.
        ratio: The bounds of its width over its height.
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        self._size = self.size = _pair(self.size)
        self.scale, self.ratio = (
            _bounds("scale", self.scale, from_zero=True),
            _bounds("ratio", self.ratio),
        )
        self.interpolation = _interpolation(self.interpolation)

    def _apply(self, view: View, video: IndexedVideo, frames: int, rng: Generator) -> list[View]:
        part = view.cropped(*self._box(*view.size, rng))
        return [part.resized(self._size, self.interpolation)]

    def _box(self, rows: int, columns: int, rng: Generator) -> tuple[int, int, int, int]:
        (least, most), (narrowest, widest) = self.scale, self.ratio
        # Always the same number of draws, so that cameras of any shape agree on later ones.
        *tries, (y, x) = rng.random((11, 2)).tolist()
        for share, shape in tries:
            area = rows * columns * (least + share * (most - least))
            ratio = narrowest * (widest / narrowest) ** shape
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= rows and 0 < width <= columns:
                return int(y * (rows - height + 1)), int(x * (columns - width + 1)), height, width
        height = max(min(rows, round(columns / narrowest)), 1)
        width = max(min(columns, round(rows * widest)), 1)
        return (rows - height) // 2, (columns - width) // 2, height, width


@dataclass
class RandomHorizontalFlip(Transform):
    """Mirror the whole clip left to right, with probability `p`. Annotations move with it.

    Example:
        transform = [RandomResizedCrop(224), RandomHorizontalFlip()]
    """

    p: float = 0.5

    def __post_init__(self) -> None:
        if not isinstance(self.p, numbers.Real) or not 0 <= float(self.p) <= 1:
            raise OptionError(f"{self!r}: p must be from 0 to 1.")

    def _apply(self, view: View, video: IndexedVideo, frames: int, rng: Generator) -> list[View]:
        return [view._replace(flip=not view.flip) if rng.random() < self.p else view]


@dataclass
class Normalize:
    """Scale to [0, 1], subtract each channel's `mean` and divide by its `std`.

    The result is float32, unless the loader's `dtype` is another type of float. After one of
    torchvision's transforms, values that are floats already are not scaled again.

        Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]


TransformLike: TypeAlias = Transform | Normalize | ClipFunction | Callable[[Any], Any]
Transforms: TypeAlias = TransformLike | Sequence[TransformLike] | None


class Pipeline(NamedTuple):
    """A list of transforms, sorted by the stage at which they take effect."""

    geometric: list[Transform]
    normalizations: list[Normalize]
    functions: list[ClipFunction | TorchStep | Normalize]
    """All that comes after decoding, in order."""

    @classmethod
    def of(cls, transform: Any) -> Pipeline:
        pipeline = cls([], [], [])
        late = pipeline.functions
        is_list = isinstance(transform, Iterable) and not takes_tensor(transform)
        for step in _unchained(transform if is_list else [] if transform is None else [transform]):
            if isinstance(step, Normalize) and late and isinstance(late[-1], TorchStep | Normalize):
                late.append(step)
            elif isinstance(step, Transform | Normalize) and late:
                raise OptionError(
                    f"{step!r} is applied while decoding, so it cannot follow {late[-1]!r}. Put "
                    "functions last, and torchvision's transforms after framefeed's crops and "
                    "resizes."
                )
            elif isinstance(step, Transform):
                pipeline.geometric.append(step)
            elif isinstance(step, Normalize):
                pipeline.normalizations.append(step)
            elif isinstance(step, TorchStep) and late and isinstance(late[-1], TorchStep):
                late[-1] = TorchStep(late[-1].functions + step.functions)
            elif isinstance(step, TorchStep) or (callable(step) and not isinstance(step, type)):
                late.append(step)
            else:
                raise OptionTypeError(
                    f"{step!r} must be a transform such as Resize(224), one of torchvision's, or a "
                    "function of (clip, rng)."
                )
        return pipeline

    def draw(
        self, video: IndexedVideo, frames: int, rng: Generator, cover: tuple[int, int] | None = None
    ) -> list[View]:
        """The views of one clip, which is first resized and cropped to any size to `cover`."""
        upright = video.geometry.height, video.geometry.width
        views = [
            View.covering(upright, cover) if cover else View(upright, (0, 0, *upright), upright)
        ]
        for step in self.geometric:
            views = [after for view in views for after in step._apply(view, video, frames, rng)]
        return views


def _unchained(steps: Iterable[Any], *, in_chain: bool = False) -> Iterator[Any]:
    """The steps, with those of each `Compose` in its place."""
    for step in steps:
        if (chain := chain_of(step)) is not None:
            yield from _unchained(chain, in_chain=True)
        elif takes_tensor(step, in_chain=in_chain):
            yield TorchStep((step,))
        else:
            yield step


def _up_to(last: int, rng: Generator) -> int:
    return int(rng.random() * (last + 1))


def _size(size: Any) -> int | tuple[int, int]:
    sides = [whole("size", side) for side in (size if isinstance(size, Iterable) else [size])]
    if len(sides) not in (1, 2):
        raise OptionError(f"size={size!r} must be one number, or (height, width).")
    return sides[0] if len(sides) == 1 else (sides[0], sides[1])


def _pair(size: Any) -> tuple[int, int]:
    checked = _size(size)
    return (checked, checked) if isinstance(checked, int) else checked


def _bounds(option: str, given: Any, *, from_zero: bool = False) -> tuple[float, float]:
    values = [
        0.0 if from_zero and at == 0 and value == 0 else positive(option, value)
        for at, value in enumerate(given if isinstance(given, Iterable) else [])
    ]
    if len(values) != 2 or values[0] > values[1]:
        raise OptionError(f"{option}={given!r} must be (least, most).")
    return values[0], values[1]


def _interpolation(given: Any) -> str:
    # torchvision's InterpolationMode has these names as its values.
    return str(one_of("interpolation", getattr(given, "value", given), INTERPOLATIONS))
