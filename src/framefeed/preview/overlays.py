"""Draws annotations on a thumbnail. It loads Pillow, so import it lazily."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from framefeed.annotations import kinds
from framefeed.preview.sheets import font, legible

# Bright enough to carry black text.
_COLOURS = ("#ffe119", "#42d4f4", "#ff7ae6", "#7dff5c", "#ff9d3a", "#c9a8ff", "#aaffc3", "#ff8080")
_MASK_OPACITY = 120
_DOT, _TAG_HEIGHT = 2.5, 12
_CUBOID_PATHS = ((0, 1, 2, 3, 0), (4, 5, 6, 7, 4), (0, 4), (1, 5), (2, 6), (3, 7))
_FAR = 1e5  # Pillow takes very long over lines that reach far beyond the picture


def annotations_at(
    entry: Any, name: str | None, view: int | None, place: int
) -> list[kinds.Annotation]:
    """Those of one frame, from a sample's entry in `batch.annotations`. Foreign ones are left."""
    if isinstance(entry, Mapping):
        entry = entry.get(name)
    if view is not None and _is_nested(entry) and not isinstance(entry[0], kinds.FrameAnnotations):
        entry = entry[view]
    if _is_nested(entry) and isinstance(entry[0], kinds.FrameAnnotations):
        entry = entry[place]
    is_list = isinstance(entry, Sequence)
    return [each for each in entry if isinstance(each, kinds.Annotation)] if is_list else []


def _is_nested(entry: Any) -> bool:
    if not (isinstance(entry, list) and entry and isinstance(entry[0], list)):
        return False
    return all(isinstance(each, kinds.Annotation | kinds.FrameAnnotations) for each in entry[0])


def draw_annotations(
    picture: Image.Image,
    annotations: Sequence[kinds.Annotation],
    size: tuple[int, int],
    classes: Sequence[str],
) -> None:
    """Draw annotations that are in the coordinates of a picture of `size`, a (height, width)."""
    draw = ImageDraw.Draw(picture)
    scale = picture.width / size[1], picture.height / size[0]
    tags, free_line = [], 0
    shown = [each for each in annotations if not each.is_outside]
    for annotation in sorted(shown, key=lambda each: getattr(each, "z_order", 0)):
        colour = _COLOURS[(getattr(annotation, "label", None) or 0) % len(_COLOURS)]
        if isinstance(annotation, kinds.Mask):
            corner = _draw_mask(picture, annotation, colour)
        elif isinstance(annotation, kinds.Shape):
            corner = _draw_shape(draw, annotation, scale, colour)
        else:  # it has no place in the picture
            free_line += _TAG_HEIGHT
            corner = 0, free_line
        if corner and corner[0] < picture.width and corner[1] < picture.height:
            tags.append((corner, _tag(annotation, classes), colour))
    for (x, y), text, colour in tags:
        if text:
            width = font(10).getlength(text) + 2
            x, y = max(min(x, picture.width - width), 0), max(y - _TAG_HEIGHT, 0)
            draw.rectangle((x, y, x + width, y + _TAG_HEIGHT - 1), colour)
            draw.text((x + 1, y), text, "black", font(10))


def _tag(annotation: kinds.Annotation, classes: Sequence[str]) -> str:
    if isinstance(annotation, kinds.Caption):
        return legible(annotation.caption[:80])
    label = getattr(annotation, "label", None)
    words = [] if label is None else [classes[label] if 0 <= label < len(classes) else label]
    words += [] if annotation.track_id is None else [f"#{annotation.track_id}"]
    return legible(" ".join(map(str, words))[:80])


def _draw_mask(picture: Image.Image, mask: kinds.Mask, colour: str) -> tuple[float, float] | None:
    """Returns the top left corner of what shows, as `_draw_shape` does."""
    opacity = Image.fromarray(mask.image * np.uint8(_MASK_OPACITY))
    opacity = opacity.resize(picture.size, Image.Resampling.BOX)
    picture.paste(colour, mask=opacity)
    box = opacity.getbbox()
    return box[:2] if box else None


def _draw_shape(
    draw: ImageDraw.ImageDraw, shape: kinds.Shape, scale: tuple[float, float], colour: str
) -> tuple[float, float] | None:
    if isinstance(shape, kinds.RotatedBbox):
        shape = shape.as_bbox()
    if isinstance(shape, kinds.Bbox | kinds.Ellipse) and shape.angle % 180:
        shape = kinds.Polygon(shape.outline())
    places = np.nan_to_num(np.reshape(shape.points, (-1, 2)) * scale).clip(-_FAR, _FAR)
    if isinstance(shape, kinds.Points):
        seen = np.array(shape.visibility, int)
        places, seen = places[seen != kinds.ABSENT], seen[seen != kinds.ABSENT]
    if not len(places):
        return None
    (left, top), (right, bottom) = places.min(axis=0).tolist(), places.max(axis=0).tolist()
    path = [(x, y) for x, y in places.tolist()]
    if isinstance(shape, kinds.Points):
        for (x, y), visibility in zip(path, seen, strict=True):
            fill = colour if visibility == kinds.VISIBLE else None
            draw.ellipse((x - _DOT, y - _DOT, x + _DOT, y + _DOT), fill, colour)
        top -= _DOT
    elif isinstance(shape, kinds.Bbox | kinds.Ellipse):
        if left == right or top == bottom:  # all that a crop has left of it
            return None
        outline = draw.rectangle if isinstance(shape, kinds.Bbox) else draw.ellipse
        outline((left, top, max(right - 1, left), max(bottom - 1, top)), outline=colour, width=2)
    elif isinstance(shape, kinds.Cuboid2D):
        for corners in _CUBOID_PATHS:
            draw.line([path[corner] for corner in corners], colour)
    else:
        draw.line(path + path[:1] if isinstance(shape, kinds.Polygon) else path, colour, width=2)
    return (left, top) if right >= 0 and bottom >= 0 else None
