"""Hugging Face's layout: videos that a `metadata.csv`, `.jsonl` or `.parquet` describes."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Mapping
from typing import Any

from framefeed.datasets.dataset import Dataset, warn
from framefeed.datasets.formats.foreign import peek
from framefeed.datasets.formats.lists import open_lists
from framefeed.datasets.sample import Sample
from framefeed.errors import DatasetError
from framefeed.sources import locations

METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_SUBSET = re.compile(
    r"(.*[-_. 0-9])?(train(ing)?|val(id(ate|ation)?)?|dev|test(ing)?|eval(uation)?)([-_. 0-9].*)?",
    re.IGNORECASE,
)
_PLAIN_SUBSET = re.compile(r"train(ing)?|val(id(ate|ation)?)?|dev|test(ing)?|eval(uation)?", re.I)
_FILE_COLUMN = re.compile(rb"file_names?\b")  # also as the end of a camera's column
_MAIN_FILE_COLUMN = re.compile(rb"\bfile_name\b")


def metadata_files(folder: str, files: Iterable[str]) -> list[str]:
    """Those of a folder's files that are such tables, which have a `file_name` column."""
    named = [path for path in files if path.rpartition("/")[2] in METADATA_NAMES]
    return [path for path in named if _FILE_COLUMN.search(_header(locations.join(folder, path)))]


def has_file_name(location: str) -> bool:
    """Whether a table has that very column, and so was probably meant for this layout."""
    return bool(_MAIN_FILE_COLUMN.search(_header(location)))


def _header(location: str) -> bytes:
    locations.consulted(location)
    if location.endswith(".parquet"):
        return peek(location, end=True)
    return peek(location).replace(b"\0", b"").lstrip().partition(b"\n")[0]


class MetadataFolder(Dataset):
    """The rows of all the tables, with the subset that each file's folder names.

    Where the tables have no labels, the other folders are the classes, as they are without tables.

    Args:
        tables, media: Paths within the folder, of the tables and of the files that should be in
            them.
        files: Those of all its files.
    """

    def __init__(
        self,
        folder: str,
        tables: list[str],
        media: list[str],
        files: list[str],
        subset: str | None,
        columns: Mapping[str, Any] | None,
    ) -> None:
        self.name, self._root = folder, locations.absolute(folder)
        self._with_tables_in = {path.rpartition("/")[0] for path in tables}
        self._chosen = subset
        is_folder = subset is not None and any(
            path.startswith(f"{subset}/") or self._split(path)[0] == subset for path in files
        )
        if columns is None and (stray := next(filter(self._is_stray, media), None)):
            raise DatasetError(
                f"{folder}: {tables[0]} describes only its own folder, and {stray!r} lies outside. "
                "Open that folder, or put one table above all the files."
            )
        self._rows = open_lists(
            [locations.join(self._root, path) for path in tables],
            folder,
            subset=None if is_folder else subset,
            columns=columns,
            folder=self._root,
        )
        self.classes, self.shares_videos = self._rows.classes, self._rows.shares_videos
        self._positions = array("q")
        listed: dict[str, None] = {}
        has_labels = "label" in (columns or {})
        for position, row in enumerate(self._rows):
            paths = self._paths_of(row)
            listed |= dict.fromkeys(paths)
            has_labels = has_labels or row.label is not None
            if not is_folder or self._is_chosen(paths[0]):
                self._positions.append(position)
        if not self._positions:
            raise DatasetError(
                f"{folder}: no row of {tables[0]} or its like is in the subset {subset!r}. Add a "
                f"{METADATA_NAMES[0]} to that subfolder, or open the subfolder itself."
            )
        if listed.keys().isdisjoint(media):
            raise DatasetError(
                f"{folder}: {tables[0]} names none of the files that are there, such as "
                f"{media[0]!r}. Give each file's path from the table's folder."
            )
        self._labels: dict[str | None, int] = {}
        if not has_labels and len(classes := self._class_folders([*listed, *media], files)) > 1:
            self.classes = sorted(filter(None, classes))
            self._labels = {name: label for label, name in enumerate(self.classes)}
        self.recognised = f"a Hugging Face folder, described by {self._rows.recognised}"
        self.recognised += "; classes from its subfolders" * bool(self._labels)
        if is_folder or subset is None:  # or the rows of the other subsets are not at hand
            self._report(filter(self._is_chosen, media), filter(self._is_chosen, files), listed)

    def _is_stray(self, path: str) -> bool:
        """Whether a file is neither below a table nor in a subset, which may lack a table."""
        folders = path.split("/")[:-1]
        above = ("/".join(folders[:depth]) for depth in range(len(folders) + 1))
        return self._with_tables_in.isdisjoint(above) and not any(map(_SUBSET.fullmatch, folders))

    def _class_folders(self, media: list[str], files: list[str]) -> set[str | None]:
        """As without tables, an empty folder or one without rows keeps its place among them."""
        places = set(map(self._split, media))
        if classes := {name for subset, name in places if subset is not None}:
            return classes
        empty = locations.subfolders(self._root) - {path.partition("/")[0] for path in files}
        return {name for _, name in places} | empty

    def _report(self, media: Iterable[str], files: Iterable[str], listed: dict[str, None]) -> None:
        if unlisted := [path for path in media if path not in listed]:
            self.recognised += f"; {len(unlisted):,} files without a row left out"
            warn(
                f"{self.name}: files such as {unlisted[0]!r} ({len(unlisted):,}) are left out, as "
                "no metadata file has a row for them. Add rows, or pass a pattern such as "
                "'**/*.mp4' to read the videos without their metadata."
            )
        there = set(files)
        local = (path for path in listed if self._is_chosen(path) and not _is_absolute(path))
        if missing := [path for path in local if path not in there]:
            warn(
                f"{self.name}: its metadata names files that are not there, such as "
                f"{missing[0]!r} ({len(missing):,}). Reading their samples will fail. Fetch the "
                "files, or remove their rows."
            )

    def _is_chosen(self, path: str) -> bool:
        chosen = self._chosen
        return chosen is None or path.startswith(f"{chosen}/") or self._split(path)[0] == chosen

    def _paths_of(self, row: Sample) -> list[str]:
        videos = row.video.values() if isinstance(row.video, Mapping) else [row.video]
        return [locations.relative(locations.absolute(str(each)), self._root) for each in videos]

    def _split(self, path: str) -> tuple[str | None, str | None]:
        """The subset and the class that a file's folders name."""
        folders = [] if _is_absolute(path) else path.split("/")[:-1]
        for depth, name in enumerate(folders, 1):
            # A class may be called "driving test", but such a folder has no table of its own.
            has_table = "/".join(folders[:depth]) in self._with_tables_in
            is_chosen = "/".join(folders[:depth]) == self._chosen
            if is_chosen or (_SUBSET if has_table else _PLAIN_SUBSET).fullmatch(name):
                return name, next(iter(folders[depth:]), None)
        return None, next(iter(folders), None)

    def __len__(self) -> int:
        return len(self._positions)

    def _sample(self, position: int) -> Sample:
        sample = self._rows[self._positions[position]]
        subset, name = self._split(self._paths_of(sample)[0])
        if subset is not None:
            sample.subset = subset
        if self._labels:
            sample.label = self._labels.get(name)
        return sample


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or "://" in path
