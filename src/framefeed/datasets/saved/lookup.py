"""Finds the index of a dataset, and judges how much of it still holds."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from framefeed.datasets.dataset import Dataset, warn
from framefeed.datasets.saved.dependencies import DependencyChangedError, DependencyTracker
from framefeed.datasets.saved.index_file import IndexFile, SavedTables
from framefeed.datasets.saved.index_paths import DatasetArguments, leaves_folder, local_copy
from framefeed.datasets.saved.npz import UnusableIndexError
from framefeed.datasets.saved.sample_rows import RowDecoder
from framefeed.datasets.saved.saved_dataset import SavedDataset
from framefeed.errors import SourceError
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
    scan: Callable[[], Dataset],
    reopen: Callable[..., Dataset],
) -> Dataset | None:
    """The dataset as its saved index has it, or None if it has no index.

    `scan` lists it afresh, and is called only if the saved listing is absent or out of date.
    `reopen` is `open_dataset`, which a pickle calls on a machine that lacks this index.
    """
    arguments = DatasetArguments.of(source, root, subset)
    files, complaints = [], list[str]()
    for file, portable, is_own in find_indexes(arguments, complaints):
        files.append(file)
        if not is_own or file.listing_id is None:
            continue
        if portable and any(leaves_folder(each.path) for each in file.dependencies):
            complaints.append(f"{file.path}: the saved index names files outside its folder.")
            continue
        try:
            shards = DependencyTracker(arguments.folder, portable=portable).check(file.dependencies)
        except DependencyChangedError as change:
            is_pack = any(each.kind == "pack" for each in file.dependencies)
            complaints.append(
                f"{change} has changed since it was indexed, so the samples are listed again. "
                + ("If a shard is lost, the same `framefeed pack` command restores it. " * is_pack)
                + "Run `framefeed index` to accept the change."
            )
        else:
            rows = RowDecoder(arguments.folder, shards, portable=portable)
            tables = SavedTables(files[::-1], arguments.folder)
            reopen = partial(
                reopen, arguments.sources, subset=arguments.subset, root=arguments.root
            )
            return SavedDataset(file, arguments.name, rows, tables, reopen)
    if complaints:
        warn(complaints[0])
    if not files:
        return None
    dataset = scan()
    dataset.index_tables = SavedTables(files, arguments.folder)
    return dataset


def find_indexes(arguments: DatasetArguments, complaints: list[str]) -> Iterator[FoundIndex]:
    """The usable indexes, the most fitting first. `complaints` is told of the unusable ones."""
    wider = dict.fromkeys([arguments, arguments._replace(subset=None), arguments.whole_folder])
    # A name added to a signed URL is no URL, and each look at a server costs a request.
    may_look = not any("?" in each for each in arguments.sources if is_url(each))
    for each in wider:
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
