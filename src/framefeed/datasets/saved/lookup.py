"""Finds the index of a dataset, judges how much of it still holds, and serves its samples."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.dataset import Dataset, warn
from framefeed.datasets.fingerprints import PROBES, Fingerprint
from framefeed.datasets.formats.pack.packed_robot import PackedRobot
from framefeed.datasets.metadata_columns import RowFunction, SavedColumns
from framefeed.datasets.sample import IndexTables, Sample
from framefeed.datasets.saved.dependencies import DependencyChangedError, DependencyTracker
from framefeed.datasets.saved.index_file import LISTING_RULES, IndexFile, SavedTables
from framefeed.datasets.saved.index_paths import DatasetArguments, leaves_folder, local_copy
from framefeed.datasets.saved.npz import UnusableIndexError
from framefeed.datasets.saved.sample_rows import RowDecoder
from framefeed.datasets.saved.saved_metadata import map_columns, read_columns
from framefeed.errors import DatasetError, SourceError
from framefeed.sources import is_url, redact
from framefeed.sources.remote.policy import UnreachableError


class FoundIndex(NamedTuple):
    """An index that may serve a dataset."""

    file: IndexFile
    portable: bool  # it lies beside the data, and so may have been copied with it
    is_own: bool  # otherwise it is of a wider dataset, and only its packet tables are of use


def open_saved(
    source: Any,
    *,
    root: Any,
    subset: str | None,
    columns: Any = None,
    images: bool = False,
    scan: Callable[[], Dataset],
    reopen: Callable[..., Dataset],
) -> Dataset | None:
    """The dataset as its saved index has it, or None if it has no index.

    `scan` lists it afresh, and is called only if the saved listing is absent or out of date.
    `reopen` is `open_dataset`, which a pickle calls on a machine that lacks this index.
    """
    arguments = DatasetArguments.of(source, root, subset, columns, images)
    files, complaints = [], list[str]()
    for file, portable, is_own in find_indexes(arguments, complaints):
        files.append(file)
        if not is_own or file.listing_id is None:
            continue
        if portable and any(leaves_folder(each.path) for each in file.dependencies):
            complaints.append(f"{file.path}: the saved index names files outside its folder.")
            continue
        tracker = DependencyTracker(arguments.folder, portable=portable)
        try:
            shards = tracker.check(file.dependencies)
        except DependencyChangedError as change:
            is_pack = any(each.kind == "pack" for each in file.dependencies)
            complaints.append(
                f"{change} has changed since it was indexed, so the samples are listed again. "
                + ("If a shard is lost, the same `framefeed pack` command restores it. " * is_pack)
                + "Run `framefeed index` to accept the change."
            )
        else:
            if not (tracker.cannot_list or _is_read_alike(file, tracker)):
                continue
            rows = RowDecoder(arguments.folder, shards, portable=portable)
            tables = SavedTables(files[::-1], arguments.folder)
            reopen = partial(reopen, arguments.sources, **arguments.options)
            for message in file.warnings:
                warn(message.replace("\0", arguments.folder))
            return SavedDataset(file, arguments.name, rows, tables, reopen)
    if complaints:
        warn(complaints[0])
    if not files:
        return None
    dataset = scan()
    dataset.index_tables = SavedTables(files, arguments.folder)
    return dataset


def _is_read_alike(file: IndexFile, tracker: DependencyTracker) -> bool:
    """Whether this release would list the samples that the index holds.

    Of the listings made by other rules, that is certain only for shards, and for folders that
    hold nothing but the listed videos.
    """
    kinds = {each.kind for each in file.dependencies} - {"absent"}
    if file.listing_rules == LISTING_RULES or "shard" in kinds:
        return True
    return not kinds or (
        kinds == {"folder"} and tracker.count_files(file.dependencies) == len(file.samples)
    )


def find_indexes(arguments: DatasetArguments, complaints: list[str]) -> Iterator[FoundIndex]:
    """The usable indexes, the most fitting first. `complaints` is told of the unusable ones."""
    wider = [arguments, arguments._replace(subset=None)]
    wider += [arguments._replace(columns=None, images=False), arguments.whole_folder]
    # A name added to a signed URL is no URL, and each look at a server costs a request.
    may_look = not any("?" in each for each in arguments.sources if is_url(each))
    for each in (each for at, each in enumerate(wider) if each not in wider[:at]):
        for portable in (False, True):
            try:
                location = each.beside if portable else each.cached
                if is_url(location):
                    path = local_copy(location) if may_look else None
                else:
                    path = location if os.path.isfile(location) else None
                if path is not None:
                    yield FoundIndex(IndexFile(path), portable, each is arguments)
            except UnusableIndexError as error:
                complaints.append(str(error))
            except SourceError as error:  # a private bucket says "denied" of a missing file
                may_look = may_look and not isinstance(error, UnreachableError)
            except OSError as error:
                complaints.append(f"{redact(location)}: the saved index cannot be used: {error}.")


class SavedDataset(PackedRobot, Dataset):
    """The samples that an index lists. It pickles as the index's path.

    `reopen` is a picklable function that opens the same dataset where that index is absent.
    """

    def __init__(
        self,
        file: IndexFile,
        name: str,
        rows: RowDecoder,
        tables: IndexTables | None,
        reopen: Callable[[], Dataset],
    ) -> None:
        self.name = name
        self.classes = list(file.classes)
        self.recognised = file.recognised or _format_of(file)
        self.shares_videos, self.robot = file.shares_videos, file.robot
        self.reads_to_make_samples = any(each.kind == "shard" for each in file.dependencies)
        self.index_tables = tables
        self._file = file
        self._rows = rows
        self._reopen = reopen

    def __len__(self) -> int:
        return len(self._file.samples)

    def _sample(self, position: int) -> Sample:
        return self._rows.decode(self._file, position)

    def sample_name(self, position: int) -> str:
        name = self._rows.name(self._file, position)
        if len(self) > PROBES:  # whole pages are mapped for each of these scattered rows
            self._file.release_pages()
        return name

    def saved_metadata(self, positions: NDArray[Any]) -> SavedColumns | None:
        return read_columns(self._file, self._rows.folder, positions, portable=self._rows.portable)

    def map_metadata(
        self, function: RowFunction, is_wanted: NDArray[np.bool_], **options: Any
    ) -> NDArray[Any]:
        rows = self._rows
        saved = map_columns(
            self._file, rows.folder, function, is_wanted, portable=rows.portable, **options
        )
        if saved is None:
            return super().map_metadata(function, is_wanted, **options)
        values, is_stale = saved
        if is_stale.any():
            values[is_stale] = function(self.select(is_stale).metadata(**options))
        return values

    def fingerprint(self, probes: int) -> Fingerprint:
        own, names = super().fingerprint(probes), self._file.names_checksum
        return own if names is None else own | {"names": names}

    def __reduce__(self) -> tuple[Callable[..., Dataset], tuple[Any, ...]]:
        arguments = self.name, self._rows, self.index_tables, self._reopen
        return _unpickle, (self._file.path, self._file.listing_id, len(self), arguments)


def _format_of(file: IndexFile) -> str:
    """For an index that does not say how its dataset was read."""
    kinds = {each.kind for each in file.dependencies}
    return (
        "a pack" if "pack" in kinds else "tar shards" if "shard" in kinds else "a folder of videos"
    )


def _unpickle(path: str, listing_id: str, count: int, arguments: tuple[Any, ...]) -> Dataset:
    name, rows, tables, reopen = arguments
    changed = DatasetError(f"{name}: its samples have changed since it was opened. Open it again.")
    try:
        file = IndexFile(path)
    except (OSError, UnusableIndexError):  # another machine has a cache of its own
        dataset: Dataset = reopen()
        if len(dataset) != count:
            raise changed from None
        return dataset
    if file.listing_id != listing_id:
        raise changed
    return SavedDataset(file, name, rows, tables, reopen)
