"""The annotation classes."""

from __future__ import annotations

import copy
import enum
import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefeed.annotations.placement import Placement
from framefeed.annotations.run_lengths import runs_of_image, runs_of_text, runs_to_text
from framefeed.annotations.turning import Axes
from framefeed.errors import OptionError
from framefeed.limits import PICTURE_PIXELS

ABSENT, VISIBLE = 0, 2


class AnnotationType(enum.StrEnum):
    """Each member equals its name."""

    label = enum.auto()
    mask = enum.auto()
    points = enum.auto()
    polygon = enum.auto()
    polyline = enum.auto()
    bbox = enum.auto()
    caption = enum.auto()
    cuboid_3d = enum.auto()
    ellipse = enum.auto()
    cuboid_2d = enum.auto()
    rotated_bbox = enum.auto()
    skeleton = enum.auto()


@dataclass(slots=True, kw_only=True)
class Annotation:
    """What all annotations have. Coordinates are pixels from the upright picture's top left.

    Annotations of one sample with the same non-zero `group` belong together. `object_id` follows
    one object from frame to frame, and is -1 where there is none.
    """

    type: ClassVar[AnnotationType]
    id: int = 0
    group: int = 0
    object_id: int = -1
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def track_id(self) -> Any:
        """The object's identity over time: `object_id`, else the attribute `track_id`, or None."""
        return self.object_id if self.object_id >= 0 else self.attributes.get("track_id")

    @property
    def is_outside(self) -> bool:
        """Whether CVAT's `outside` attribute says that the object is not on this frame."""
        return self.attributes.get("outside") in (True, "true", "True", "1")

    def transformed(self, placement: Placement) -> Any:
        """A copy in the coordinates of the placement's output.

        It is of the same class, but for a turned box that a stretch has made a `Polygon`.
        """
        moved = copy.copy(self)
        moved.attributes = dict(self.attributes)
        return moved._move(placement) or moved

    def _move(self, placement: Placement) -> Annotation | None:
        """Move this copy, or return what takes its place. Labels, captions and 3D shapes stay."""
        return None


@dataclass(slots=True)
class UnknownAnnotation(Annotation):
    """One of a type that framefeed does not know. It is kept as it is, and follows no transform.

    `type` is the name in the file, and `content` has the other members of its JSON object.
    """

    type: str  # type: ignore[assignment, misc]
    content: dict[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    label: int | None = None


@dataclass(slots=True)
class Label(Annotation):
    """A class of the whole sample. Here and below, `label` is a position in `dataset.classes`."""

    type = AnnotationType.label
    label: int


@dataclass(slots=True)
class Caption(Annotation):
    """A text about the whole sample."""

    type = AnnotationType.caption
    caption: str


@dataclass(slots=True)
class Cuboid3d(Annotation):
    """A box in a point cloud; each of its three vectors is x, y, z."""

    type = AnnotationType.cuboid_3d
    position: list[float]
    rotation: list[float] = field(default_factory=lambda: [0.0] * 3)
    scale: list[float] = field(default_factory=lambda: [1.0] * 3)
    _: KW_ONLY
    label: int | None = None

    def __post_init__(self) -> None:
        vectors = self.position, self.rotation, self.scale
        self.position, self.rotation, self.scale = (_numbers(self, each, 3) for each in vectors)


@dataclass(slots=True)
class Shape(Annotation):
    """An annotation made of `points`, which are flat: x, y, x, y and so on."""

    num_coordinates: ClassVar[int | None] = None
    points: list[float]
    _: KW_ONLY
    label: int | None = None
    z_order: int = 0

    def __post_init__(self) -> None:
        self.points = _numbers(self, self.points, self.num_coordinates)

    def get_bbox(self) -> list[float] | None:
        """x, y, width and height of the box around the points; None if there are none."""
        xs, ys = self.points[0::2], self.points[1::2]
        return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)] if xs else None

    def options(self) -> dict[str, Any]:
        """The keyword arguments that give another shape the same identity and attributes."""
        names = "id", "group", "object_id", "attributes", "label", "z_order"
        return {name: getattr(self, name) for name in names}

    def _move(self, placement: Placement) -> Shape | None:
        self.points = placement.map_points(self.points)
        return None


@dataclass(slots=True)
class Polygon(Shape):
    """A closed outline, such as the triangle `Polygon([0, 0, 8, 0, 4, 6])`."""

    type = AnnotationType.polygon

    @property
    def was_box(self) -> bool:
        """Whether it is what a stretch has made of a turned box."""
        return self.attributes.get("was_box") is True

    def outline(self) -> list[float]:
        """Its points, under the name that boxes and ellipses have for theirs."""
        return list(self.points)


@dataclass(slots=True)
class PolyLine(Shape):
    """An open line through its points."""

    type = AnnotationType.polyline


@dataclass(slots=True)
class Cuboid2D(Shape):
    """The eight corners of a box, as the camera sees them."""

    type = AnnotationType.cuboid_2d
    num_coordinates = 16


@dataclass(slots=True)
class Points(Shape):
    """Keypoints. Each one's `visibility` is 0 (absent), 1 (hidden) or 2 (visible, the default)."""

    type = AnnotationType.points
    visibility: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        Shape.__post_init__(self)
        count = len(self.points) // 2
        given = [] if self.visibility is None else list(self.visibility)
        if len(given) not in (0, count) or any(each not in range(3) for each in given):
            raise OptionError(f"visibility must be 0, 1 or 2 for each of the {count} points")
        self.visibility = [int(each) for each in given] or [VISIBLE] * count

    def _move(self, placement: Placement) -> None:
        Shape._move(self, placement)
        (height, width), whole = placement.size, not placement.crops
        self.visibility = [
            seen if whole or (0 <= x <= width and 0 <= y <= height) else ABSENT
            for x, y, seen in zip(self.points[::2], self.points[1::2], self.visibility, strict=True)
        ]


@dataclass(slots=True)
class Skeleton(Points):
    """CVAT's keypoints of one body, each with its dict in `points_attributes`.

    The points' names and joints are in `dataset.categories["points"]`, under the skeleton's label.
    """

    type = AnnotationType.skeleton
    points_attributes: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        Points.__post_init__(self)
        count, given = len(self.visibility), self.points_attributes or []
        if len(given) not in (0, count) or not all(isinstance(each, dict) for each in given):
            raise OptionError(f"points_attributes must be a dict for each of the {count} points")
        self.points_attributes = list(given) or [{} for _ in range(count)]

    def _move(self, placement: Placement) -> None:
        Points._move(self, placement)
        self.points_attributes = list(map(dict, self.points_attributes))


class _InBox(Shape):
    """A shape whose `points` are two corners of a box, before that is turned by `angle`."""

    __slots__ = ()
    num_coordinates = 4

    @property
    def angle(self) -> float:
        """CVAT's `rotation` attribute: degrees clockwise about the centre, or 0 without one."""
        given = self.attributes.get("rotation")
        try:
            degrees = 0.0 if given is None or given is True else float(given)
        except (TypeError, ValueError, OverflowError):  # the user's own, such as "left"
            return 0.0
        return degrees if math.isfinite(degrees) else 0.0

    def _axes(self) -> Axes:
        x1, y1, x2, y2 = self.points
        return Axes.of((x1 + x2) / 2, (y1 + y2) / 2, abs(x2 - x1), abs(y2 - y1), self.angle)

    def _set_axes(self, axes: Axes) -> None:
        cx, cy, w, h, degrees = axes.measures()
        self.points = [round(at, 8) for at in (cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2)]
        self.attributes["rotation"] = round(degrees % 360, 9)


@dataclass(slots=True, init=False)
class Bbox(_InBox):
    """A box, given by its top left corner and its width and height in pixels.

    If it has an `angle`, those describe it before it is turned, and `outline` gives its corners.

    Example:
        >>> Bbox(10, 20, 30, 40, label=0).points  # x1, y1, x2, y2
        [10.0, 20.0, 40.0, 60.0]
    """

    type = AnnotationType.bbox

    def __init__(self, x: float, y: float, w: float, h: float, **options: Any) -> None:
        Shape.__init__(self, [x, y, x + w, y + h], **options)

    @property
    def x(self) -> float:
        return self.points[0]

    @property
    def y(self) -> float:
        return self.points[1]

    @property
    def w(self) -> float:
        return self.points[2] - self.points[0]

    @property
    def h(self) -> float:
        return self.points[3] - self.points[1]

    def outline(self) -> list[float]:
        """Its four corners as flat x, y pairs, with its rotation applied."""
        x1, y1, x2, y2 = self.points
        return self._axes().corners() if self.angle else [x1, y1, x2, y1, x2, y2, x1, y2]

    def _move(self, placement: Placement) -> Polygon | None:
        if self.angle % 180:
            axes = self._axes().moved(placement)
            if (rectangle := axes.as_rectangle()) is None:
                return _parallelogram(self, axes)
            self._set_axes(rectangle)
            return None
        self.points = placement.map_box(self.points)
        if placement.crops:
            ends = [float(side) for side in placement.size[::-1]] * 2
            self.points = [
                min(max(at, 0.0), end) for at, end in zip(self.points, ends, strict=True)
            ]
        return None


@dataclass(slots=True, init=False)
class RotatedBbox(Shape):
    """A box given by its centre, its width and height, and `r` degrees clockwise.

    As in Datumaro, its `points` are those five numbers.

    Example:
        >>> RotatedBbox(50, 40, 20, 10, 90).get_bbox()
        [45.0, 30.0, 10.0, 20.0]
    """

    type = AnnotationType.rotated_bbox
    num_coordinates = 5

    def __init__(self, cx: float, cy: float, w: float, h: float, r: float, **options: Any) -> None:
        Shape.__init__(self, [cx, cy, w, h, r], **options)

    @property
    def cx(self) -> float:
        return self.points[0]

    @property
    def cy(self) -> float:
        return self.points[1]

    @property
    def w(self) -> float:
        return self.points[2]

    @property
    def h(self) -> float:
        return self.points[3]

    @property
    def r(self) -> float:
        return self.points[4]

    def outline(self) -> list[float]:
        """Its four corners as flat x, y pairs."""
        return Axes.of(*self.points).corners()

    def get_bbox(self) -> list[float] | None:
        """x, y, width and height of the upright box around it."""
        return Polygon(self.outline()).get_bbox()

    def as_bbox(self) -> Bbox:
        """The same box as CVAT states it, with a `rotation` attribute."""
        cx, cy, w, h, r = self.points
        options = self.options() | {"attributes": {**self.attributes, "rotation": r % 360}}
        return Bbox(cx - w / 2, cy - h / 2, w, h, **options)

    def _move(self, placement: Placement) -> Polygon | None:
        axes = Axes.of(*self.points).moved(placement)
        if (rectangle := axes.as_rectangle()) is None:
            return _parallelogram(self, axes)
        self.points = rectangle.measures()
        return None


def _parallelogram(box: Shape, axes: Axes) -> Polygon:
    polygon = Polygon(axes.corners(), **box.options())
    polygon.attributes.pop("rotation", None)
    polygon.attributes["was_box"] = True
    return polygon


@dataclass(slots=True, init=False)
class Ellipse(_InBox):
    """The ellipse within a box. Its `points` are that box's corners, before it is turned."""

    type = AnnotationType.ellipse

    def __init__(self, x1: float, y1: float, x2: float, y2: float, **options: Any) -> None:
        Shape.__init__(self, [x1, y1, x2, y2], **options)

    def outline(self) -> list[float]:
        """128 points along it as flat x, y pairs, with its rotation applied."""
        return self._axes().curve()

    def _move(self, placement: Placement) -> None:
        if self.angle % 180:
            self._set_axes(self._axes().moved(placement).as_ellipse())
        else:
            self.points = placement.map_box(self.points)


@dataclass(slots=True, init=False)
class Mask(Annotation):
    """A set of pixels, kept as COCO's run-length text. It is stretched over the whole picture.

    Example:
        >>> Mask([[0, 1], [0, 1]]).image.tolist()
        [[False, True], [False, True]]
    """

    type = AnnotationType.mask
    size: tuple[int, int]
    """Height and width."""
    counts: str
    label: int | None
    z_order: int

    def __init__(
        self, image: ArrayLike, *, label: int | None = None, z_order: int = 0, **options: Any
    ) -> None:
        Annotation.__init__(self, **options)
        self.label, self.z_order = label, z_order
        self._set_image(np.asarray(image))

    @classmethod
    def from_rle(cls, counts: str, size: Iterable[int], **options: Any) -> Self:
        """The mask that COCO's run-length text describes; `size` is (height, width)."""
        height, width = size
        mask = cls.__new__(cls)
        mask.label, mask.z_order = options.pop("label", None), options.pop("z_order", 0)
        Annotation.__init__(mask, **options)
        mask.size, mask.counts = (height, width), counts
        mask._runs()
        return mask

    @property
    def image(self) -> NDArray[np.bool_]:
        """The pixels, shaped (height, width); a new array each time."""
        height, width = self.size
        PICTURE_PIXELS.check(height * width, "Mask", f"its {width}x{height} picture")
        runs = self._runs()
        pixels = (np.arange(len(runs)) % 2 == 1).repeat(runs)
        return np.ascontiguousarray(pixels.reshape(width, height).T)

    def _runs(self) -> NDArray[np.int64]:
        height, width = self.size
        if not (0 < height < 2**31 and 0 < width < 2**31):
            raise OptionError(f"a mask cannot be {width}x{height} pixels")
        return runs_of_text(self.counts, height * width)

    def _set_image(self, image: NDArray[Any]) -> None:
        if image.ndim != 2 or not image.size:
            raise OptionError(f"A mask's image must be (height, width), not {image.shape}.")
        self.size, self.counts = image.shape, runs_to_text(runs_of_image(image))

    def _move(self, placement: Placement) -> None:
        # Looking pixels up in the runs never unpacks the mask, however large it is.
        positions = placement.mask_positions(*self.size)
        self._set_image(self._runs().cumsum().searchsorted(positions.T, side="right").T & 1)


Labelled = Label | Shape | Mask | Cuboid3d
"""The annotations that have a `label`."""


class FrameAnnotations(list[Annotation]):
    """The annotations of one frame of a clip."""

    is_annotated: bool = True
    """False if the dataset says nothing of the frame, which may then show objects all the same."""


class Timeline(Protocol):
    """Looks up the annotations of one video by frame. A dict by frame index is a timeline."""

    def get(self, frame: int, /) -> Sequence[Any] | None:
        """The annotations of a frame, counted in the whole video, or None if it has no record.

        An empty list means that the frame was annotated, and that there is nothing on it.
        """


def has_shapes(annotations: Any) -> bool:
    """Whether a sample's `annotations`, which may be of any type, hold a shape or a mask."""
    is_list = isinstance(annotations, list | tuple)
    return is_list and any(isinstance(each, Shape | Mask) for each in annotations)


def only_label(annotations: Iterable[Any]) -> int | None:
    """The class that the annotations give their sample: None unless there is just one `Label`."""
    labels = [each.label for each in annotations if type(each) is Label]
    return labels[0] if len(labels) == 1 else None


def _numbers(owner: Annotation, given: Any, count: int | None) -> list[float]:
    """`count` floats, or any number of pairs."""
    try:
        if type(given) is list and set(map(type, given)) == {float}:  # the quick, usual case
            numbers: list[float] = given.copy()
        else:
            numbers = np.asarray(given).ravel().astype(float, casting="same_kind").tolist()
    except (TypeError, ValueError):
        raise OptionError(f"{owner.type} takes numbers, not {given!r:.80}") from None
    if len(numbers) % 2 if count is None else len(numbers) != count:
        raise OptionError(f"{owner.type} takes {count or 'pairs of'} numbers, not {len(numbers)}")
    return numbers
