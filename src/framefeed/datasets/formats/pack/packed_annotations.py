"""A sample's annotations in a pack: entries of its note, and a timeline shared with its video.

The timeline holds the annotations of every frame of the video that has an item, for clips around
a frame. Its first line is JSON, `{frame: [offset, length]}`, which locates each frame's list in
the rest.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import closing
from functools import lru_cache
from typing import Any

from framefeed.annotations import Annotation, Placement, Timeline, from_json, to_json
from framefeed.annotations.fitting import describes_anchor
from framefeed.annotations.kinds import UnknownAnnotation, has_shapes
from framefeed.datasets.formats.pack.notes import damaged_note
from framefeed.datasets.sample import Sample
from framefeed.errors import DatasetError, OptionError
from framefeed.sources import Source

_FIRST_READ = 16 << 10


def annotation_entries(
    sample: Sample, placements: Mapping[str | None, Placement]
) -> dict[str, Any]:
    """What the sample's note says, given where the pack has moved each resized video's pixels."""
    entries: dict[str, Any] = {}
    is_bare_frame = sample.timeline is None and describes_anchor(sample)
    if (form := _annotations_form(sample, placements)) != [] or is_bare_frame:
        entries["annotations"] = form
    if sample.subset is not None:
        entries["subset"] = sample.subset
    if sample.frame_step != 1:
        entries["frame_step"] = sample.frame_step
    if sample.timeline is not None:
        entries["timeline"] = True
        if sample.own_frame != sample.anchor:
            entries["annotated_frame"] = sample.own_frame
    return entries


def restore_annotations(sample: Sample, note: Mapping[str, Any], timeline: Source | None) -> None:
    """Give a sample what `annotation_entries` has put in its note, and its timeline's member."""
    if "annotations" in note:
        sample.annotations = parse_annotations(note["annotations"], repr(sample))
    sample.subset, sample.frame_step = note.get("subset"), note.get("frame_step") or 1
    if sample.frame_step < 1:
        raise damaged_note(repr(sample))
    if note.get("timeline"):
        sample.timeline = {} if timeline is None else PackedTimeline(timeline)
        sample.annotated_frame = note.get("annotated_frame", sample.anchor)


def timeline_member(timeline: Timeline, num_frames: int, placement: Placement | None) -> bytes:
    places, lines = {}, bytearray()
    for frame in range(num_frames):
        if (annotations := timeline.get(frame)) is not None:
            line = json.dumps(_forms(annotations, placement), separators=(",", ":")).encode()
            places[frame] = len(lines), len(line)
            lines += line + b"\n"
    return json.dumps(places, separators=(",", ":")).encode() + b"\n" + lines


def holds_own_types(annotations: Any) -> bool:
    """Whether there are values of the user's own, which are stored as they are and cannot move."""
    if isinstance(annotations, Mapping):
        return any(map(holds_own_types, annotations.values()))
    if not isinstance(annotations, list | tuple):
        return True
    return not all(isinstance(each, Annotation) for each in annotations)


def holds_unknown_types(annotations: Any) -> bool:
    """Whether any is an `UnknownAnnotation`, which is also stored as it is."""
    if isinstance(annotations, Mapping):
        return any(map(holds_unknown_types, annotations.values()))
    is_list = isinstance(annotations, list | tuple)
    return is_list and any(isinstance(each, UnknownAnnotation) for each in annotations)


def _annotations_form(sample: Sample, placements: Mapping[str | None, Placement]) -> Any:
    own: Any = sample.annotations
    if isinstance(own, Mapping) and own.keys() <= set(sample.video_names):
        return {"videos": {name: _forms(each, placements.get(name)) for name, each in own.items()}}
    choices = {placements.get(name) for name in sample.video_names} if placements else {None}
    if len(choices) > 1 and has_shapes(own):
        raise OptionError(
            "its videos are resized differently, and its shapes could be on any of them. Give "
            "annotations as a dict by video name"
        )
    return _forms(own, choices.pop())


def _forms(annotations: Any, placement: Placement | None) -> Any:
    if not isinstance(annotations, list | tuple):
        return {"value": annotations}
    return [
        to_json(each if placement is None else each.transformed(placement))
        if isinstance(each, Annotation)
        else {"value": each}
        for each in annotations
    ]


def parse_annotations(form: Any, name: str) -> Any:
    """The annotations of their stored form. `name` is for messages."""
    try:
        if isinstance(form, list):
            return [from_json(each) if "type" in each else each["value"] for each in form]
        if "videos" in form:
            return {video: parse_annotations(each, name) for video, each in form["videos"].items()}
        return form["value"]
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise _damaged(name) from error


def _damaged(name: str) -> DatasetError:
    return DatasetError(f"{name}: the pack's annotations are damaged. Pack the dataset again.")


class PackedTimeline:
    """Reads one frame's annotations at a time. Those of one member are equal."""

    def __init__(self, member: Source) -> None:
        self._member = member

    def __hash__(self) -> int:
        return hash(self._member.identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PackedTimeline) and self._member.identity == other._member.identity

    def get(self, frame: int) -> Any:
        with closing(self._member.copy()) as member:
            try:
                start, places = _table(PackedTimeline(member), member.version or object())
                if str(frame) not in places:
                    return None
                offset, length = places[str(frame)]
                form = json.loads(member.read(start + offset, length))
            except (ValueError, TypeError) as error:
                if isinstance(error, OSError):  # a missing file is a ValueError too
                    raise
                raise _damaged(member.name) from error
        return parse_annotations(form, member.name)


@lru_cache(maxsize=64)
def _table(timeline: PackedTimeline, version: object) -> tuple[int, dict[str, Any]]:
    """The length of a timeline's first line, and what it says. `version` only keys the cache."""
    source, length = timeline._member, _FIRST_READ
    while b"\n" not in (head := source.read(0, length)) and length < source.size:
        length *= 8
    line = head.partition(b"\n")[0]
    if not isinstance(places := json.loads(line), dict):
        raise TypeError
    return len(line) + 1, places
