"""`open_dataset`: recognises what a source is."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from contextlib import closing

from framefeed.datasets import locations
from framefeed.datasets.base import Dataset
from framefeed.datasets.folder import FolderDataset, is_video_name
from framefeed.datasets.locations import PathLike, is_url
from framefeed.datasets.shards import ShardDataset
from framefeed.datasets.shards.compressed import is_archive
from framefeed.datasets.shards.grouping import is_shard_name
from framefeed.datasets.shards.tar import BLOCK
from framefeed.errors import DatasetError, OptionError, SourceNotFoundError
from framefeed.sources import as_source

_UNFINISHED_PACK = ".framefeed-packing"
_LIST_ENDINGS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".lst", ".list")
_REMOTE_THREADS = 8


def open_dataset(
    source: PathLike | Iterable[PathLike],
    *,
    subset: str | None = None,
    root: PathLike | None = None,
    encryption_key: str | bytes | None = None,
    workers: int = 0,
) -> Dataset:
    """The samples of a folder, list file, set of tar shards, pack or Datumaro dataset.

    Args:
        source: A path or URL, a pattern such as `"shard-{000..099}.tar"` or `"*.tar"`, or a list
            of those.
        subset: A subfolder, a value of a list's `split` column, or a Datumaro subset. None is all.
        root: The folder that the paths in a list file start from; by default the list's own.
            For Datumaro, one more folder in which media may lie.
        encryption_key: The key of an encrypted Datumaro dataset.
        workers: How many shards, or parts of a Datumaro file, are read at a time while opening.

    Raises:
        DatasetError: The source holds no video, or can be understood in more than one way.
    """
    source = locations.as_patterns(source)
    return scan_dataset(
        source, subset=subset, root=root, encryption_key=encryption_key, workers=workers
    )


def scan_dataset(
    source: PathLike | Iterable[PathLike],
    *,
    subset: str | None = None,
    root: PathLike | None = None,
    encryption_key: str | bytes | None = None,
    workers: int = 0,
) -> Dataset:
    """`open_dataset`, but from the files themselves even where there is a saved index."""
    patterns = locations.as_patterns(source)
    name = patterns if isinstance(patterns, str) else _name_of(patterns)
    root = None if root is None else locations.as_text(root, "root")
    found = locations.expand(patterns)
    if encryption_key is not None:
        raise OptionError(f"{name}: only a Datumaro dataset takes an encryption_key. Leave it out.")
    kind = _common_kind(found, name)
    if kind == "list":
        raise DatasetError(f"{name}: not a folder. Pass the folder that holds the videos.")
    if root is not None:
        raise OptionError(f"{name}: root is only for the paths in a list file. Leave it out.")
    if kind == "folder":
        return _open_folders(found, subset, workers)
    if subset is not None:
        raise OptionError(f"{name}: {kind}s have no subsets. Name only the files of {subset!r}.")
    return _open_shards(found, name, workers) if kind == "shard" else _open_videos(found)


def _name_of(patterns: list[str]) -> str:
    return patterns[0] + (f" and {len(patterns) - 1:,} more" if len(patterns) > 1 else "")


def _common_kind(found: list[str], name: str) -> str:
    examples = {_kind(location): location for location in reversed(found)}
    if len(examples) > 1:
        kinds = " and ".join(f"the {kind} {location}" for kind, location in examples.items())
        raise DatasetError(f"{name}: this mixes {kinds}. Name files of one kind.")
    return next(iter(examples))


def _kind(location: str) -> str:
    """By the name where that tells, so that many remote files cost no request each."""
    name = locations.base_name(location)
    if not name or (not is_url(location) and os.path.isdir(location)):
        return "folder"
    if is_shard_name(location):
        return "shard"
    if is_video_name(name):
        return "video"
    if name.lower().removesuffix(".gz").endswith(_LIST_ENDINGS):
        return "list"
    try:
        with closing(as_source(location)) as source:
            start = source.read(0, BLOCK)
    except SourceNotFoundError:
        return "folder"  # in a bucket, a folder is only the start of other names
    if is_url(location) and start.lstrip().startswith(b"<"):
        return "folder"  # a web server's listing
    return "shard" if is_archive(start) else "list"


def _open_folders(folders: list[str], subset: str | None, workers: int) -> Dataset:
    name = _name_of(folders)
    shards: list[str] = []
    for folder in folders:
        _check_finished(folder)
        folder = folder if subset is None else _subfolder(folder, subset)
        base = locations.absolute(folder)
        files = locations.files_below(base)
        tars = [locations.join(base, path) for path in files if is_shard_name(path)]
        if any(map(is_video_name, files)):
            if len(folders) > 1:
                raise DatasetError(
                    f"{name}: several folders of videos cannot be one dataset. Pass the folder "
                    "above them, or a pattern of the videos such as 'train/*/*.mp4'."
                )
            if tars:
                warnings.warn(
                    f"{folder}: its videos are read, and tar files such as {tars[0]} are not. To "
                    "read those instead, pass a pattern such as '*.tar'.",
                    stacklevel=4,
                )
            return FolderDataset(folder, files)
        if not tars:
            held = f"it holds {', '.join(files[:3])}" if files else "it is empty"
            raise DatasetError(
                f"{folder}: no video in this folder or below; {held}. Check the path."
            )
        shards += tars
    return _open_shards(shards, name, workers)


def _check_finished(folder: str) -> None:
    if not is_url(folder) and os.path.isdir(os.path.join(folder, _UNFINISHED_PACK)):
        raise DatasetError(
            f"{folder}: this pack is unfinished. Run the same `framefeed pack` command again to "
            "finish it."
        )


def _subfolder(folder: str, subset: str) -> str:
    path = f"{folder.rstrip('/')}/{subset}"
    if not is_url(folder) and not os.path.isdir(path):
        others = sorted(locations.subfolders(folder))
        choice = f"Choose one of {others[:10]}" if others else "Leave subset out"
        raise DatasetError(f"{folder}: no subfolder for the subset {subset!r}. {choice}.")
    _check_finished(path)
    return path


def _open_shards(found: list[str], name: str, workers: int) -> Dataset:
    return ShardDataset(found, name, workers or (_REMOTE_THREADS if is_url(found[0]) else 1))


def _open_videos(found: list[str]) -> Dataset:
    """Like the folder that they have in common, were they alone in it."""
    paths = [locations.absolute(location) for location in found]
    folder = os.path.commonprefix([locations.parent(path) + "/" for path in paths])
    folder = folder.rpartition("/")[0] or "/"
    return FolderDataset(folder, [locations.relative(path, folder) for path in paths])
