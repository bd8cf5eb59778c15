"""Folders that no other format claims: they hold either videos or shards."""

from __future__ import annotations

import os

from framefeed.datasets.dataset import Dataset, warn
from framefeed.datasets.formats.folder import FolderDataset, is_video_name
from framefeed.datasets.formats.interface import Format, name_of
from framefeed.datasets.formats.pack.unfinished import check_finished
from framefeed.datasets.formats.shards.grouping import is_shard_name
from framefeed.datasets.formats.shards.shard_dataset import open_shards
from framefeed.errors import DatasetError, SourceNotFoundError
from framefeed.sources import is_url, locations


def _open_folders(folders: list[str], _: str, *, subset: str | None, workers: int) -> Dataset:
    name = name_of(folders)
    shards: list[str] = []
    for folder in folders:
        check_finished(folder)
        folder = folder if subset is None else _subfolder(folder, subset)
        base = locations.absolute(folder)
        files = locations.files_below(base)
        if not files and is_url(base):
            raise SourceNotFoundError(
                f"{folder}: no such file or folder, or the server lists nothing there. Check the "
                "URL, or name the files, as in shard-{000..099}.tar."
            )
        if datums := [path for path in files if path.endswith(".datum")]:
            raise DatasetError(
                f"{folder}: it holds the Datumaro file {datums[0]}. Pass that dataset's own "
                "folder, which must be on this machine."
            )
        tars = [locations.join(base, path) for path in files if is_shard_name(path)]
        if any(map(is_video_name, files)):
            if len(folders) > 1:
                raise DatasetError(
                    f"{name}: several folders of videos cannot be one dataset. Pass the folder "
                    "above them, or a pattern of the videos such as 'train/*/*.mp4'."
                )
            if tars:
                warn(
                    f"{folder}: its videos are read, and tar files such as {tars[0]} are not. To "
                    "read those instead, pass a pattern such as '*.tar'."
                )
            return FolderDataset(folder, files)
        if not tars:
            held = f"it holds {', '.join(files[:3])}" if files else "it is empty"
            raise DatasetError(
                f"{folder}: no video in this folder or below; {held}. Check the path."
            )
        shards += tars
    return open_shards(shards, name, workers=workers)


def _subfolder(folder: str, subset: str) -> str:
    path = f"{folder.rstrip('/')}/{subset}"
    if not is_url(folder) and not os.path.isdir(path):
        others = sorted(locations.subfolders(folder))
        choice = f"Choose one of {others[:10]}" if others else "Leave subset out"
        raise DatasetError(f"{folder}: no subfolder for the subset {subset!r}. {choice}.")
    check_finished(path)
    return path


FOLDERS = Format(
    "folder", lambda it: it.is_folder, _open_folders, ("subset", "workers"), records_listing=True
)
