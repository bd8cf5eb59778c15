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
    MetadataTable,
    Part,
    SavedColumns,
    VideoUses,
    measure,
)
from framefeed.datasets.sample import Sample
from framefeed.datasets.saved.checksums import NO_VERSION, changed_since
from framefeed.datasets.saved.index_file import IndexFile, IndexWriter, SavedTables
from framefeed.datasets.saved.index_paths import leaves_folder, within
from framefeed.datasets.saved.records import VideoRecord
from framefeed.errors import FramefeedError
from framefeed.sources import Source, as_source, is_url
from framefeed.sources.member import MemberSource
from framefeed.video.index.building import build_index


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
    if (arrays := file.metadata()) is None:
        return None
    columns = {name: np.frombuffer(arrays[name], kind)[positions] for name, kind in COLUMNS.items()}
    stamps, bounds, users = (
        np.frombuffer(arrays[f"file_{name}"], "<i8") for name in ("stamps", "bounds", "samples")
    )
    paths = os.fsdecode(bytes(arrays["file_paths"])).split("\0")
    is_wanted, is_stale, is_local = np.zeros((3, len(file.samples)), bool)
    is_wanted[positions] = is_local[users] = True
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
    is_retried = ~(columns["readable"] | is_local[positions])
    return SavedColumns(columns, is_stale[positions] | is_retried)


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
