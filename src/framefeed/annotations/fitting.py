"""Whether a sample's shapes belong on the picture that its file shows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from framefeed.annotations.kinds import Mask, has_shapes
from framefeed.annotations.placement import Placement
from framefeed.errors import DatasetError
from framefeed.pixels import Geometry


def describes_anchor(sample: Any) -> bool:
    """Whether its annotations are those of the frame `anchor`: shapes, or a list that is empty."""
    if sample.anchor is None or sample.row is not None:
        return False
    own = sample.annotations
    lists = own.values() if isinstance(own, Mapping) else [own]
    return any(has_shapes(each) or (isinstance(each, list) and not each) for each in lists)


def drawn_on(sample: Any, own: Geometry, square_size: tuple[int, int]) -> Geometry:
    """The picture whose pixels the shapes count: the video's own, unless the sample states another.

    That may be the one with square pixels, or the one before the container's crop.
    """
    if square_size == own[:2] and not own.margins:
        return own
    shapes = sample.annotations if has_shapes(sample.annotations) else ()
    size = sample.stated_size or next((it.size for it in shapes if isinstance(it, Mask)), None)
    square = own._replace(height=square_size[0], width=square_size[1])
    return next((each for each in (own, square, own.uncropped()) if each[:2] == size), own)


def own_region(drawn: Geometry, own: Geometry) -> tuple[float, float, float, float]:
    """The top, left, height and width of the video's own picture in the one that was drawn on."""
    if drawn.margins == own.margins:
        return 0, 0, drawn.height, drawn.width
    (top, bottom, left, right), turn = own.margins, Placement.upright(drawn)
    x, y, _, _ = turn.map_box([left, top, turn.source[1] - right, turn.source[0] - bottom])
    return y, x, own.height, own.width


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
