"""Keeps a pack that is still being written from passing for a whole one."""

import os

from framefeed._support.warning import warn
from framefeed.errors import DatasetError
from framefeed.sources import is_url

UNFINISHED_PACK = ".framefeed-packing"
"""A pack has this subfolder until it is finished."""

_WAY_OUT = "Run the same `framefeed pack` command again to finish it."


def check_finished(folder: str) -> None:
    if _is_unfinished(folder):
        raise DatasetError(f"{folder}: this pack is unfinished. {_WAY_OUT}")


def warn_if_unfinished(folder: str) -> None:
    """For shards that are named one by one, which the user may have meant."""
    if _is_unfinished(folder):
        cause = "this pack is unfinished, so some of its samples are missing"
        # Not the warning of datasets, which an index would repeat once the pack is finished.
        warn(f"{folder or '.'}: {cause}. {_WAY_OUT}")


def _is_unfinished(folder: str) -> bool:
    return not is_url(folder) and os.path.isdir(os.path.join(folder, UNFINISHED_PACK))
