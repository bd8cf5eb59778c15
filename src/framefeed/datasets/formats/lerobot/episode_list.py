"""The tables of a dataset's episodes and tasks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from framefeed.datasets.dataset import warn
from framefeed.datasets.episodes.row_file import TableColumns, objects
from framefeed.datasets.formats.lerobot.info import RobotInfo, json_lines, understanding
from framefeed.datasets.formats.lerobot.parquet import as_numbers, numbered_files, open_parquet
from framefeed.errors import DatasetError, SourceError
from framefeed.sources import is_url, locations

_EPISODES = "meta/episodes"


def read_episodes(info: RobotInfo, columns: Sequence[str] | None) -> TableColumns:
    """Columns of the table of episodes, sorted by `episode_index`. None is all but statistics.

    `episode_index` and `length` always come along. Other columns are left out if they are absent.
    """
    columns = None if columns is None else ["episode_index", "length", *columns]
    location = info.inside(_EPISODES if info.shares_files else f"{_EPISODES}.jsonl")
    with understanding(location):
        if info.shares_files:
            parts = [part for file in _files(info) if (part := _read_part(file, columns))]
        else:
            parts = list(_read_lines(location, columns))
        if not parts:
            raise DatasetError(
                f"{location}: no episode is listed there. Fetch the whole dataset, or call "
                "finalize() on the one that is being recorded."
            )
        table = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        for key in ("episode_index", "length"):
            try:
                table[key] = table[key].astype(np.int64)
            except (TypeError, ValueError, OverflowError):
                raise ValueError(f"an episode's {key} is missing or not a number") from None
        numbers, order = np.unique(table["episode_index"], return_index=True)
        if len(numbers) < len(table["length"]) or table["length"].min() < 0:
            raise ValueError("an episode is listed twice, or has a negative length")
    return {key: column[order] for key, column in table.items()}


def check_count(info: RobotInfo, listed: int) -> None:
    if isinstance(stated := info.stated.get("total_episodes"), int) and listed < stated:
        warn(
            f"{info.location}: it counts {stated:,} episodes, but only {listed:,} are listed "
            "beside it, and only those are read. Fetch the rest, or correct total_episodes."
        )


def _files(info: RobotInfo) -> list[str]:
    folder = info.inside(_EPISODES)
    with suppress(SourceError):
        if paths := [path for path in locations.files_below(folder) if path.endswith(".parquet")]:
            return [locations.join(folder, path) for path in paths]
    if not is_url(folder):
        return []
    return list(numbered_files(lambda a, b: f"{folder}/chunk-{a:03d}/file-{b:03d}.parquet"))


def _read_part(location: str, columns: list[str] | None) -> TableColumns:
    with open_parquet(location) as file:
        stored = [key for key in file.schema_arrow.names if not key.startswith("stats/")]
        columns = [key for key in columns or stored if key in stored]
        table = file.read(columns, use_threads=False)
        found = {key: as_numbers(table[key]) for key in columns if len(table)}
        return {
            key: objects(table[key].to_pylist()) if numbers is None else numbers.copy()
            for key, numbers in found.items()
        }


def _read_lines(location: str, columns: list[str] | None) -> Iterator[TableColumns]:
    if lines := list(json_lines(location)):
        yield {key: objects([line.get(key) for line in lines]) for key in columns or lines[0]}


def read_texts(info: RobotInfo, noun: str) -> dict[int, str]:
    """The text of each "task" or "subtask", by its own index."""
    index = f"{noun}_index"
    if not info.shares_files:
        with understanding(location := info.inside(f"meta/{noun}s.jsonl")):
            return _by_index(noun, ((line[index], line[noun]) for line in json_lines(location)))
    with open_parquet(info.inside(f"meta/{noun}s.parquet")) as file:
        table: dict[str, list[Any]] = file.read(use_threads=False).to_pydict()
        # The text is the index of a pandas frame, which older writers left without a name.
        texts = table[noun] if noun in table else table["__index_level_0__"]
        return _by_index(noun, zip(table[index], texts, strict=True))


def _by_index(noun: str, pairs: Iterable[tuple[Any, str]]) -> dict[int, str]:
    texts: dict[int, str] = {}
    for index, text in pairs:
        if (first := texts.setdefault(int(index), text)) != text:
            raise ValueError(f"the {noun}_index {index} is both {first!r:.80} and {text!r:.80}")
    return dict(sorted(texts.items()))
