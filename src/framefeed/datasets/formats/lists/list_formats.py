"""Gives each list to its reader, and all their rows to one dataset."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any

from framefeed.datasets.formats.arrow import arrow_tables
from framefeed.datasets.formats.interface import Format, SourcePath
from framefeed.datasets.formats.lists.json_lists import STARTS_AS_JSON, read_objects
from framefeed.datasets.formats.lists.list_text import lines_of, read_text
from framefeed.datasets.formats.lists.text_tables import read_table
from framefeed.datasets.formats.rows.chunks import Chunk, Row, chunks_of
from framefeed.datasets.formats.rows.finding import VideoFinder
from framefeed.datasets.formats.rows.roles import checked_columns
from framefeed.datasets.formats.rows.row_checking import RowChecker
from framefeed.datasets.formats.rows.row_dataset import RowDataset
from framefeed.datasets.formats.rows.row_report import RowReport
from framefeed.errors import DatasetError
from framefeed.sources import is_url, locations

_HMDB_NAME = re.compile(r"(.+)_test_split\d\.txt")
_HMDB_SPLITS = {"0": "unused", "1": "train", "2": "test"}


def open_lists(
    lists: Any,
    name: str,
    *,
    root: str | None = None,
    subset: str | None = None,
    columns: Any = None,
    images: bool = False,
    folder: str = "",
) -> RowDataset:
    """The samples of some lists, or of one table. A row may name a still, whatever `images` is.

    Keys start from `folder`, if it is given.
    """
    finder_of = cache(VideoFinder)  # so that a folder is listed only once
    report = RowReport(name, subset, checked_columns(columns))

    def opened(table: Any) -> RowChecker:
        location = table if isinstance(table, str) else name
        base = locations.parent(location) if root is None else locations.absolute(root)
        finder = finder_of(base, root is not None, is_url(location))
        return RowChecker(location, finder, report, *_read(table, location, finder, columns))

    tables = lists if isinstance(lists, list | tuple) else [lists]
    return RowDataset(map(opened, tables), report, folder)


def _read(table: Any, name: str, finder: VideoFinder, columns: Any) -> tuple[str, Iterator[Chunk]]:
    """What kind of list it is, and its rows."""
    if arrow_tables.is_table(table):
        return "a table", arrow_tables.read_table_in_memory(table, name)
    if arrow_tables.is_parquet(name):
        return "a Parquet file", arrow_tables.read_parquet(name)
    text = read_text(name)
    start = next(text, "") + next(text, "")
    if STARTS_AS_JSON.match(start):
        return "a JSON list", read_objects("".join([start, *text]), name)
    chunks = read_table(lines_of(chain([start], text)), name, finder, dict(columns or {}))
    if (hmdb := _HMDB_NAME.fullmatch(locations.base_name(name))) and columns is None:
        return "HMDB51's splits", chunks_of(_hmdb(chunks, hmdb[1], finder.folder), f"{name}, line")
    return "a text list", chunks


def _hmdb(chunks: Iterable[Chunk], label: str, root: str) -> Iterator[tuple[int, Row]]:
    """The class is in the list's name, and the number on each line is the split."""
    folder = f"{label}/" if is_url(root) or os.path.isdir(f"{root}/{label}") else ""
    for chunk in chunks:
        for number, row in zip(chunk.numbers, map(chunk.unpack, chunk.texts), strict=True):
            if (split := _HMDB_SPLITS.get(row.get("label", ""))) is None:
                raise DatasetError(
                    f"{chunk.prefix} {number}: HMDB51's splits are 0, 1 or 2. If this is another "
                    "kind of list, pass columns={}."
                )
            yield number, {"path": folder + row["path"], "class_name": label, "split": split}


def _is_hmdb_folder(path: SourcePath) -> bool:
    if not (path.is_folder and path.is_alone and os.access(path.location, os.R_OK)):
        return False
    with os.scandir(path.location) as entries:
        names = (each.name for each in entries if not each.name.startswith((".", "framefeed-")))
        return all(map(_HMDB_NAME.fullmatch, chain([next(names, "")], names)))


def _open_hmdb_folder(folders: list[str], name: str, **options: Any) -> RowDataset:
    folder = locations.absolute(folders[0])
    lists = [f"{folder}/{each}" for each in locations.files_below(folder) if each.endswith(".txt")]
    if len({each.rpartition("_")[2] for each in lists}) > 1:
        raise DatasetError(f"{name}: it holds several splits. Open one, as {name}/*_split1.txt.")
    return open_lists(lists, name, **options)


def _is_list(file: SourcePath) -> bool:
    is_named = locations.is_list_name(file.name) or file.name.lower().endswith(".parquet")
    return is_named or file.start is not None


_OPTIONS = ("root", "subset", "columns", "images")
LISTS = Format("list", _is_list, open_lists, _OPTIONS, False, True, arrow_tables.is_table)
HMDB_SPLITS = Format("folder", _is_hmdb_folder, _open_hmdb_folder, _OPTIONS, records_listing=True)
