"""Finds the index of a dataset, and judges how much of it still holds."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from framefeed.datasets.dataset import Dataset
from framefeed.datasets.saved.dependencies import ChangedError, Observer
from framefeed.datasets.saved.index_file import IndexFile, Tables
from framefeed.datasets.saved.index_paths import Request, leaves_folder, local_copy
from framefeed.datasets.saved.npz import UnusableIndexError
from framefeed.datasets.saved.sample_rows import RowDecoder
from framefeed.datasets.saved.saved_dataset import SavedDataset, scanned_with
from framefeed.errors import SourceError
from framefeed.sources import is_url, redact
from framefeed.sources.remote.policy import UnreachableError


class Found(NamedTuple):
    file: IndexFile
    portable: bool  # it lies beside the data, and so may have been copied with it
    is_own: bool  # otherwise it is of a wider dataset, and only its packet tables are of use


def open_saved(
    source: Any, *, root: Any, subset: str | None, scan: Callable[[], Dataset]
) -> Dataset | None:
    """The dataset as its saved index has it, or None if it has no index.

    `scan` lists it afresh, and is called only if the saved listing is absent or out of date.
    """
    request = Request.of(source, root, subset)
    files, complaints = [], list[str]()
    for file, portable, is_own in find_indexes(request, complaints):
        files.append(file)
        if not is_own or file.listing_id is None:
            continue
        if portable and any(leaves_folder(each.path) for each in file.witnesses):
            complaints.append(f"{file.path}: the saved index names files outside its folder.")
            continue
        try:
            shards = Observer(request.folder, portable=portable).check(file.witnesses)
        except ChangedError as change:
            is_pack = any(each.kind == "pack" for each in file.witnesses)
            complaints.append(
                f"{change} has changed since it was indexed, so the samples are listed again. "
                + ("If a shard is lost, the same `framefeed pack` command restores it. " * is_pack)
                + "Run `framefeed index` to accept the change."
            )
        else:
            rows = RowDecoder(request.folder, shards, portable=portable)
            return SavedDataset(request, file, rows, Tables(files[::-1], request.folder))
    if complaints:
        warnings.warn(complaints[0], stacklevel=3)
    return scanned_with(scan(), Tables(files, request.folder)) if files else None


def find_indexes(request: Request, complaints: list[str]) -> Iterator[Found]:
    """The usable indexes, the most fitting first. `complaints` is told of the unusable ones."""
    wider = dict.fromkeys([request, request._replace(subset=None), request.whole_folder])
    # A name added to a signed URL is no URL, and each look at a server costs a request.
    may_look = not any("?" in each for each in request.sources if is_url(each))
    for each in wider:
        for location, portable in ((each.cached, False), (each.beside, True)):
            try:
                if is_url(location):
                    path = local_copy(location) if may_look else None
                else:
                    path = location if os.path.isfile(location) else None
                if path is not None:
                    yield Found(IndexFile(path), portable, each is request)
            except UnusableIndexError as error:
                complaints.append(str(error))
            except SourceError as error:  # a private bucket says "denied" of a missing file
                may_look = may_look and not isinstance(error, UnreachableError)
            except OSError as error:
                complaints.append(f"{redact(location)}: the saved index cannot be used: {error}.")
