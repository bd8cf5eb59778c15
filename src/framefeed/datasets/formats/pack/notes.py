"""What a pack's tars say beyond WebDataset's conventions, so that they stand without an index.

Both notes are JSON objects, and every entry but `version` may be absent.

`SHARD_NOTE` is the path of a member that WebDataset readers skip:

    version      1
    classes      the name of each label
    robot        see `packed_robot`

`SAMPLE_NOTE` is a field:

    version      3 if it has a `row`, else 2 if it has a `time_range`, else 1. An older reader
                 would pass over those entries
    key          the true key, which may hold dots or be null
    label        a label that `cls` cannot hold
    label_field  the field whose decoded member is the label
    videos       {field: the camera's name, or null for a sample's one unnamed video}
    frame_range  [start, stop], or such by camera
    time_range   the same in seconds
    anchor       a frame index, or such by camera
    fields       {name: value} of fields that are plain JSON
    members      {name: field} of fields whose member is named otherwise
    links        {field: the path of the member that it is a hard link to}, for other readers
    annotations, subset, frame_step, timeline, annotated_frame
                 see `packed_annotations`, which also reads the field `TIMELINE_FIELD`
    row, row_values
                 see `packed_episodes`, which also reads the field `EPISODE_FIELD`

A tar with a `SHARD_NOTE` is a pack's. There a hard link stands for the earlier member that it
names, and `cls` is a field only if `members` says so.
"""

from __future__ import annotations

import json
from types import UnionType
from typing import Any, get_args, get_origin

from framefeed.errors import DatasetError

SHARD_NOTE = "__framefeed__"
SAMPLE_NOTE = "framefeed.json"
TIMELINE_FIELD = "framefeed.timeline"
EPISODE_FIELD = "framefeed.episode"
NOTE_VERSION = 1
SPAN_NOTE_VERSION = 2
ROW_NOTE_VERSION = 3

_BY_CAMERA = dict[str, int | None]
_TYPES = {
    "classes": list[str],
    "robot": dict,
    "videos": dict[str, str | None],
    "fields": dict,
    "members": dict[str, str],
    "label_field": str,
    "anchor": int | _BY_CAMERA | None,
    "annotated_frame": int | _BY_CAMERA | None,
    "frame_step": int | None,
    "subset": str | int | None,
    "timeline": bool,
}


def has_type(value: Any, kind: Any) -> bool:
    """Whether a JSON value fits an annotation such as `list[str]`. A tuple is a list in JSON."""
    outer, inner = get_origin(kind) or kind, get_args(kind)
    if outer is UnionType:
        return any(has_type(value, each) for each in inner)
    if outer is tuple:
        return type(value) is list and len(value) == len(inner) and all(map(has_type, value, inner))
    if type(value) is not outer:
        return False
    if not inner:
        return True
    return all(has_type(each, inner[-1]) for each in (value.values() if outer is dict else value))


def damaged_note(name: str) -> DatasetError:
    return DatasetError(f"{name}: the pack's description is damaged. Pack the dataset again.")


def parse_note(data: bytes, name: str, newest: int = ROW_NOTE_VERSION) -> dict[str, Any]:
    try:
        note = json.loads(data)
    except (ValueError, RecursionError):
        note = None
    known = range(NOTE_VERSION, newest + 1)
    if isinstance(note, dict) and note.get("version", NOTE_VERSION) not in known:
        raise DatasetError(
            f"{name}: written in format version {note['version']!r}, but this release reads "
            f"up to version {newest}. Upgrade framefeed."
        )
    if not isinstance(note, dict) or not all(
        has_type(note[entry], _TYPES[entry]) for entry in note.keys() & _TYPES.keys()
    ):
        raise damaged_note(name)
    return note
