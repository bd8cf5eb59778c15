"""Restores a sample from its note, which is empty in a shard that is not a pack's."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from framefeed.datasets.formats.pack.notes import SAMPLE_NOTE, TIMELINE_FIELD
from framefeed.datasets.formats.pack.packed_annotations import PackedTimeline, parse_annotations
from framefeed.datasets.sample import Sample
from framefeed.errors import DatasetError
from framefeed.sources import Source

Note = Mapping[str, Any]
Members = Mapping[str, Source]


def taken_fields(note: Note, members: Members, videos: Collection[str], in_pack: bool) -> set[str]:
    """The members that hold the videos or the label, and so are not among the sample's fields."""
    taken = {*videos, *([note["label_field"]] if "label_field" in note else [])}
    renamed = note.get("members", {}).values()
    if not videos or not members.keys() >= {*taken, *renamed}:
        raise DatasetError(
            f"{members[SAMPLE_NOTE].name}: the sample lacks a member that this describes. Pack "
            "the dataset again."
        )
    return taken | {"cls"} if in_pack and "cls" not in renamed else taken


def field_places(note: Note, members: Members) -> dict[str, str | None]:
    """For the name of each field its member, or None where the note holds the value."""
    renamed = note.get("members", {})
    taken = [SAMPLE_NOTE, TIMELINE_FIELD, *renamed.values()] if SAMPLE_NOTE in members else []
    places = {field: field for field in members if field not in taken}
    return {**places, **renamed, **dict.fromkeys(note.get("fields", {}))}


def noted_sample(
    note: Note, members: Members, video: Any, key: str, label: Any, fields: Mapping[str, Any]
) -> Sample:
    """The sample, with whatever its note corrects or adds."""
    key, label = note.get("key", key), note.get("label", label)
    span, anchor = note.get("frame_range"), note.get("anchor")
    sample = Sample(video, key=key, label=label, fields=fields, frame_range=span, anchor=anchor)
    if "annotations" in note:
        sample.annotations = parse_annotations(note["annotations"], repr(sample))
    sample.subset, sample.frame_step = note.get("subset"), note.get("frame_step") or 1
    if note.get("timeline"):
        member = members.get(TIMELINE_FIELD)
        sample.timeline = {} if member is None else PackedTimeline(member)
        sample.annotated_frame = note.get("annotated_frame", anchor)
    return sample
