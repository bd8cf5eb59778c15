"""What the columns of a table, or the keys of a JSON object, mean."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from framefeed.datasets.formats.folder import is_video_name
from framefeed.errors import DatasetError
from framefeed.sources.locations import base_name

# Where a list has several columns of a kind, the earliest group wins, and the others are fields.
_PATHS = (
    {"path", "filepath", "videopath", "clippath", "relpath", "relativepath"},
    {"file", "filename", "fname", "videofile", "videofilename"},
    {"video", "clip", "videoname", "clipname"},
    {"url", "uri", "videourl", "contenturl"},
    {"youtubeid", "videoid", "clipid"},
    {"id"},
    {"name"},
)
_NAMES = {"classname", "labelname", "categoryname"}
_LABELS = (
    {"template"},  # in Something-Something, `label` is a caption
    {"label", "labels"},
    {"labelid", "labelindex", "labelidx", "classid", "classindex", "classidx", "categoryid"},
    {"classlabel", "actionlabel", "videolabel", "actionclass"},
    {"class", "cls", "target"},
    _NAMES,
    {"category", "action", "activity", "tag"},
)
_SPLITS = ({"split"}, {"subset"})
# Below an unknown header, the second of two columns would pass for the label.
_NOT_LABELS = frozenset(
    {"caption", "text", "description", "prompt", "duration", "seconds", "length", "fps", "size"}
    | {"frames", "numframes", "nframes", "totalframes", "framecount", "width", "height"}
)
_KNOWN = frozenset().union(*_PATHS, *_LABELS, *_SPLITS)


class ListEntry(NamedTuple):
    """One row or object of a list."""

    place: str
    """Where it stands, such as `train.csv, line 3`."""
    values: dict[str, Any]
    roles: Roles


class Roles(NamedTuple):
    """The names, as the list spells them, of the columns that matter."""

    path: str
    label: str | None = None
    split: str | None = None
    times: tuple[str, str] | None = None
    """Kinetics' start and end, which are part of a file's name."""

    @property
    def has_templates(self) -> bool:
        return self.label is not None and plain(self.label) == "template"

    @property
    def has_class_names(self) -> bool:
        """Whether the labels are names even where they look like numbers."""
        return self.label is not None and plain(self.label) in _NAMES


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """`Video Path`, `video_path` and `videoPath` are one name."""
    return re.sub(r"[\W_]", "", name).lower()


def is_known(name: str) -> bool:
    return plain(name) in _KNOWN


def count_headings(cells: Sequence[str]) -> int:
    """How many cells name a column. In `fps,30` none does: that is a note above the table."""
    return sum(map(is_known, cells)) + sum(plain(cell) in _NOT_LABELS for cell in cells[1:])


def is_explicit(value: Any) -> bool:
    """Whether a value is a video's path or URL, rather than an id or anything else."""
    return isinstance(value, str) and (is_video_name(value) or "://" in value[:16])


def is_video_path(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    return is_video_name(base_name(value.strip()) if "?" in value else value.strip())


def find_roles(names: Collection[str], with_videos: Collection[str], place: str) -> Roles | None:
    """None if no column names videos. `with_videos` are those seen to hold their paths."""
    spelled = {plain(name): name for name in names}
    split = _choose(names, _SPLITS, "subset", place)
    if {"youtubeid", "timestart", "timeend"} <= spelled.keys() and not with_videos:
        times = spelled["timestart"], spelled["timeend"]
        return Roles(spelled["youtubeid"], _choose(names, _LABELS, "label", place), split, times)
    path = _choose(with_videos or names, _PATHS, "path", place)
    if path is None and len(with_videos) > 1:
        raise _two(list(with_videos), "path", place)
    if (path := path or next(iter(with_videos), None)) is None:
        return None
    others = [name for name in names if name != path]
    labels = _LABELS if "id" in spelled else _LABELS[1:]
    return Roles(path, _choose(others, labels, "label", place), split)


def _choose(
    names: Collection[str], groups: tuple[set[str], ...], role: str, place: str
) -> str | None:
    for group in groups:
        if len(found := [name for name in names if plain(name) in group]) > 1:
            raise _two(found, role, place)
        if found:
            return found[0]
    return None


def _two(names: list[str], role: str, place: str) -> DatasetError:
    return DatasetError(
        f"{place}: either {names[0]!r} or {names[1]!r} could be the {role}. Name one of them "
        f"{role!r}, and the other something else."
    )
