"""Whether a sample's shapes belong on the picture that its file shows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from framefeed.annotations.kinds import Mask, has_shapes
from framefeed.errors import DatasetError
from framefeed.pixels import Geometry


def describes_anchor(sample: Any) -> bool:
    """Whether its annotations are those of the frame `anchor`: shapes, or a list that is empty."""
    if sample.anchor is None or sample.row is not None:
        return False
    own = sample.annotations
    lists = own.values() if isinstance(own, Mapping) else [own]
    return any(has_shapes(each) or (isinstance(each, list) and not each) for each in lists)


def drawn_on(sample: Any, own: Geometry, shown: Geometry) -> Geometry:
    """The picture whose pixels the shapes count: the video's own, unless the sample states another.

    That may be the one with square pixels, or the one before the container's crop.
    """
    if (shown[:2] == own[:2] and not own.margins) or not has_shapes(sample.annotations):
        return own
    masks = (each.size for each in sample.annotations if isinstance(each, Mask))
    size = sample.stated_size or next(masks, None)
    return next((each for each in (own, shown, own.uncropped()) if each[:2] == size), own)


def check_picture(sample: Any, name: str, geometry: Geometry) -> None:
    """Refuse shapes that, by a size that the sample states, were drawn on another picture."""
    if not has_shapes(sample.annotations):
        return
    height, width = size = geometry.height, geometry.width
    stated = sample.stated_size or size
    sizes = {stated, *(each.size for each in sample.annotations if isinstance(each, Mask))}
    if geometry.rotation % 180 and height != width and (width, height) in sizes:
        raise DatasetError(
            f"{name}: the shapes of {sample!r} were drawn on the {height}x{width} picture "
            f"as stored, but it is shown turned, as {width}x{height}. Open the dataset with "
            'coordinates="stored".'
        )
    if stated != size:
        raise DatasetError(
            f"{name}: the shapes of {sample!r} were drawn on {stated[1]}x{stated[0]} pixels, "
            f"but the picture has {width}x{height}. Restore the file that was annotated, or check "
            "open_dataset's coordinates=."
        )
