"""`open_dataset`: recognises what a source is."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from framefeed.datasets.dataset import Dataset, warn
from framefeed.datasets.formats.folder import FolderDataset, VideosDataset, is_video_name
from framefeed.datasets.formats.lists import ListDataset
from framefeed.datasets.formats.shards import ShardDataset
from framefeed.datasets.formats.shards.compressed import is_archive
from framefeed.datasets.formats.shards.grouping import is_shard_name
from framefeed.datasets.formats.shards.tar import BLOCK
from framefeed.datasets.string_table import Texts
from framefeed.errors import (
    DatasetError,
    FramefeedError,
    OptionError,
    OptionTypeError,
    SourceNotFoundError,
)
from framefeed.sources import as_source, is_url, locations, redact
from framefeed.sources.locations import PathLike

if TYPE_CHECKING:
    from framefeed.datasets.formats.datumaro import KeyLike

_UNFINISHED_PACK = ".framefeed-packing"
_REMOTE_THREADS = 8


def open_dataset(
    source: PathLike | Iterable[PathLike],
    *,
    subset: str | Sequence[str] | None = None,
    root: PathLike | None = None,
    encryption_key: KeyLike | None = None,
    workers: int = 0,
    coordinates: str = "upright",
) -> Dataset:
    """The samples of a folder, list file, set of tar shards, pack or Datumaro dataset.

    Args:
        source: A path or URL, a pattern such as `"shard-{000..099}.tar"` or `"*.tar"`, or a list
            of those.
        subset: A subfolder, a value of a list's `split` column, or Datumaro subsets. None is all.
        root: The folder that the paths in a list file start from; by default the list's own.
            For Datumaro, one more folder in which media may lie.
        encryption_key: The key of an encrypted Datumaro dataset, or the path of its file.
        workers: How many shards, or parts of a Datumaro file, are read at a time while opening.
        coordinates: "stored" if Datumaro annotations were drawn without a video's rotation.

    Raises:
        DatasetError: The source holds no video, or can be understood in more than one way.
    """
    from framefeed.datasets.saved import open_saved

    source = locations.as_patterns(source)
    scan = partial(
        scan_dataset,
        source,
        subset=subset,
        root=root,
        encryption_key=encryption_key,
        workers=workers,
        coordinates=coordinates,
    )
    if encryption_key is not None or coordinates != "upright" or not isinstance(subset, str | None):
        return scan()
    saved = open_saved(source, root=root, subset=subset, scan=scan)
    return scan() if saved is None else saved


def scan_dataset(
    source: PathLike | Iterable[PathLike],
    *,
    subset: str | Sequence[str] | None = None,
    root: PathLike | None = None,
    encryption_key: KeyLike | None = None,
    workers: int = 0,
    coordinates: str = "upright",
) -> Dataset:
    """`open_dataset`, but from the files themselves even where there is a saved index."""
    from framefeed.datasets.formats.datumaro import is_datumaro, open_datumaro

    patterns = locations.as_patterns(source)
    root = None if root is None else locations.as_text(root, "root")
    only = patterns if isinstance(patterns, str) else patterns[0] if len(patterns) == 1 else None
    if only is not None and not is_url(only) and is_datumaro(only):
        return open_datumaro(
            only,
            subset=subset,
            root=root,
            encryption_key=encryption_key,
            workers=workers,
            coordinates=coordinates,
        )
    if not isinstance(workers, numbers.Integral) or workers < 0:
        raise OptionError(f"workers={workers!r} must be a whole number, 0 or more.")
    if not isinstance(subset, str | None):
        raise OptionTypeError(f"subset={subset!r} must be one name.")
    try:
        with locations.recording() as consulted:
            dataset = _scan(patterns, subset, root, workers)
    except FramefeedError as error:
        error.args = (redact(str(error)),)
        raise
    if encryption_key is not None or coordinates != "upright":
        option = "coordinates" if encryption_key is None else "encryption_key"
        raise OptionError(f"{redact(dataset.name)}: not a Datumaro dataset. Leave {option} out.")
    dataset.name, dataset.listed_from = redact(dataset.name), Texts(consulted)
    return dataset


def _scan(patterns: str | list[str], subset: str | None, root: str | None, workers: int) -> Dataset:
    name = patterns if isinstance(patterns, str) else _name_of(patterns)
    found = locations.expand(patterns)
    kind = _common_kind(found, name)
    if kind == "list":
        return ListDataset(found, name, root=root, subset=subset)
    if root is not None:
        raise OptionError(f"{name}: root is only for the paths in a list file. Leave it out.")
    if kind == "folder":
        return _open_folders(found, subset, workers)
    if subset is not None:
        raise OptionError(f"{name}: {kind}s have no subsets. Name only the files of {subset!r}.")
    return _open_shards(found, name, workers) if kind == "shard" else VideosDataset(found, name)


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
    if locations.is_list_name(name):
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
    return _open_shards(shards, name, workers)


def _is_unfinished(folder: str) -> bool:
    return not is_url(folder) and os.path.isdir(os.path.join(folder, _UNFINISHED_PACK))


def _check_finished(folder: str) -> None:
    if _is_unfinished(folder):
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
    for location in found:
        locations.consulted(location)
    for folder in filter(_is_unfinished, sorted(set(map(os.path.dirname, found)))):
        warn(
            f"{folder or '.'}: this pack is unfinished, so some of its samples are missing. Run "
            "the same `framefeed pack` command again to finish it."
        )
    return ShardDataset(found, name, workers or (_REMOTE_THREADS if is_url(found[0]) else 1))
