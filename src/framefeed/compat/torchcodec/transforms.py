"""TorchCodec's `transforms=`, folded into the one crop and resize of a read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from framefeed.errors import OptionError
from framefeed.pixels import PixelOptions


@dataclass
class Resize:
    """Resize to `size`, which is (height, width), with an antialiased bilinear filter."""

    size: Sequence[int]


@dataclass
class CenterCrop:
    """Keep the middle `size` pixels, as (height, width)."""

    size: Sequence[int]


@dataclass
class RandomCrop:
    """Keep `size` pixels, as (height, width), at one place that PyTorch's generator draws."""

    size: Sequence[int]


def fold(name: str, transforms: Sequence[Any], height: int, width: int) -> PixelOptions:
    """The pixel options that do to a picture of this size what `transforms` do in turn."""
    top = left = 0.0
    scale: tuple[float, float] | None = None  # source pixels for each resized one
    for transform in transforms:
        kind, (new_height, new_width) = _kind_and_size(name, transform)
        if kind == "Resize":
            if scale:
                raise OptionError(f"{name}: transforms may hold only one Resize. Keep the last.")
            scale = height / new_height, width / new_width
        else:
            spare = height - new_height, width - new_width
            if min(spare) < 0:
                raise OptionError(
                    f"{name}: {transform!r} is larger than the picture, which has height {height} "
                    f"and width {width}. Crop less, or put a Resize first."
                )
            down, across = (
                round(each / 2) if kind == "CenterCrop" else int(torch.randint(each + 1, ()))
                for each in spare
            )
            top, left = top + down * (scale or (1, 1))[0], left + across * (scale or (1, 1))[1]
        height, width = new_height, new_width
    if scale is None:
        return {"crop": (int(top), int(left), height, width)}
    return {"crop": (top, left, height * scale[0], width * scale[1]), "size": (height, width)}


def _kind_and_size(name: str, transform: Any) -> tuple[str, Sequence[int]]:
    """Classes are told by name, so that neither TorchCodec nor torchvision need be imported."""
    kind, options = type(transform).__name__, getattr(transform, "__dict__", {})
    size, interpolation = options.get("size") or (), options.get("interpolation", "bilinear")
    if not (
        type(transform).__module__.startswith((__name__, "torchcodec.", "torchvision."))
        and kind in ("Resize", "CenterCrop", "RandomCrop")
        and isinstance(size, Sequence)
        and len(size) == 2
        and min(size) > 0
        and getattr(interpolation, "value", interpolation) == "bilinear"
        and options.get("antialias", True)
        and not (options.get("padding") or options.get("pad_if_needed"))
    ):
        raise OptionError(
            f"{name}: {transform!r} cannot be done while decoding. Give Resize (bilinear and "
            "antialiased), CenterCrop or RandomCrop (without padding) with a (height, width), and "
            "apply any other transform to the result."
        )
    return kind, size
