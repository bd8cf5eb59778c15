"""What a pack's tars say beyond WebDataset's conventions, so that they stand without an index.

Both notes are JSON objects, and every entry but `version` may be absent.

`SHARD_NOTE` is the path of a member that WebDataset readers skip:

    version      1
    classes      the name of each label

`SAMPLE_NOTE` is a field:

    version      2 if it has a `time_range`, which a reader of version 1 would pass over; else 1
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

A tar with a `SHARD_NOTE` is a pack's. There a hard link stands for the earlier member that it
names, and `cls` is a field only if `members` says so.
"""

from __future__ import annotations

import json
from typing import Any

from framefeed.errors import DatasetError

SHARD_NOTE = "__framefeed__"
SAMPLE_NOTE = "framefeed.json"
TIMELINE_FIELD = "framefeed.timeline"
NOTE_VERSION = 1
SPAN_NOTE_VERSION = 2

_TYPES = {"classes": list, "videos": dict, "fields": dict, "members": dict, "label_field": str}


def parse_note(data: bytes, name: str, newest: int = SPAN_NOTE_VERSION) -> dict[str, Any]:
    try:
        note = json.loads(data)
    except (ValueError, RecursionError):
        note = None
    if isinstance(note, dict) and note.get("version", NOTE_VERSION) not in (NOTE_VERSION, newest):
        raise DatasetError(
            f"{name}: written in format version {note['version']!r}, but this release reads "
            f"up to version {newest}. Upgrade framefeed."
        )
    if not isinstance(note, dict) or any(
        not isinstance(note.get(entry, kind()), kind) for entry, kind in _TYPES.items()
    ):
        raise DatasetError(f"{name}: the pack's description is damaged. Pack the dataset again.")
    return note
