"""Folders that no other format claims: they hold videos, images or shards."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from framefeed.datasets.dataset import Dataset, warn
from framefeed.datasets.formats.folder import IMAGES_ADVICE, FolderDataset, FrameFolderDataset
from framefeed.datasets.formats.folder_listing import FolderListing
from framefeed.datasets.formats.foreign import foreign_annotations
from framefeed.datasets.formats.frame_folders import clip_folders
from framefeed.datasets.formats.interface import Format, name_of
from framefeed.datasets.formats.metadata_folder import METADATA_NAMES, MetadataFolder, has_file_name
from framefeed.datasets.formats.pack.contents import MANIFEST_NAME, check_complete
from framefeed.datasets.formats.pack.unfinished import check_finished
from framefeed.datasets.formats.shards.shard_dataset import open_shards
from framefeed.errors import DatasetError, OptionError, SourceNotFoundError
from framefeed.sources import is_url, locations


def _open_folders(
    folders: list[str],
    _: str,
    *,
    subset: str | None,
    workers: int,
    columns: Mapping[str, Any] | None,
    images: bool,
) -> Dataset:
    name = name_of(folders)
    shards: list[str] = []
    manifests: list[str] = []
    for folder in folders:
        check_finished(folder)
        listing = _listing(folder, subset)
        if not listing.files and is_url(folder):
            raise SourceNotFoundError(
                f"{listing.name}: no such file or folder, or the server lists nothing there. Check "
                "the URL, or name the files, as in shard-{000..099}.tar."
            )
        if datums := [path for path in listing.others if path.endswith(".datum")]:
            raise DatasetError(
                f"{listing.name}: it holds the Datumaro file {datums[0]}. Pass that dataset's own "
                "folder, which must be on this machine."
            )
        if columns is not None and not listing.tables:
            raise OptionError(
                f"{listing.name}: it has no metadata.csv with a file_name column. Leave columns "
                "out, or open the list file itself."
            )
        if listing.shards and not (listing.videos or (images and listing.stills)):
            shards += listing.shards
            manifests += (
                locations.join(listing.root, path)
                for path in listing.others
                if path.rpartition("/")[2] == MANIFEST_NAME
            )
            continue
        if len(folders) > 1 and (listing.videos or listing.stills):
            raise DatasetError(
                f"{name}: several folders of videos cannot be one dataset. Pass the folder "
                "above them, or a pattern of the videos such as 'train/*/*.mp4'."
            )
        if listing.shards:
            warn(
                f"{listing.name}: its videos are read, and tar files such as {listing.shards[0]} "
                "are not. To read those instead, pass a pattern such as '*.tar'."
            )
        if listing.tables:
            media = listing.videos + listing.stills * (images or not listing.videos)
            try:
                return MetadataFolder(folder, listing.tables, media, listing.files, subset, columns)
            except DatasetError as error:
                if columns is not None or not listing.videos:
                    raise
                # Other tools write files of that name too, which must not lock the videos away.
                listing = _without_tables(listing, subset, error)
        return _open_plain(listing, images=images)
    dataset = open_shards(shards, name, workers=workers)
    check_complete(manifests, dataset.packed_samples)
    return dataset


def _listing(folder: str, subset: str | None) -> FolderListing:
    """The subset's subfolder; but the whole folder if it has metadata, whose classes are shared."""
    if subset is None:
        return FolderListing(folder)
    if not is_url(folder):
        tables = [os.path.join(folder, name) for name in METADATA_NAMES]
        may_be_in_table = any(map(os.path.isfile, tables))
        may_be_deeper = not os.path.isdir(os.path.join(folder, subset))
        if (may_be_in_table or may_be_deeper) and (whole := FolderListing(folder)).tables:
            return whole
        for table in tables:
            locations.consulted(table)
    part = FolderListing(_subfolder(folder, subset))
    if (part.tables or not part.files) and (whole := FolderListing(folder)).tables:
        return whole
    return part


def _without_tables(listing: FolderListing, subset: str | None, error: Exception) -> FolderListing:
    if subset is not None and not any(path.startswith(f"{subset}/") for path in listing.files):
        raise error
    if any(has_file_name(locations.join(listing.root, path)) for path in listing.tables):
        warn(f"{error} Meanwhile, the folder is read as if it had no {listing.tables[0]}.")
    return listing if subset is None else FolderListing(_subfolder(listing.name, subset))


def _open_plain(listing: FolderListing, *, images: bool) -> Dataset:
    name = listing.name
    foreign = foreign_annotations(listing.root, listing.others)
    if not (listing.videos or (images and listing.stills)):
        if foreign:
            raise DatasetError(f"{name.rstrip('/')}/{foreign}")
        return _open_frame_folders(listing)
    if foreign:
        warn(f"{name.rstrip('/')}/{foreign}")
    if info := next((path for path in listing.others if _is_lerobot_info(path)), None):
        warn(
            f"{name}: {info} looks like part of a LeRobot dataset, whose rows and actions "
            "are not read: each sample is a whole file. Open the folder that holds `meta`, whose "
            "info.json must state a codebase_version."
        )
    if images:
        paths = sorted(listing.videos + listing.stills)
        dataset = FolderDataset(name, paths, listing.others, images=True)
    else:
        dataset = FolderDataset(name, listing.videos, listing.others + listing.stills)
        dataset.recognised += listing.report_stills()
    dataset.recognised += listing.report_previews()
    return dataset


def _is_lerobot_info(path: str) -> bool:
    return f"/{path}".endswith("/meta/info.json")


def _open_frame_folders(listing: FolderListing) -> Dataset:
    name, files = listing.name, listing.files
    if any(map(_is_lerobot_info, listing.others)):
        raise DatasetError(
            f"{name}: it holds no video, but seems to hold a LeRobot dataset. Open the folder that "
            "holds `meta`, whose info.json must state a codebase_version."
        )
    if clips := clip_folders(name, listing.stills):
        return FrameFolderDataset(name, clips, files)
    held = f"it holds {', '.join(files[:3])}" if files else "it is empty"
    advice = IMAGES_ADVICE if listing.stills else "Check the path."
    raise DatasetError(f"{name}: no video in this folder or below; {held}. {advice}")


def _subfolder(folder: str, subset: str) -> str:
    path = f"{folder.rstrip('/')}/{subset}"
    if not is_url(folder) and not os.path.isdir(path):
        others = sorted(locations.subfolders(folder))
        choice = f"Choose one of {others[:10]}" if others else "Leave subset out"
        raise DatasetError(f"{folder}: no subfolder for the subset {subset!r}. {choice}.")
    check_finished(path)
    return path


FOLDERS = Format(
    "folder",
    lambda it: it.is_folder,
    _open_folders,
    options=("subset", "workers", "columns", "images"),
    records_listing=True,
)
