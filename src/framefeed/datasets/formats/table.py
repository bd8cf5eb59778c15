"""The formats that `open_dataset` reads. To add one, write its `Format` and list it here."""

from framefeed.datasets.formats.any_folder import FOLDERS
from framefeed.datasets.formats.datumaro.discovery import DATUMARO
from framefeed.datasets.formats.folder import VIDEOS
from framefeed.datasets.formats.lerobot.robot_dataset import LEROBOT
from framefeed.datasets.formats.lists import HMDB_SPLITS, LISTS
from framefeed.datasets.formats.shards.shard_dataset import SHARDS

FORMATS = [DATUMARO, LEROBOT, HMDB_SPLITS, FOLDERS, SHARDS, VIDEOS, LISTS]
"""The first that recognises a source opens it.

`FOLDERS` takes every folder and `LISTS` every file that is left, so a new format goes before them.
"""
