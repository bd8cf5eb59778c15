"""`open_dataset`: recognises what a source is."""

from __future__ import annotations

import os

from framefeed.datasets.base import Dataset
from framefeed.datasets.folder import FolderDataset
from framefeed.errors import DatasetError, SourceNotFoundError


def open_dataset(source: str | os.PathLike[str]) -> Dataset:
    """The videos of a folder, with a class for each subfolder."""
    path = os.path.expanduser(os.fspath(source))
    if not os.path.exists(path):
        raise SourceNotFoundError(f"{path}: no such file or folder. Check the path.")
    if not os.path.isdir(path):
        raise DatasetError(f"{path}: not a folder. Pass the folder that holds the videos.")
    return FolderDataset(path)
