"""A folder of videos, with a class for each subfolder."""

from __future__ import annotations

import os
from collections.abc import Iterator

from framefeed.datasets.base import Dataset
from framefeed.datasets.sample import Sample
from framefeed.errors import DatasetError, SourceError

VIDEO_EXTENSIONS = frozenset(
    {"mp4", "m4v", "mov", "qt", "3gp", "3g2", "f4v", "mkv", "webm", "avi", "wmv", "asf", "flv"}
    | {"ts", "mts", "m2ts", "mpg", "mpeg", "m2v", "vob", "ogv", "mxf", "dv", "nut", "gif"}
    | {"h264", "264", "avc", "h265", "265", "hevc", "ivf", "y4m", "mjpeg", "mjpg"}
)
_SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "#recycle", "$recycle.bin", "lost+found"}
    | {"system volume information", "thumbs.db", "desktop.ini"}
)


def is_video_name(name: str) -> bool:
    return name.rpartition(".")[2].lower() in VIDEO_EXTENSIONS and "." in name


def is_hidden_name(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


class FolderDataset(Dataset):
    """Videos sorted by relative path. Those outside any subfolder have no label."""

    def __init__(self, folder: str) -> None:
        self.name = folder
        self._root = os.path.abspath(folder)
        files = sorted(_walk(self._root, "", frozenset()))
        self._paths = [path for path in files if is_video_name(path)]
        if not self._paths:
            found = f"it holds {', '.join(files[:3])}" if files else "it is empty"
            raise DatasetError(
                f"{folder}: no video in this folder or below; {found}. Check the path."
            )
        # An empty subfolder stays a class, or a split that lacks one would shift its labels.
        subfolders = {entry.name for entry in _visible(self._root) if entry.is_dir()}
        of_other_files = _top_folders(files) - _top_folders(self._paths)
        self.classes = sorted(subfolders - of_other_files) if _top_folders(self._paths) else []
        self._labels = {name: label for label, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self._paths)

    def _sample(self, position: int) -> Sample:
        path = self._paths[position]
        top, nested, _ = path.partition("/")
        return Sample(
            os.path.join(self._root, path),
            key=path.rpartition(".")[0],
            label=self._labels[top] if nested else None,
        )


def _top_folders(paths: list[str]) -> set[str]:
    return {path.partition("/")[0] for path in paths if "/" in path}


def _visible(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not is_hidden_name(entry.name)]
    except OSError as error:
        raise SourceError(f"{folder}: cannot be listed: {error.strerror}.") from error


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    """Relative paths of the files below a folder. Links are followed, but not in a circle."""
    real = os.path.realpath(folder)
    if real not in ancestors:
        for entry in _visible(folder):
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            else:
                yield prefix + entry.name
