"""Annotations as the objects of Datumaro's JSON format."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from framefeed.annotations import kinds
from framefeed.annotations.kinds import Annotation, AnnotationType
from framefeed.annotations.run_lengths import runs_to_text
from framefeed.errors import OptionError

_REQUIRED: Any = object()
_ALWAYS_PLAIN = {type(None), bool, str}
_NAMES = {int: "a whole number", str: "text", list: "a list", dict: "an object"}
_TYPES = {each.value: each for each in AnnotationType}
_USUAL_MEMBERS = {"id": int, "group": int, "object_id": int, "label_id": int, "attributes": dict}
_PLAIN_SHAPES = {"polygon": kinds.Polygon, "polyline": kinds.PolyLine, "cuboid_2d": kinds.Cuboid2D}


def member(owner: Any, key: str, kind: type, default: Any = _REQUIRED) -> Any:
    """A member of a parsed JSON object, which must be of a `kind`. Null counts as missing."""
    if not isinstance(owner, dict):
        raise OptionError(f'an object with "{key}" is expected, not {owner!r:.60}')
    value = owner.get(key)
    if type(value) is kind:
        return value
    if value is None and default is not _REQUIRED:
        return default
    if kind is int and type(value) is float and value.is_integer():
        return int(value)
    problem = "is missing" if value is None else f"must be {_NAMES[kind]}, not {value!r:.60}"
    raise OptionError(f'"{key}" {problem}')


def plain(value: Any) -> Any:
    """`value` as strict JSON can hold it. As in Datumaro, NaN and infinities become None."""
    if type(value) in _ALWAYS_PLAIN or isinstance(value, str):
        return value
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise OptionError(f"{value} does not fit in 64 bits")
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, (dict, Mapping)):
        members = {key: plain(each) for key, each in value.items() if isinstance(key, str)}
        if len(members) < len(value):
            raise OptionError(f"the keys of {value!r:.60} must be text")
        return members
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    raise OptionError(f"{type(value).__name__} has no JSON form")


def to_json(annotation: Annotation) -> dict[str, Any]:
    """An object for `json.dumps`, which `from_json` turns back."""
    if not isinstance(annotation, Annotation):
        raise OptionError(f"{annotation!r:.60} is not an annotation such as Bbox")
    form: dict[str, Any] = {
        "id": int(annotation.id),
        "type": str(annotation.type),
        "attributes": plain(annotation.attributes),
        "group": int(annotation.group),
    }
    if annotation.object_id >= 0:
        form["object_id"] = int(annotation.object_id)
    if isinstance(annotation, kinds.Labelled):
        form["label_id"] = plain(annotation.label)
    if isinstance(annotation, kinds.Shape | kinds.Mask):
        form["z_order"] = int(annotation.z_order)
    match annotation:
        case kinds.UnknownAnnotation():
            form |= {} if annotation.label is None else {"label_id": plain(annotation.label)}
            form |= plain(annotation.content)
        case kinds.Caption():
            form["caption"] = annotation.caption
        case kinds.Mask():
            form["rle"] = {"counts": annotation.counts, "size": plain(annotation.size)}
        case kinds.Cuboid3d():
            for name in ("position", "rotation", "scale"):
                form[name] = list(getattr(annotation, name))
        case kinds.Bbox():
            form["bbox"] = [annotation.x, annotation.y, annotation.w, annotation.h]
        case kinds.Cuboid2D(points=points):
            form["points"] = [list(points[at : at + 2]) for at in range(0, 16, 2)]
        case kinds.Skeleton(points=points):
            triples = zip(points[::2], points[1::2], annotation.visibility, strict=True)
            form["points"] = [value for triple in triples for value in triple]
            form["points_attributes"] = plain(annotation.points_attributes)
        case kinds.Points():
            form |= {"points": list(annotation.points), "visibility": list(annotation.visibility)}
        case kinds.Shape():
            form["points"] = list(annotation.points)
    return form


def type_of(form: Any) -> str:
    """An `AnnotationType`, or only the name if the annotation is of an unknown type."""
    name: str = member(form, "type", str)
    if name in ("rotated_bbox", "skeleton"):  # Datumaro fixes no form for these, so tools differ
        count = len(points) if isinstance(points := form.get("points"), list) else -1
        fits = count == 5 if name == "rotated_bbox" else count % 3 == 0
        if not fits or form.keys() & {"elements", "visibility"}:
            return name
    return _TYPES.get(name, name)


def from_json(form: Any) -> Annotation:
    """The annotation that a parsed JSON object describes. Raises `OptionError` if it is none."""
    kind = type_of(form)
    if not isinstance(kind, AnnotationType):
        return _unknown(kind, form)
    options = {
        "id": member(form, "id", int, 0),
        "group": member(form, "group", int, 0),
        "object_id": member(form, "object_id", int, -1),
        "attributes": member(form, "attributes", dict, {}),
    }
    if kind == "label":
        return kinds.Label(member(form, "label_id", int), **options)
    if kind == "caption":
        return kinds.Caption(member(form, "caption", str), **options)
    options["label"] = member(form, "label_id", int, None)
    if kind == "cuboid_3d":
        return kinds.Cuboid3d(
            member(form, "position", list),
            member(form, "rotation", list, [0] * 3),
            member(form, "scale", list, [1] * 3),
            **options,
        )
    options["z_order"] = member(form, "z_order", int, 0)
    if kind == "mask":
        return _mask(member(form, "rle", dict), options)
    if kind == "bbox":
        return kinds.Bbox(*_listed(form, "bbox", 4), **options)
    if kind == "ellipse":
        return kinds.Ellipse(*_listed(form, "points", 4), **options)
    if kind == "rotated_bbox":
        return kinds.RotatedBbox(*_listed(form, "points", 5), **options)
    points = member(form, "points", list)
    if kind == "skeleton":  # x, y and visibility of each point
        places = [value for at, value in enumerate(points) if at % 3 < 2]
        attributes = member(form, "points_attributes", list, [])
        return kinds.Skeleton(places, points[2::3], attributes, **options)
    if kind == "points":
        return kinds.Points(points, member(form, "visibility", list, []), **options)
    shape: Annotation = _PLAIN_SHAPES[kind](points, **options)
    return shape


def _unknown(name: str, form: dict[str, Any]) -> kinds.UnknownAnnotation:
    """Nothing is refused: a usual member with an unusual value stays in `content`."""
    content = {key: value for key, value in form.items() if key != "type"}
    options = {
        key.replace("label_id", "label"): content.pop(key)
        for key, kind in _USUAL_MEMBERS.items()
        if type(content.get(key)) is kind
    }
    return kinds.UnknownAnnotation(name, content, **options)


def size_of(owner: Any) -> tuple[int, int]:
    """The `size` of a mask or an image."""
    height, width = _listed(owner, "size", 2)
    if not all(side.is_integer() and 0 < side < 2**31 for side in (height, width)):
        raise OptionError(f'"size" must be a height and a width, not {owner["size"]}')
    return int(height), int(width)


def _listed(owner: Any, key: str, count: int) -> list[float]:
    values = member(owner, key, list)
    if len(values) != count or not all(
        type(each) in (int, float) and abs(each) < 1e300 for each in values
    ):
        raise OptionError(f'"{key}" must be {count} numbers, not {values!r:.80}')
    return [float(each) for each in values]


def _mask(rle: dict[str, Any], options: dict[str, Any]) -> kinds.Mask:
    runs = rle.get("counts")
    # COCO's uncompressed form, which people write themselves.
    if isinstance(runs, list) and all(type(run) is int and 0 <= run < 2**59 for run in runs):
        return kinds.Mask.from_rle(runs_to_text(np.array(runs, np.int64)), size_of(rle), **options)
    return kinds.Mask.from_rle(member(rle, "counts", str), size_of(rle), **options)
