"""The steps that work on a decoded clip: functions, torchvision's transforms, a late Normalize."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from framefeed._support.warning import warn
from framefeed.annotations import Mask
from framefeed.annotations.kinds import Shape
from framefeed.datasets import Sample
from framefeed.errors import OptionError
from framefeed.loading.order.randomness import hash_numbers
from framefeed.loading.reading.result import BFLOAT16
from framefeed.loading.torch_steps import TorchStep, noticing_idle_transforms
from framefeed.loading.transforms import Normalize, Pipeline
from framefeed.pixels import Geometry, Pixels, resolve_pixels

_WATCHED_CLIPS = 16  # enough to catch a transform that is applied only now and then
_HALVES = ("float16", "bfloat16")


class AfterDecoding:
    """A pipeline's late steps, and the pixel options that they lead to.

    `options` are the loader's `layout`, `color` and `dtype`, which are checked here. `tensors`
    says that the clips will become tensors, and so may be bfloat16.
    """

    def __init__(self, pipeline: Pipeline, *, tensors: bool, **options: Any) -> None:
        self._tensors = tensors
        self._steps = pipeline.functions
        self._torch_steps = [step for step in self._steps if isinstance(step, TorchStep)]
        late = [step for step in self._steps if isinstance(step, Normalize)]
        early = _normalized(pipeline.normalizations, options)
        self.result = early
        """The options that describe the finished clips, as far as they can be known."""
        if late:  # checked for all colours, since a step may have changed the number of channels
            color = (
                "rgba"
                if any(
                    np.size(it.mean) == 4 or np.size(it.std) == 4
                    for it in late + pipeline.normalizations
                )
                else "rgb"
            )
            both = _normalized(pipeline.normalizations + late, {**options, "color": color})
            count = 1 if len(set(zip(both.mean, both.std, strict=True))) == 1 else both.channels
            self.result = both._replace(
                color=early.color, mean=both.mean[:count], std=both.std[:count]
            )
        self.decoded = early
        """The options that all clips are decoded with."""
        dtype = self.result.dtype
        # Half precision is rounded to once, at the end, unless plain functions can work in it.
        rounds = dtype in _HALVES and (self._torch_steps or (self._steps and dtype == "bfloat16"))
        self._rounded_to = dtype if rounds else None
        if late and not pipeline.normalizations:
            self.decoded = early._replace(dtype="uint8")
        elif rounds:
            self.decoded = early._replace(dtype="float32")
        self._clips = 0

    def check_annotations(self, sample: Sample, annotations: Any) -> None:
        """Refuse to move the pixels from under a sample's shapes, which would stay behind."""
        if not self._torch_steps or not _has_shapes(annotations):
            return
        for step in self._torch_steps:
            if (part := step.moving_part()) is not None:
                raise OptionError(
                    f"{sample!r} has shapes or masks, which torchvision's {type(part).__name__} "
                    "would leave in the wrong place. Crop, resize and flip with framefeed's own "
                    "transforms, which move them along, or use samples without annotations."
                )
            if (part := step.custom_function()) is not None:
                warn(
                    f"If {type(part).__name__} moves or resizes pixels, the samples' "
                    "shapes and masks will not follow. They follow only framefeed's own transforms."
                )

    def apply(self, name: str, clip: NDArray[Any], rng: Generator, *seeds: int) -> NDArray[Any]:
        """One view of the video called `name`. torchvision's draws depend on `seeds` alone."""
        frames: Any = clip
        was_bfloat16 = False
        for number, step in enumerate(self._steps):
            was_bfloat16 = False
            if isinstance(step, TorchStep):
                seed = hash_numbers(*seeds, number)
                frames, was_bfloat16 = step.apply(np.asarray(frames), self.decoded, seed)
            elif isinstance(step, Normalize):
                frames = _normalize(frames, step, self.decoded.layout)
            else:
                if number and isinstance(self._steps[number - 1], TorchStep | Normalize):
                    frames = np.ascontiguousarray(frames)
                if self._clips < _WATCHED_CLIPS:
                    with noticing_idle_transforms():
                        frames = step(frames, rng)
                else:
                    frames = step(frames, rng)
        self._clips += 1
        array = np.asarray(frames)
        if array.dtype.kind not in "biufc":
            raise TypeError(
                f"{name}: the transform returned {frames!r:.200}. It must return an array of "
                "numbers."
            )
        rounded_to = self._rounded_to or ("bfloat16" if was_bfloat16 and self._tensors else None)
        if rounded_to is None or array.dtype.kind != "f":
            return array
        return array.astype(np.float16) if rounded_to == "float16" else _bfloat16(array)


def _normalized(steps: list[Normalize], options: Mapping[str, Any]) -> Pixels:
    """The options with all of `steps` folded into one mean and deviation."""
    geometry = Geometry(1, 1)
    pixels = resolve_pixels("Loader", geometry, **options)
    for step in steps:
        own = resolve_pixels(repr(step), geometry, mean=step.mean, std=step.std, **options)
        mean = np.add(pixels.mean, np.multiply(own.mean, pixels.std))
        std = np.multiply(pixels.std, own.std)
        pixels = own._replace(mean=tuple(mean.tolist()), std=tuple(std.tolist()))
    return pixels


def _normalize(clip: NDArray[Any], step: Normalize, layout: str) -> NDArray[np.float32]:
    shape = [-1 if axis == "C" else 1 for axis in layout]
    mean, std = (np.asarray(each, np.float32).reshape(shape) for each in (step.mean, step.std))
    if clip.ndim != 4 or {mean.size, std.size} - {1, clip.shape[layout.index("C")]}:
        raise TypeError(
            f"{step!r} does not fit the {layout} clip of shape {clip.shape} that it is given. "
            "Give one number, or one for each channel."
        )
    values = clip.astype(np.float32)
    if clip.dtype.kind in "iu":
        values /= np.iinfo(clip.dtype).max
    values -= mean
    values /= std
    return values


def _bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    import torch

    rounded = torch.from_numpy(np.array(array, np.float32)).bfloat16()
    return rounded.view(torch.int16).numpy().view(BFLOAT16)


def _has_shapes(annotations: Any) -> bool:
    if isinstance(annotations, Mapping):
        return any(map(_has_shapes, annotations.values()))
    if isinstance(annotations, list | tuple):
        return any(map(_has_shapes, annotations))
    return isinstance(annotations, Shape | Mask)
