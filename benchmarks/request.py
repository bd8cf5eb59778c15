"""What every contender is asked for, and how a contender is called."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.inputs import Recipe


class Request(NamedTuple):
    """Some frames of a video, as uint8 RGB."""

    source: Path | bytes
    recipe: Recipe
    indices: list[int]
    crop: tuple[int, int, int, int] | None = None  # top, left, height, width
    size: tuple[int, int] | None = None


# Indices to frames: an array or a tensor shaped (T, H, W, 3), with whatever strides are cheapest.
Read = Callable[[list[int]], Any]
# Opens the request's source, ready to crop and resize as it says.
Opener = Callable[[Request], Read]


def serve(opener: Opener, request: Request) -> Any:
    """Open, read and close."""
    return opener(request)(request.indices)


def random_clip(video: Path, recipe: Recipe, rng: np.random.Generator) -> Request:
    """16 frames at stride 4 from a random start, randomly cropped and resized to 224x224."""
    start = int(rng.integers(recipe.frames - 60))
    indices = list(range(start, start + 64, 4))
    return Request(video, recipe, indices, random_crop(recipe, rng), (224, 224))


def random_crop(recipe: Recipe, rng: np.random.Generator) -> tuple[int, int, int, int]:
    """A box of 60-100% of the height, in even numbers so that rivals can crop before converting."""
    height = recipe.height * rng.uniform(0.6, 1)
    width = min(height * rng.uniform(3 / 4, 4 / 3), recipe.width)
    top, left = rng.uniform(0, (recipe.height - height, recipe.width - width))
    return tuple(int(value) // 2 * 2 for value in (top, left, height, width))


def scaled_for_crop(request: Request) -> tuple[list[int], tuple[slice, ...]]:
    """For a scaler that cannot crop: the size to give the whole picture, and the part to keep."""
    whole = request.recipe.height, request.recipe.width
    crop = request.crop or (0, 0, *whole)
    sides, window = [], []
    for side, start, length, wanted in zip(whole, crop[:2], crop[2:], request.size, strict=True):
        sides.append(round(side * wanted / length))
        first = min(round(start * wanted / length), sides[-1] - wanted)
        window.append(slice(first, first + wanted))
    return sides, tuple(window)
