"""The formats that `open_dataset` reads. To add one, write its `Format` and list it here."""

from framefeed.datasets.formats.any_folder import FOLDERS
from framefeed.datasets.formats.datumaro.discovery import DATUMARO
from framefeed.datasets.formats.folder import VIDEOS
from framefeed.datasets.formats.interface import Format
from framefeed.datasets.formats.lists import ListDataset
from framefeed.datasets.formats.shards.shard_dataset import SHARDS
from framefeed.sources.locations import is_list_name

LISTS = Format(
    "list",
    lambda file: is_list_name(file.name) or file.start is not None,
    ListDataset,
    options=("root", "subset"),
    records_listing=True,
)

FORMATS = [DATUMARO, FOLDERS, SHARDS, VIDEOS, LISTS]
"""The first that recognises a source opens it.

`FOLDERS` takes every folder and `LISTS` every file that is left, so a new format goes before them.
"""
