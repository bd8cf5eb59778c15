"""Recognises a Datumaro dataset, and opens its files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

from framefeed._support.arguments import one_of
from framefeed.datasets.formats.datumaro import json_reading
from framefeed.datasets.formats.datumaro.binary.datum_reading import BinaryFile
from framefeed.datasets.formats.datumaro.binding import BoundFile, VideoPaths, checked_videos
from framefeed.datasets.formats.datumaro.datumaro_dataset import DatumaroDataset
from framefeed.datasets.formats.datumaro.keys import KeyLike, as_key
from framefeed.datasets.formats.datumaro.media_files import MediaFiles
from framefeed.datasets.formats.datumaro.model import Header, SubsetFile
from framefeed.datasets.formats.interface import Format
from framefeed.errors import DatasetError
from framefeed.sources import is_url

_SNIFFED_BYTES = 1 << 16


def is_datumaro(path: str | os.PathLike[str]) -> bool:
    """Whether this is a dataset's folder, its `annotations` folder or a file in that."""
    root, paths = _layout(path)
    return any(_is_marked(root, subset, each) for subset, each in paths.items())


def open_datumaro(
    path: str | os.PathLike[str],
    *,
    subset: str | Iterable[str] | None = None,
    root: str | os.PathLike[str] | None = None,
    encryption_key: KeyLike | None = None,
    workers: int = 0,
    coordinates: str = "upright",
    video: VideoPaths | None = None,
) -> DatumaroDataset:
    """A dataset in Datumaro's binary or JSON format, of any release.

    Args:
        subset: A name or several; by default all.
        root: Another folder in which media may lie. No path may lead elsewhere.
        encryption_key: The key, or the path of a file that holds it.
        workers: The processes that share the first pass over a binary file.
        coordinates: "stored" if annotations were drawn without applying a video's rotation.
        video: The video that the items are frames of, or a dict of such by subset or id's folder.
    """
    name = os.fspath(path)
    one_of("coordinates", coordinates, ("upright", "stored"), name=name)
    folder, paths = _layout(path)
    key = None if encryption_key is None else as_key(encryption_key)
    elsewhere = None if root is None else os.path.abspath(os.path.expanduser(root))
    files: dict[str, SubsetFile] = {}
    for each in _chosen(name, list(paths), subset):
        media = MediaFiles(folder, each, elsewhere)
        if _extension(paths[each]) == ".datum":
            files[each] = BinaryFile(paths[each], media, key, workers)
        else:
            with contextlib.suppress(json_reading.NotDatumaro):
                files[each] = json_reading.JsonFile(paths[each], media, each)
    if not files:
        raise DatasetError(
            f"{name}: not a Datumaro dataset, which has annotations/<subset>.datum or "
            "annotations/<subset>.json. Check the path."
        )
    _check_agreement(list(files.values()), key_given=key is not None)
    if video is not None:
        videos = checked_videos(video)
        files = {each: BoundFile(file, videos) for each, file in files.items()}
    return DatumaroDataset(name, files, turn=coordinates == "stored")


DATUMARO = Format(
    "Datumaro dataset",
    lambda it: it.is_alone and not is_url(it.location) and is_datumaro(it.location),
    lambda found, _, **options: open_datumaro(found[0], **options),
    options=("subset", "root", "encryption_key", "workers", "coordinates", "video"),
    several_subsets=True,
)


def _layout(path: str | os.PathLike[str]) -> tuple[str, dict[str, str]]:
    """The dataset's folder, and the file of each subset by name."""
    path = os.path.abspath(os.path.expanduser(path))
    if os.path.isfile(path):
        folder, paths = os.path.dirname(path), [path]
    else:
        inner = os.path.join(path, "annotations")
        folder = inner if os.path.isdir(inner) or os.path.basename(path) != "annotations" else path
        try:
            names = [name for name in os.listdir(folder) if not name.startswith(".")]
        except (OSError, ValueError):
            names = []
        paths = [os.path.join(folder, name) for name in names]
    binary = [each for each in paths if _extension(each) == ".datum"]
    paths = binary or [each for each in paths if _extension(each) == ".json"]
    subsets = {os.path.splitext(os.path.basename(each))[0]: each for each in paths}
    root = os.path.dirname(folder) if os.path.basename(folder) == "annotations" else folder
    return root, dict(sorted(subsets.items()))


def _extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _is_marked(root: str, subset: str, path: str) -> bool:
    if _extension(path) == ".datum":
        return True
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = file.read(_SNIFFED_BYTES)
    if b'{"dm_format_version"'.startswith(head):  # cut so short that only the folders can tell
        return any(os.path.isdir(os.path.join(root, kind, subset)) for kind in ("videos", "images"))
    return json_reading.looks_like_datumaro(head)


def _chosen(name: str, subsets: list[str], subset: str | Iterable[str] | None) -> list[str]:
    if subset is None or not subsets:
        return subsets
    wanted = [subset] if isinstance(subset, str) or not isinstance(subset, Iterable) else [*subset]
    if not wanted or any(each not in subsets for each in wanted):
        raise DatasetError(f"{name}: subset={subset!r} is not there. Choose from {subsets}.")
    return [each for each in subsets if each in wanted]


def _check_agreement(files: list[SubsetFile], *, key_given: bool) -> None:
    first = files[0]
    for file in files:
        # Anyone can write a plain file, so one must not pass for data that the key vouches for.
        if not file.encrypted and (key_given or any(each.encrypted for each in files)):
            raise DatasetError(
                f"{file.path}: not encrypted, though a key is in use. If that is as it should be, "
                "open this subset without a key."
            )
        for part, ours, theirs in zip(Header._fields, first.header, file.header, strict=True):
            if ours != theirs:
                raise DatasetError(
                    f"{file.path} and {first.path} differ in their {part.replace('_', ' ')}, so "
                    "they are not of one dataset. Open one at a time, with subset=."
                )
