"""Datasets whose samples come with saved packet tables."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from framefeed.datasets.dataset import Dataset
from framefeed.datasets.sample import Sample
from framefeed.datasets.saved.index_file import IndexFile, Tables
from framefeed.datasets.saved.index_paths import Request
from framefeed.datasets.saved.npz import UnusableIndexError
from framefeed.datasets.saved.sample_rows import RowDecoder
from framefeed.errors import DatasetError


class SavedDataset(Dataset):
    """The samples that an index lists. It pickles as the index's path."""

    def __init__(self, request: Request, file: IndexFile, rows: RowDecoder, tables: Tables) -> None:
        self.name = request.name
        self.classes = list(file.classes)
        self.shares_videos = file.shares_videos
        self._request = request
        self._file = file
        self._rows = rows
        self._tables = tables

    def __len__(self) -> int:
        return len(self._file.samples)

    def _sample(self, position: int) -> Sample:
        return _with_tables(self._rows.decode(self._file, position), self._tables)

    def __reduce__(self) -> tuple[Callable[..., Dataset], tuple[Any, ...]]:
        file = self._file
        return _reopen, (
            self._request,
            file.path,
            file.listing_id,
            len(self),
            self._rows,
            self._tables,
        )


def _reopen(
    request: Request, path: str, listing_id: str, count: int, rows: RowDecoder, tables: Tables
) -> Dataset:
    with suppress(OSError, UnusableIndexError):
        file = IndexFile(path)
        if file.listing_id == listing_id:
            return SavedDataset(request, file, rows, tables)
        count = -1
    # Another machine has a cache of its own.
    from framefeed.datasets.opening import open_dataset

    dataset = open_dataset(request.sources, subset=request.subset, root=request.root)
    if len(dataset) != count:
        raise DatasetError(
            f"{request.name}: its samples have changed since it was opened. Open it again."
        )
    return dataset


class ScannedDataset(Dataset):
    """Any dataset, with whichever of the saved tables still describe its videos."""

    def __init__(self, scanned: Dataset, tables: Tables) -> None:
        self.name = scanned.name
        self.classes = scanned.classes
        self.shares_videos = getattr(scanned, "shares_videos", False)
        self._scanned = scanned
        self._tables = tables

    def __len__(self) -> int:
        return len(self._scanned)

    def _sample(self, position: int) -> Sample:
        return _with_tables(self._scanned._sample(position), self._tables)


def scanned_with(scanned: Dataset, tables: Tables) -> Dataset:
    if hasattr(scanned, "saved_index"):  # a dataset with more to offer takes the tables itself
        scanned.saved_index = tables.find
        return scanned
    return ScannedDataset(scanned, tables)


def _with_tables(sample: Sample, tables: Tables) -> Sample:
    sample.saved_index = tables  # type: ignore[method-assign]
    return sample
