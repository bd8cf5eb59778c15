"""The annotations of one picture as the dict that torchvision's detection models train on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.annotations.kinds import Bbox, Ellipse, Mask, Polygon, RotatedBbox
from framefeed.annotations.placement import Placement
from framefeed.annotations.regions import fill, visible_box

Region = Bbox | RotatedBbox | Ellipse | Polygon | Mask
MISSING = -1


class _Shown(NamedTuple):
    """A shape of which something is in the picture."""

    shape: Region
    box: list[float]


def detection_target(
    annotations: Iterable[Any], size: tuple[int, int], min_size: float, masks: bool
) -> dict[str, NDArray[Any]]:
    """A row for each object whose box has `min_size` pixels each way in a picture of `size`."""
    shapes = [each for each in annotations if isinstance(each, Region) and not each.is_outside]
    found = [_visible(each, size) for each in _objects(shapes)]
    objects = [parts for parts in found if parts]
    boxes = np.array([_box_of(parts) for parts in objects], np.float32).reshape(-1, 4)
    # The slack is for rounding to 32 bits, which must not cost a box of just that size its row.
    sides = (boxes[:, 2:] - boxes[:, :2]).min(axis=1)
    is_kept = (sides > 0) & (sides >= min_size - 1e-3)
    objects = [parts for parts, kept in zip(objects, is_kept, strict=True) if kept]
    labels = [MISSING if (label := parts[0].shape.label) is None else label for parts in objects]
    tracks = [max(_track_number(part.shape) for part in parts) for parts in objects]
    target: dict[str, NDArray[Any]] = {
        "boxes": boxes[is_kept],
        "labels": np.array(labels, np.int64),
        "track_ids": np.array(tracks, np.int64),
    }
    if masks:
        target["masks"] = np.zeros((len(objects), *size), np.uint8)
        for pixels, parts in zip(target["masks"], objects, strict=True):
            _paint(pixels, [part.shape for part in parts])
    return target


def _objects(shapes: list[Region]) -> list[list[Region]]:
    """The shapes of each object. COCO's box and polygons of one object share a group and label."""
    groups = defaultdict(list)
    for number, shape in enumerate(shapes):
        groups[(shape.group, shape.label) if shape.group else number].append(shape)
    objects = []
    for group in groups.values():
        tracks = set(map(_track_number, group)) - {MISSING}
        is_one = sum(map(_is_box, group)) <= 1 and len(tracks) <= 1
        objects += [group] if is_one else [[shape] for shape in group]
    return objects


def _is_box(shape: Region) -> bool:
    return isinstance(shape, Bbox | RotatedBbox) or (isinstance(shape, Polygon) and shape.was_box)


def _visible(shapes: list[Region], size: tuple[int, int]) -> list[_Shown]:
    """An object is gone once its polygons and masks are, even if a corner of its box is left."""
    parts = []
    for shape in shapes:
        if isinstance(shape, Mask):
            if shape.size != size:
                shape = shape.transformed(Placement.of(size, size))
            box = _box_around(shape.image)
        else:
            box = visible_box(shape.outline(), size)
        if box is not None:
            parts.append(_Shown(shape, box))
    is_only_box = len(shapes) > 1 and all(_is_box(part.shape) for part in parts)
    return [] if is_only_box else parts


def _box_around(pixels: NDArray[np.bool_]) -> list[float] | None:
    xs, ys = np.flatnonzero(pixels.any(axis=0)), np.flatnonzero(pixels.any(axis=1))
    return [xs[0], ys[0], xs[-1] + 1, ys[-1] + 1] if len(xs) else None


def _box_of(parts: list[_Shown]) -> list[float]:
    boxes = [part.box for part in parts if _is_box(part.shape)] or [part.box for part in parts]
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return [min(lefts), min(tops), max(rights), max(bottoms)]


def _paint(pixels: NDArray[np.uint8], shapes: list[Region]) -> None:
    for shape in [each for each in shapes if not _is_box(each)] or shapes:
        if isinstance(shape, Mask):
            pixels |= shape.image
        else:
            fill(pixels, shape.outline())


def _track_number(shape: Region) -> int:
    try:
        return int(shape.track_id)
    except (TypeError, ValueError):
        return MISSING
