"""The columns of `Dataset.metadata` in an index, and what tells whether they still hold."""

from __future__ import annotations

import os
import time
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.metadata_columns import (
    COLUMNS,
    SQUARE_COLUMNS,
    MetadataColumns,
    MetadataTable,
    Part,
    RowFunction,
    SavedColumns,
    VideoUses,
    as_shown,
    measure,
)
from framefeed.datasets.sample import Sample
from framefeed.datasets.saved.checksums import NO_VERSION, changed_since
from framefeed.datasets.saved.index_file import IndexFile, IndexWriter, SavedTables
from framefeed.datasets.saved.index_paths import leaves_folder, within
from framefeed.datasets.saved.records import VideoRecord
from framefeed.datasets.split_mix import pieces
from framefeed.errors import FramefeedError
from framefeed.sources import Source, as_source, is_url
from framefeed.sources.member import MemberSource
from framefeed.video.index.building import build_index

_MOST_CHECKED_FILES = 100_000


class _IndexedFile(NamedTuple):
    path: str  # empty unless it is a local file of its own, which is looked at again
    stamp: int
    uses: VideoUses


def _stamp(status: os.stat_result) -> int:
    return (status.st_ctime_ns + status.st_mtime_ns + status.st_size + status.st_ino) % 2**63


class MetadataCollector:
    """Learns which sample takes what of which video, while an index is written."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._files: dict[int, _IndexedFile] = {}
        self._keyless = VideoUses()  # of videos that an index does not file

    def add_sample(
        self, position: int, sample: Sample, keyed: list[tuple[int | None, Source]]
    ) -> None:
        """This must come before its videos are read, so that a change in between shows."""
        for number, (name, (key, source)) in enumerate(zip(sample.video_names, keyed, strict=True)):
            if key is not None and key not in self._files:
                self._files[key] = _IndexedFile(*self._state(source), VideoUses())
            uses = self._keyless if key is None else self._files[key].uses
            uses.add(position, Part.of(sample, name), number == 0)

    def _state(self, source: Source) -> tuple[str, int]:
        if source.location is None or source.is_remote or isinstance(source, MemberSource):
            return "", NO_VERSION
        path = within(self._folder, source.location)
        try:
            status = os.stat(source.location)
        except (OSError, ValueError):
            return path, NO_VERSION
        return path, NO_VERSION if changed_since(status, time.time_ns()) else _stamp(status)

    def arrays(self, count: int, writer: IndexWriter) -> dict[str, NDArray[Any]]:
        """What the index is to hold for its `count` samples, once `writer` has all the videos."""
        table, failed = MetadataTable(count), dict(self._files)
        for key, data in writer.videos():
            if (record := VideoRecord.parse(memoryview(data))) is not None:
                uses = failed.pop(key).uses
                table.fill(uses, measure(record.video_index(), uses.parts))
        for uses in [self._keyless, *(file.uses for file in failed.values())]:
            if uses.positions:
                table.fill(uses, None)
        for key, file in failed.items():  # the cause may pass while the file stays the same
            self._files[key] = file._replace(stamp=NO_VERSION)
        files = [file for file in self._files.values() if file.path]
        users = [file.uses.positions for file in files]
        paths = b"".join(os.fsencode(file.path) + b"\0" for file in files)
        return table.columns() | {
            "file_paths": np.frombuffer(paths, "|u1"),
            "file_stamps": np.array([file.stamp for file in files], "<i8"),
            "file_bounds": np.cumsum([0, *map(len, users)], dtype="<i8"),
            "file_samples": np.array([each for own in users for each in own], "<i8"),
        }


def read_columns(
    file: IndexFile,
    folder: str,
    positions: NDArray[Any],
    *,
    portable: bool,
) -> SavedColumns | None:
    """The saved rows of some samples, or None if the index has none."""
    if (saved := _columns(file)) is None:
        return None
    is_wanted = np.zeros(len(file.samples), bool)
    is_wanted[positions] = True
    if (is_stale := _stale_samples(file, folder, is_wanted, portable)) is None:
        return None
    columns = {name: column[positions] for name, column in saved.items()}
    return SavedColumns(columns, is_stale[positions])


def map_columns(
    file: IndexFile,
    folder: str,
    function: RowFunction,
    is_wanted: NDArray[np.bool_],
    *,
    portable: bool,
    square_pixels: bool = False,
) -> tuple[NDArray[Any], NDArray[np.bool_]] | None:
    """A function of each saved row, and a mask of the wanted rows that no longer hold.

    An index of very many files is trusted, since looking at each would take minutes.
    """
    if (saved := _columns(file)) is None or not len(is_wanted):
        return None
    if square_pixels and not SQUARE_COLUMNS.keys() <= (file.metadata or {}).keys():
        return None
    is_stale: NDArray[np.bool_] | None = np.zeros(len(is_wanted), bool)
    if len(_file_table(file, "stamps")) <= _MOST_CHECKED_FILES:
        is_stale = _stale_samples(file, folder, is_wanted, portable)
    if is_stale is None:
        return None
    values = []
    for piece in pieces(len(is_wanted)):
        columns = {name: column[piece] for name, column in saved.items()}
        values.append(function(as_shown(columns, square_pixels)))
        file.release_pages()
    return np.concatenate(values), is_stale


def _columns(file: IndexFile) -> MetadataColumns | None:
    if (arrays := file.metadata) is None or not arrays.keys() >= COLUMNS.keys() - SQUARE_COLUMNS:
        return None
    return {
        name: np.frombuffer(arrays[name], kind)
        if name in arrays
        else np.broadcast_to(np.zeros((), kind), len(file.samples))
        for name, kind in COLUMNS.items()
    }


def _file_table(file: IndexFile, name: str, kind: str = "<i8") -> NDArray[Any]:
    return np.frombuffer((file.metadata or {})[f"file_{name}"], kind)


def _stale_samples(
    file: IndexFile, folder: str, is_wanted: NDArray[np.bool_], portable: bool
) -> NDArray[np.bool_] | None:
    """The wanted samples whose rows must be found again, or None if no row can be trusted."""
    stamps, bounds, users = (_file_table(file, name) for name in ("stamps", "bounds", "samples"))
    paths = os.fsdecode(_file_table(file, "paths", "|u1").tobytes()).split("\0")
    # Whatever could not be read is tried again, unless it is a local file that has not changed.
    is_stale: NDArray[np.bool_] = ~np.frombuffer((file.metadata or {})["readable"], bool)
    is_stale[users] = False
    used = np.flatnonzero(
        np.logical_or.reduceat(is_wanted[users], bounds[:-1]) if len(users) else []
    )
    tables, start = SavedTables([file], folder), os.path.join(folder, "")
    for number, stamp in zip(used.tolist(), stamps[used].tolist(), strict=True):
        path = paths[number]
        if portable and leaves_folder(path):
            return None
        location = path if path.startswith("/") else start + path
        if not (is_url(location) or _is_unchanged(location, stamp, tables)):
            is_stale[users[bounds[number] : bounds[number + 1]]] = True
    is_stale &= is_wanted
    return is_stale


def _is_unchanged(location: str, stamp: int, tables: SavedTables) -> bool:
    """Whether a video is as it was indexed, or could not be opened then and still cannot."""
    was_unreadable = False
    try:
        if stamp != NO_VERSION and stamp == _stamp(os.stat(location)):
            return True
        with closing(as_source(location)) as source:
            if any(tables.records(source)):
                return tables.find(source) is not None  # it may only have been copied
            was_unreadable = not os.path.isdir(location)  # a folder of frames is not opened so
            build_index(source, None)
    except (FramefeedError, OSError):
        return was_unreadable
    return False
