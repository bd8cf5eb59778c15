"""List files as a dataset."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from framefeed.datasets.dataset import Dataset, warn
from framefeed.datasets.formats.lists.allowed_paths import AllowedPaths
from framefeed.datasets.formats.lists.columns import ListEntry, is_explicit, is_video_path
from framefeed.datasets.formats.lists.finding import VideoFinder
from framefeed.datasets.formats.lists.json_lists import is_json, read_objects
from framefeed.datasets.formats.lists.labels import Labels, as_number
from framefeed.datasets.formats.lists.lines import read_text
from framefeed.datasets.formats.lists.text_tables import read_table
from framefeed.datasets.sample import Sample
from framefeed.datasets.string_table import Texts
from framefeed.errors import DatasetError
from framefeed.sources import is_url, locations, redact

_PROBES = 20


class ListDataset(Dataset):
    """The samples of some lists, in order. Paths start from `root`, or each list's own folder."""

    def __init__(
        self, lists: Sequence[str], name: str, *, root: str | None, subset: str | None
    ) -> None:
        self.name = name
        self._videos, self._keys, self._fields = Texts(), Texts(), Texts()
        labels = Labels()
        splits: set[str] = set()
        finders: dict[AllowedPaths, VideoFinder] = {}
        for location in lists:
            folder = locations.parent(location) if root is None else locations.absolute(root)
            allowed = AllowedPaths(folder, is_root=root is not None, is_remote=is_url(location))
            finder = finders.setdefault(allowed, VideoFinder(allowed))
            entries = _Entries(location, finder)
            for record in _records(location, finder):
                splits.add(split := _split(record))
                found = entries.find(record) if subset is None or subset.lower() == split else None
                labels.add(record, is_kept=found is not None)
                if found is not None:
                    self._videos.append(found[0])
                    self._keys.append(found[1])
                    self._fields.append(_fields(record))
            entries.report()
        if not self._keys:
            raise _empty(name, subset, splits)
        self._label_codes = labels.of_samples
        self._labels, self.classes = labels.resolve(locations.parent(lists[0]))

    def __len__(self) -> int:
        return len(self._keys)

    def _sample(self, position: int) -> Sample:
        fields = self._fields[position]
        return Sample(
            self._videos[position],
            key=self._keys[position],
            label=self._labels[self._label_codes[position]],
            fields=json.loads(fields) if fields else None,
        )


class _Entries:
    """Finds the videos of one list, and says at the end which were not there."""

    def __init__(self, name: str, finder: VideoFinder) -> None:
        self._name = name
        self._finder = finder
        self._paths = 0
        self._probes: list[tuple[str, str]] = []  # places and paths, spread through the list
        self._found_ids = 0
        self._missing: list[tuple[str, str]] = []

    def find(self, record: ListEntry) -> tuple[str, str] | None:
        """A video's location and key. None if the list has only an id, and no file matches it."""
        written = _written_path(record)
        if refusal := self._finder.refusal(written):
            raise DatasetError(f"{record.place}: {written!r:.200} {refusal}.")
        if is_explicit(written):
            video = self._finder.locate(written)
            self._paths += 1
            if "://" not in written and (self._paths < 4 or self._paths.bit_count() == 1):
                self._probes.append((record.place, written))
            key = locations.relative(video, self._finder.folder)
            key = redact(key.partition("?")[0]) if "://" in key else key
            key = key.rpartition(".")[0] if is_video_path(key) else key
        else:
            label = record.values.get(record.roles.label or "")
            hints = _split(record), str(label), locations.base_name(self._name).partition(".")[0]
            if (found := self._finder.search(written, hints, record.place)) is None:
                self._missing.append((record.place, written))
                return None
            self._found_ids += 1
            video, key = found, written.replace("\\", "/").removeprefix("./")
            key = os.path.splitext(key)[0] if video.endswith(f"/{key}") else key
        return video, key

    def report(self) -> None:
        probes = self._probes[:_PROBES]
        if probes and not any(self._finder.exists(path) for _, path in probes):
            raise self._not_found(*probes[0], "no such file, nor do the others tried exist")
        if not self._missing:
            return
        place, name = self._missing[0]
        if self._paths:
            raise DatasetError(
                f"{place}: {name!r:.120} is not the name of a video in {self._finder.folder}. "
                "Correct or remove the line."
            )
        if not self._found_ids:
            raise self._not_found(place, name, "no video has this name, or any other in the list")
        warn(
            f"{self._name}: {len(self._missing):,} of {len(self._missing) + self._found_ids:,} "
            f"videos are not in {self._finder.folder} and are left out, such as {name!r} ({place})."
        )

    def _not_found(self, place: str, path: str, cause: str) -> DatasetError:
        folder, advice = self._finder.folder, "Pass the folder that the paths start from as root"
        if not is_url(folder):
            nearby = os.path.dirname(folder), os.path.join(folder, "videos"), os.getcwd()
            for other in nearby:
                if VideoFinder(AllowedPaths(other)).exists(path):
                    advice = f"It is in {other}, so pass root={other!r}"
        return DatasetError(f"{place}: {path!r:.200} in {folder}: {cause}. {advice}.")


def _records(location: str, finder: VideoFinder) -> Iterator[ListEntry]:
    text = read_text(location)
    return read_objects(text, location) if is_json(text) else read_table(text, location, finder)


def _split(record: ListEntry) -> str:
    split = record.values.get(record.roles.split) if record.roles.split else None
    return "" if split is None else str(split).strip().lower()


def _written_path(record: ListEntry) -> str:
    roles = record.roles
    path = record.values.get(roles.path)
    if type(path) not in (str, int) or not (text := str(path).strip()):
        raise DatasetError(
            f"{record.place}: its {roles.path} is {path!r:.80}, which names no video. Correct or "
            "remove it."
        )
    if roles.times is None:
        return text
    start, end = (_seconds(record, column) for column in roles.times)
    return f"{text}_{start:06d}_{end:06d}"


def _seconds(record: ListEntry, column: str) -> int:
    value = record.values.get(column, "")
    seconds = as_number(re.sub(r",0{1,2}$", "", str(value).strip()))
    if not isinstance(seconds, int | float) or seconds < 0 or seconds % 1:
        raise DatasetError(
            f"{record.place}: its {column} is {value!r:.80}, but a Kinetics file is named by whole "
            "seconds. Correct it."
        )
    return int(seconds)


def _fields(record: ListEntry) -> str:
    """The other columns, as JSON."""
    roles = record.roles
    fields: dict[str, Any] = dict(record.values)
    if roles.times is None:
        del fields[roles.path]
    else:
        fields |= {column: _seconds(record, column) for column in roles.times}
    if roles.label is not None and not roles.has_templates:
        fields.pop(roles.label, None)
    return json.dumps(fields, ensure_ascii=False) if fields else ""


def _empty(name: str, subset: str | None, splits: set[str]) -> DatasetError:
    if not splits:
        return DatasetError(f"{name}: no video, as the list is empty. Check the path.")
    if named := sorted(splits - {""}):
        return DatasetError(
            f"{name}: no sample is in the subset {subset!r}. Choose one of {named}."
        )
    return DatasetError(
        f"{name}: no split or subset column to find {subset!r} in. Leave subset out."
    )
