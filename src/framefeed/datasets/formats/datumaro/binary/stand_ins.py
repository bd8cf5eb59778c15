"""Carries the annotations for which the binary format has no type in ones that it has.

A skeleton is stored as `Points`, and an unknown type as a `Caption` of its name. The first
attribute of such a stand-in is `KEY`, which holds the rest. Datumaro reads it as any other.
"""

from __future__ import annotations

from typing import Any

from framefeed.annotations import kinds
from framefeed.annotations.json_form import from_json, member, to_json

KEY = "framefeed.v1"
MARK = f'{{"{KEY}":'.encode()
"""How the stored attributes of a stand-in begin."""


def stand_in(annotation: kinds.Annotation) -> kinds.Annotation:
    """What is stored for an annotation, which is usually itself."""
    if not isinstance(annotation, kinds.Skeleton | kinds.UnknownAnnotation):
        return annotation
    ids: Any = {name: getattr(annotation, name) for name in ("id", "group", "object_id")}
    if isinstance(annotation, kinds.UnknownAnnotation):
        return kinds.Caption(annotation.type, attributes={KEY: to_json(annotation)}, **ids)
    rest = {"type": annotation.type, "points_attributes": annotation.points_attributes}
    return kinds.Points(
        annotation.points,
        annotation.visibility,
        label=annotation.label,
        z_order=annotation.z_order,
        attributes={KEY: rest, **annotation.attributes},
        **ids,
    )


def restored(stored: kinds.Annotation) -> kinds.Annotation:
    """The annotation that a stand-in carries."""
    rest = member(stored.attributes, KEY, dict)
    if not isinstance(stored, kinds.Points):
        return from_json(rest)
    del stored.attributes[KEY]
    points_attributes = member(rest, "points_attributes", list)
    options = stored.options()
    return kinds.Skeleton(stored.points, stored.visibility, points_attributes, **options)
