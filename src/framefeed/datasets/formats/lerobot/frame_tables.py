"""Reads an episode's rows, wherever they really are."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from framefeed.datasets.episodes.row_file import TableColumns
from framefeed.datasets.formats.lerobot.info import RobotInfo
from framefeed.datasets.formats.lerobot.parquet import as_numbers, numbered_files, open_parquet
from framefeed.datasets.formats.lerobot.unpacked import UnpackedTable, WantedColumns, unpacked
from framefeed.errors import DatasetError, SourceError, SourceNotFoundError
from framefeed.sources import locations, redact


class StatedRows(NamedTuple):
    """What the table of episodes says about one's rows."""

    episode: int
    length: int
    chunk: int
    file: int


class RowRun(NamedTuple):
    """Rows of one episode that lie together in a file."""

    first_index: int
    first_row: int
    length: int
    location: str
    table: UnpackedTable


class FrameTables:
    """The Parquet files that hold a dataset's rows."""

    def __init__(self, info: RobotInfo) -> None:
        self.info = info
        self._opening = os.urandom(8).hex()

    def wanted(self, *names: str, are_images: bool = False) -> WantedColumns:
        return WantedColumns(names, are_images, self._opening)

    def read(self, rows: StatedRows, wanted: WantedColumns, start: int, stop: int) -> TableColumns:
        """Some of an episode's rows, counted from its first."""
        try:
            return self._read(rows, wanted, start, stop)
        except SourceNotFoundError:  # the cache folder may be emptied at any time
            unpacked.cache_clear()
            return self._read(rows, wanted, start, stop)

    def _read(self, rows: StatedRows, wanted: WantedColumns, start: int, stop: int) -> TableColumns:
        parts = []
        for _, first, length, _, table in self.find(rows, wanted):
            if start < length and stop > 0:
                parts.append(table.file.read(first + max(start, 0), first + min(stop, length)))
            start, stop = start - length, stop - length
        if len(parts) == 1:
            return parts[0]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def find(self, rows: StatedRows, wanted: WantedColumns) -> list[RowRun]:
        """An episode's rows in order. Other files are searched if the stated one lacks them."""
        stated = self.info.file(rows.chunk, rows.file)
        runs = _runs_in(stated, rows.episode, wanted)
        if sum(run.length for run in runs) != rows.length and self.info.shares_files:
            files = self._files_by_episode.get(rows.episode, ())
            runs = [run for file in files for run in _runs_in(file, rows.episode, wanted)]
            runs.sort(key=lambda run: run.first_index)
        if (found := sum(run.length for run in runs)) != rows.length:
            where = "it and the other tables have" if self.info.shares_files else "it has"
            raise DatasetError(
                f"{redact(stated)}: episode {rows.episode} should have {rows.length:,} rows, but "
                f"{where} {found:,}. Fetch the file, or leave the episode out with episodes=."
            )
        return runs

    @cached_property
    def _files_by_episode(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for location in self._files():
            with suppress(DatasetError), open_parquet(location) as file:
                episodes: set[int] = set()
                for batch in file.iter_batches(columns=["episode_index"], use_threads=False):
                    episodes.update(np.unique(np.asarray(as_numbers(batch[0]), np.int64)).tolist())
                for episode in episodes:
                    found.setdefault(episode, []).append(location)
        return found

    def _files(self) -> list[str]:
        top, has_folder, _ = self.info.stated["data_path"].partition("/")
        if has_folder and "{" not in top:
            folder = self.info.inside(top)
            with suppress(SourceError):
                if paths := [it for it in locations.files_below(folder) if it.endswith(".parquet")]:
                    return [locations.join(folder, path) for path in paths]
        return list(numbered_files(self.info.file))

    def __getstate__(self) -> dict[str, Any]:
        return {"info": self.info, "_opening": self._opening}


def _runs_in(location: str, episode: int, wanted: WantedColumns) -> list[RowRun]:
    try:
        table = unpacked(location, wanted)
    except SourceNotFoundError:
        return []
    return [RowRun(index, row, n, location, table) for index, row, n in table.runs_of(episode)]
