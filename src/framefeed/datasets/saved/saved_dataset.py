"""A dataset whose samples come from a saved index."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from framefeed.datasets.dataset import Dataset
from framefeed.datasets.sample import IndexTables, Sample
from framefeed.datasets.saved.index_file import IndexFile
from framefeed.datasets.saved.npz import UnusableIndexError
from framefeed.datasets.saved.sample_rows import RowDecoder
from framefeed.errors import DatasetError


class SavedDataset(Dataset):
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
        self.shares_videos = file.shares_videos
        self.index_tables = tables
        self._file = file
        self._rows = rows
        self._reopen = reopen

    def __len__(self) -> int:
        return len(self._file.samples)

    def _sample(self, position: int) -> Sample:
        return self._rows.decode(self._file, position)

    def __reduce__(self) -> tuple[Callable[..., Dataset], tuple[Any, ...]]:
        listing = self._file.path, self._file.listing_id, len(self)
        return _unpickle, (listing, self.name, self._rows, self.index_tables, self._reopen)


def _unpickle(
    listing: tuple[str, str, int],
    name: str,
    rows: RowDecoder,
    tables: IndexTables | None,
    reopen: Callable[[], Dataset],
) -> Dataset:
    path, listing_id, count = listing
    with suppress(OSError, UnusableIndexError):
        file = IndexFile(path)
        if file.listing_id == listing_id:
            return SavedDataset(file, name, rows, tables, reopen)
        count = -1
    dataset = reopen()  # another machine has a cache of its own
    if len(dataset) != count:
        raise DatasetError(f"{name}: its samples have changed since it was opened. Open it again.")
    return dataset
