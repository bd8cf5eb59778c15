"""What the binary and the JSON format have in common."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from framefeed.annotations import Annotation, AnnotationType
from framefeed.annotations.json_form import member
from framefeed.datasets.formats.datumaro.media import Media
from framefeed.datasets.formats.datumaro.media_files import MediaFiles
from framefeed.errors import DatasetError
from framefeed.sources import FileSource, Source

VERSION = "1.0"
NO_MEDIA, ANY_MEDIA, IMAGE, VIDEO_FRAME, VIDEO, POINT_CLOUD = 0, 1, 2, 4, 5, 6
MEDIA_NAMES = {
    NO_MEDIA: "none",
    ANY_MEDIA: "media_element",
    IMAGE: "image",
    VIDEO_FRAME: "video_frame",
    VIDEO: "video",
    POINT_CLOUD: "point_cloud",
}
MEDIA_NUMBERS = {name: number for number, name in MEDIA_NAMES.items()}

# What parsing raises on bytes or JSON that are not what they should be.
MALFORMED = (ValueError, IndexError, OverflowError, RecursionError, struct.error)


class Item(NamedTuple):
    id: str
    subset: str
    media: Media | None
    attributes: dict[str, Any]
    annotations: list[Annotation]


class Header(NamedTuple):
    """What each file repeats."""

    infos: dict[str, Any]
    categories: dict[str, Any]
    media_type: int


@dataclass
class Table:
    """What one pass over the items has learnt, in a few bytes for each."""

    starts: array[int] = field(default_factory=lambda: array("q"))
    videos: array[int] = field(default_factory=lambda: array("i"))  # of a frame item; else -1
    frames: array[int] = field(default_factory=lambda: array("I"))
    video_paths: dict[str, int] = field(default_factory=dict)  # as stored, to their numbers
    whole_videos: set[str] = field(default_factory=set)  # the stored paths of video items
    kinds: set[int] = field(default_factory=set)
    ann_types: set[str] = field(default_factory=set)  # each an `AnnotationType`
    unknown_types: set[str] = field(default_factory=set)

    def add_type(self, name: str) -> None:
        """Note what `type_of` says of an annotation."""
        (self.ann_types if isinstance(name, AnnotationType) else self.unknown_types).add(name)


class SubsetFile(ABC):
    """One file of `annotations`. Items stay in it until they are asked for."""

    header: Header
    table: Table
    encrypted = False

    def __init__(self, path: str, files: MediaFiles) -> None:
        self.path, self.files = path, files
        self._source: Source = FileSource(path)
        self._fingerprint: str | None = self._source.fingerprint

    def __len__(self) -> int:
        return len(self.table.starts)

    @abstractmethod
    def item(self, position: int) -> Item: ...

    def items(self) -> Iterator[Item]:
        return map(self.item, range(len(self)))

    def _read(self, offset: int, length: int) -> bytes:
        if self._source.fingerprint != self._fingerprint:
            raise DatasetError(f"{self.path}: changed since it was opened. Open the dataset again.")
        return self._source.read(offset, length)


def damaged(path: str, place: str, cause: str | BaseException) -> DatasetError:
    """The error for what is wrong at a place, such as "offset 120"."""
    if isinstance(cause, IndexError | struct.error):
        cause = "a length or count leads past the end"
    elif isinstance(cause, UnicodeError):
        cause = "text is not UTF-8"
    elif isinstance(cause, RecursionError):
        cause = "JSON is nested too deeply"
    return DatasetError(
        f"{path}: damaged at {place}: {str(cause).rstrip('.')}. Copy or export the dataset again."
    )


def check_version(version: Any) -> None:
    if version not in (VERSION, "legacy"):
        raise ValueError(f"the format's version is {version!r:.40}, and only {VERSION!r} is known")


def checked_media_type(number: int) -> int:
    if number not in MEDIA_NAMES:
        raise ValueError(f"{number} is no media type")
    return number


def media_type_allows(media_type: int, kinds: set[int]) -> bool:
    allowed = {NO_MEDIA, media_type} | ({VIDEO_FRAME} if media_type == IMAGE else set())
    return media_type == ANY_MEDIA or kinds <= allowed


def narrowest_media_type(kinds: set[int]) -> int:
    kinds = kinds - {NO_MEDIA}
    if len(kinds) == 1:
        return min(kinds)
    return IMAGE if media_type_allows(IMAGE, kinds) else ANY_MEDIA


def complete_categories(given: dict[str, Any]) -> dict[str, Any]:
    """The categories with every optional member filled in, and with their sets sorted."""
    found: dict[str, Any] = {}
    if (label := member(given, "label", dict, None)) is not None:
        found["label"] = {
            "labels": [_label(each) for each in member(label, "labels", list, [])],
            "label_groups": [_group(each) for each in member(label, "label_groups", list, [])],
            "attributes": sorted(_names(label, "attributes")),
        }
    if (mask := member(given, "mask", dict, None)) is not None:
        colours = [
            {key: member(each, key, int) for key in ("label_id", "r", "g", "b")}
            for each in member(mask, "colormap", list, [])
        ]
        found["mask"] = {"colormap": sorted(colours, key=lambda each: each["label_id"])}
    if (points := member(given, "points", dict, None)) is not None:
        found["points"] = {"items": [_skeleton(each) for each in member(points, "items", list, [])]}
    return found


def class_names(categories: dict[str, Any]) -> list[str]:
    return [label["name"] for label in categories.get("label", {}).get("labels", ())]


def _label(given: Any) -> dict[str, Any]:
    return {
        "name": member(given, "name", str),
        "parent": member(given, "parent", str, ""),
        "attributes": sorted(_names(given, "attributes")),
    }


def _group(given: Any) -> dict[str, Any]:
    return {
        "name": member(given, "name", str),
        "group_type": member(given, "group_type", str, "exclusive"),
        "labels": sorted(_names(given, "labels")),
    }


def _skeleton(given: Any) -> dict[str, Any]:
    joints, positions = member(given, "joints", list, []), member(given, "positions", list, [])
    if not all(type(pair) is list and len(pair) == 2 for pair in joints):
        raise ValueError('"joints" must be pairs of whole numbers')
    if len(positions) % 2 or not all(type(each) in (int, float) for each in positions):
        raise ValueError('"positions" must be x, y numbers')
    return {
        "label_id": member(given, "label_id", int),
        "labels": _names(given, "labels"),
        "joints": sorted([member({"joints": end}, "joints", int) for end in two] for two in joints),
        "positions": positions,
    }


def _names(owner: Any, key: str) -> list[str]:
    names: list[str] = member(owner, key, list, [])
    if not all(type(name) is str for name in names):
        raise ValueError(f'"{key}" must be a list of names')
    return names
