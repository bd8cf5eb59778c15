"""Columns of a Parquet file, unpacked once into the cache folder for all processes to read.

Parquet gives up a row only with its whole group, which may be a hundred megabytes. A shuffled
epoch would have each worker decode, and keep, every table.
"""

from __future__ import annotations

import io
from collections.abc import Generator
from contextlib import closing, suppress
from functools import lru_cache, partial
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.dataset import warn
from framefeed.datasets.episodes.row_file import (
    ROW_FILE_VERSION,
    RowFile,
    StoredColumn,
    TableColumns,
    objects,
    write_rows,
)
from framefeed.datasets.formats.lerobot.parquet import as_numbers, open_parquet
from framefeed.datasets.formats.lerobot.table_folder import kept_table
from framefeed.datasets.saved.checksums import NO_VERSION, digest, version_digest
from framefeed.errors import DatasetError, SourceNotFoundError
from framefeed.sources import BufferSource, FileSource, Source, as_source

EMBEDDED, NAMED = b"=", b"@"
"""An image's cell starts with one of these, and goes on with the file or with its path."""

_KEYS = ("episode_index", "index")
_PART_BYTES = 4 << 20


class WantedColumns(NamedTuple):
    names: tuple[str, ...]
    are_images: bool
    opening: str
    """Differs each time that a dataset is opened, which is when its files are looked at again."""


class UnpackedTable:
    """Finds an episode's rows by their own `episode_index` and `index`."""

    def __init__(self, source: Source, version: str) -> None:
        self.file, self.version = RowFile(source), version
        runs = np.array(self.file.notes, np.int64).reshape(-1, 4)
        self.file.notes = None
        self._runs = runs[np.lexsort((runs[:, 1], runs[:, 0]))]
        self._episodes = self._runs[:, 0].copy()

    def runs_of(self, episode: int) -> list[list[int]]:
        """The first `index`, the first row and the length of each of an episode's runs of rows."""
        first, last = self._episodes.searchsorted((episode, episode + 1))
        runs: list[list[int]] = self._runs[first:last, 1:].tolist()
        return runs


@lru_cache(maxsize=4096)
def unpacked(location: str, wanted: WantedColumns) -> UnpackedTable:
    with closing(as_source(location)) as source:
        identity, version = source.identity, source.version or wanted.opening
        # A local file may be so new that a second change would keep its times.
        is_versioned = source.version is not None and (
            source.is_remote or version_digest(source, settled=True) != NO_VERSION
        )
    name = digest(identity, *wanted.names)
    state = digest(version if is_versioned else wanted.opening, ROW_FILE_VERSION)
    write = partial(_unpack, location, wanted)
    keep = partial(kept_table, f"{name:016x}", f"{state:016x}", write)
    try:
        path = keep()
        if is_versioned:  # otherwise the others may be those of datasets that are still open
            with suppress(OSError):
                for outdated in set(path.parent.glob("*.rows")) - {path}:
                    outdated.unlink()
        try:
            return UnpackedTable(FileSource(str(path)), version)
        except (DatasetError, SourceNotFoundError):  # the copy is damaged, or has been deleted
            path.unlink(missing_ok=True)
            return UnpackedTable(FileSource(str(keep())), version)
    except OSError as error:
        cause = error.strerror or str(error).rstrip(".")
    write(memory := io.BytesIO())  # if the dataset's own file is to blame, this raises that
    warn(
        f"The cache folder cannot be used: {cause}. So each process keeps its own copy of the "
        "dataset's tables in memory. Set FRAMEFEED_CACHE_DIR to another folder."
    )
    return UnpackedTable(BufferSource(memory.getvalue()), version)


class _RaggedError(Exception):
    """A column that began as numbers of one shape goes on otherwise."""


def _unpack(location: str, wanted: WantedColumns, file: IO[bytes]) -> None:
    ragged: set[str] = set()
    with open_parquet(location) as table:
        count = table.metadata.num_rows
    while True:
        runs: list[list[int]] = []
        # The table is open only inside the generator, so a full disk is not taken for its fault.
        with suppress(_RaggedError), closing(_parts(location, wanted, ragged, runs)) as parts:
            return write_rows(file, count, parts, notes=runs)
        file.seek(0)
        file.truncate()


def _parts(
    location: str, wanted: WantedColumns, ragged: set[str], runs: list[list[int]]
) -> Generator[TableColumns, None, None]:
    """The rows, a few megabytes at a time. It adds to `ragged` and `runs`."""
    names = list(dict.fromkeys([*_KEYS, *wanted.names]))
    with open_parquet(location) as table:
        if absent := set(names).difference(table.schema_arrow.names):
            raise KeyError(min(absent))
        about, row, forms = table.metadata, 0, dict[str, StoredColumn]()
        size = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        rows = min(max(_PART_BYTES * about.num_rows // max(size, 1), 1), 1 << 14)
        for batch in table.iter_batches(rows, columns=names, use_threads=False):
            _add_runs(runs, row, *(np.asarray(as_numbers(batch[key]), np.int64) for key in _KEYS))
            row += len(batch)
            part = {}
            for name in wanted.names:
                numbers = None if name in ragged else as_numbers(batch[name])
                part[name] = _others(batch[name], wanted) if numbers is None else numbers
                if forms.setdefault(name, form := StoredColumn.of(name, part[name])) != form:
                    ragged.add(name)
                    raise _RaggedError
            yield part


def _others(column: Any, wanted: WantedColumns) -> NDArray[Any]:
    cells = column.to_pylist()
    return objects(list(map(_image_cell, cells)) if wanted.are_images else cells)


def _image_cell(cell: dict[str, Any] | None) -> bytes:
    if cell and not cell.get("bytes") and cell.get("path"):
        return NAMED + str(cell["path"]).encode()
    return EMBEDDED + ((cell and cell.get("bytes")) or b"")


def _add_runs(
    runs: list[list[int]], row: int, episodes: NDArray[np.int64], indices: NDArray[np.int64]
) -> None:
    """A run is its episode, its first `index`, its first row and its length."""
    breaks = np.flatnonzero((np.diff(episodes) != 0) | (np.diff(indices) != 1)) + 1
    for start, stop in zip([0, *breaks.tolist()], [*breaks.tolist(), len(indices)], strict=True):
        episode, index = int(episodes[start]), int(indices[start])
        if runs and (runs[-1][0], runs[-1][1] + runs[-1][3]) == (episode, index):
            runs[-1][3] += stop - start
        else:
            runs.append([episode, index, row + start, stop - start])
