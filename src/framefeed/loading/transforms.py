"""Transforms with torchvision's meanings, which fold into one crop, resize and flip."""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.random import Generator
from numpy.typing import NDArray

from framefeed._support.arguments import one_of, positive, whole
from framefeed.errors import OptionError, OptionTypeError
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


class Transform(ABC):
    @abstractmethod
    def _apply(self, view: View, video: IndexedVideo, rng: Generator) -> list[View]:
        """What becomes of one view."""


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

    def _apply(self, view: View, video: IndexedVideo, rng: Generator) -> list[View]:
        size = _size(self.size(video.metadata)) if callable(self.size) else self.size
        height, width = shorter_side_size(*view.size, size) if isinstance(size, int) else size
        return [view.resized((height, width), self.interpolation)]


@dataclass
class _Crop(Transform):
    size: Size

    def __post_init__(self) -> None:
        self._size = self.size = _pair(self.size)

    @abstractmethod
    def _corners(self, down: int, across: int, rng: Generator) -> list[tuple[int, int]]:
        """The (top, left) of each crop, given the pixels to spare in each direction."""

    def _apply(self, view: View, video: IndexedVideo, rng: Generator) -> list[View]:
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

    def _apply(self, view: View, video: IndexedVideo, rng: Generator) -> list[View]:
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

    def _apply(self, view: View, video: IndexedVideo, rng: Generator) -> list[View]:
        return [view._replace(flip=not view.flip) if rng.random() < self.p else view]


@dataclass
class Normalize:
    """Scale to float32 in [0, 1], subtract each channel's `mean` and divide by its `std`.

    Example:
        Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]


TransformLike: TypeAlias = Transform | Normalize | ClipFunction


class Pipeline(NamedTuple):
    """A list of transforms, sorted by the stage at which they take effect."""

    geometric: list[Transform]
    normalizations: list[Normalize]
    functions: list[ClipFunction]

    @classmethod
    def of(cls, transform: Any) -> Pipeline:
        if transform is None:
            transform = ()
        pipeline = cls([], [], [])
        for step in transform if isinstance(transform, Iterable) else [transform]:
            if isinstance(step, Transform | Normalize) and pipeline.functions:
                raise OptionError(
                    f"{step!r} is applied while decoding, so it cannot follow "
                    f"{pipeline.functions[-1]!r}. Put functions last."
                )
            if isinstance(step, Transform):
                pipeline.geometric.append(step)
            elif isinstance(step, Normalize):
                pipeline.normalizations.append(step)
            elif callable(step) and not isinstance(step, type):
                pipeline.functions.append(step)
            else:
                raise OptionTypeError(
                    f"{step!r} must be a transform such as Resize(224), or a function of "
                    "(clip, rng)."
                )
        return pipeline

    def draw(self, video: IndexedVideo, rng: Generator) -> list[View]:
        """The views of one clip."""
        upright = video.geometry.height, video.geometry.width
        views = [View(upright, (0, 0, *upright), upright)]
        for step in self.geometric:
            views = [after for view in views for after in step._apply(view, video, rng)]
        return views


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
