"""`Batch.targets`: a detection dict in the place of each list of annotations."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from framefeed._support.arguments import number
from framefeed.annotations import Annotation, FrameAnnotations
from framefeed.annotations.detection import detection_target
from framefeed.datasets.sample import for_video
from framefeed.errors import OptionError
from framefeed.pixels.options import LAYOUTS

_Make = Callable[[list[Any], tuple[int, int]], Any]


def batch_targets(batch: Any, layout: str, min_size: float, masks: bool) -> list[Any]:
    """The targets of each sample, as NumPy arrays."""
    make = partial(detection_target, min_size=number("min_size", min_size, 0), masks=masks)
    names = list(batch.frames) if isinstance(batch.frames, dict) else [None]

    def of_video(row: int, entry: Any, name: str | None) -> Any:
        frames, indices = (for_video(it, name)[row] for it in (batch.frames, batch.frame_indices))
        sample = batch.keys[row] or f"sample {int(batch.sample_indices[row])}"
        return _of_clip(sample, entry, frames, indices, layout, make)

    return [
        {name: of_video(row, each, name) for name, each in entry.items()}
        if isinstance(entry, Mapping) and entry.keys() <= set(names)
        else of_video(row, entry, names[0])  # the loader has checked that all are cut alike
        for row, entry in enumerate(batch.annotations)
    ]


def _of_clip(name: str, entry: Any, frames: Any, indices: Any, layout: str, make: _Make) -> Any:
    """The targets for one video of the sample `name`, nested by view and frame as `entry` is."""
    is_list = isinstance(entry, list | tuple)
    if not is_list or (entry and not any(isinstance(each, Annotation | list) for each in entry)):
        raise _foreign(name, entry)
    if indices.ndim == 2:
        if len(entry) != len(indices):
            raise _foreign(name, entry)
        views = zip(entry, frames, indices, strict=True)
        return [_of_clip(name, *view, layout, make) for view in views]
    size = _picture_size(name, tuple(frames.shape), len(indices), layout)
    if entry and isinstance(entry[0], FrameAnnotations):
        return [make(frame, size) for frame in entry]
    if entry and not any(isinstance(each, Annotation) for each in entry):
        raise _foreign(name, entry)
    return make(entry, size)


def _picture_size(name: str, shape: tuple[int, ...], length: int, layout: str) -> tuple[int, int]:
    """The loader's layout is tried first, but a transform function may have changed it."""
    for axes in (layout, *LAYOUTS) if len(shape) == 4 else ():
        sides = dict(zip(axes, shape, strict=True))
        if sides["T"] == length and sides["C"] in (1, 3, 4):
            return sides["H"], sides["W"]
    raise OptionError(
        f"{name}: frames shaped {shape} are not a clip of {length} pictures, so the size of its "
        "targets is unknown. Reshape the batch after loading, not in a transform."
    )


def _foreign(name: str, entry: Any) -> OptionError:
    return OptionError(
        f"{name}: targets cannot be made of {entry!r:.80}. Use annotations such as Bbox."
    )
