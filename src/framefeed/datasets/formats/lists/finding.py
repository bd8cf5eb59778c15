"""From what a list calls a video to where it is."""

from __future__ import annotations

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import cached_property

from framefeed.datasets.formats.folder import is_video_name
from framefeed.datasets.formats.lists.allowed_paths import AllowedPaths
from framefeed.datasets.formats.lists.columns import plain
from framefeed.errors import DatasetError, SourceNotFoundError
from framefeed.sources import as_source, is_url
from framefeed.sources.locations import consulted, files_below, join


class VideoFinder:
    """Finds videos under one absolute folder."""

    def __init__(self, allowed: AllowedPaths) -> None:
        self.folder = allowed.folder
        self._allowed = allowed
        self._exists: dict[str, bool] = {}
        self._by_ending: dict[int, dict[str, list[str]]] = {}  # by how many parts the ending has

    def locate(self, path: str) -> str:
        """Where a path leads, whether or not a file is there."""
        path = _normalised(path)
        location = join(self.folder, path)
        if path.isascii() or is_url(location):
            return location
        return next(filter(_is_file, (join(self.folder, each) for each in _forms(path))), location)

    def refusal(self, path: str) -> str | None:
        """Why a path is not followed, or None if it is."""
        path = _normalised(path)
        return self._allowed.refusal(path, join(self.folder, path))

    def exists(self, path: str) -> bool:
        if self.refusal(path):  # not even to see whether it is there
            return False
        location = self.locate(path)
        if not is_url(location):
            return _is_file(location)
        if location not in self._exists:
            self._exists[location] = _url_exists(location)
        return self._exists[location]

    def knows(self, name: str) -> bool:
        """Whether a name, with or without its extension, is that of a file."""
        return bool(name) and bool(self._matches(name))

    def search(self, name: str, hints: Collection[str], place: str) -> str | None:
        """The video of a name without an extension, anywhere below the folder.

        Among namesakes, the nearest in a folder named as one of `hints` wins.
        """
        if len(paths := self._matches(name)) > 1:
            wanted = {plain(hint) for hint in hints}
            ranks = {
                path: (-len(wanted.intersection(map(plain, path.split("/")[:-1]))), path.count("/"))
                for path in paths
            }
            paths = sorted(paths, key=ranks.__getitem__)
            if ranks[paths[0]] == ranks[paths[1]]:
                raise DatasetError(
                    f"{place}: {name!r} could be {paths[0]} or {paths[1]} in {self.folder}. Remove "
                    "one, or pass the folder of the right one as root."
                )
        return self.locate(paths[0]) if paths else None

    def _matches(self, name: str) -> list[str]:
        name = name.replace("\\", "/").removeprefix("./")
        name = name.removeprefix(self.folder.rstrip("/") + "/")
        if (depth := name.count("/") + 1) not in self._by_ending:
            endings = self._by_ending.setdefault(depth, defaultdict(list))
            for path in self._videos:
                endings["/".join(path.rpartition(".")[0].split("/")[-depth:])].append(path)
        paths = self._by_ending[depth].get(name)
        # A file of an extension that is not known as a video's is one if a list says so.
        return paths or ([name] if not is_url(self.folder) and self.exists(name) else [])

    @cached_property
    def _videos(self) -> list[str]:
        is_there = is_url(self.folder) or os.path.isdir(self.folder)
        return list(filter(is_video_name, files_below(self.folder))) if is_there else []


def _normalised(path: str) -> str:
    if "://" in path and is_url(path):
        return path
    path = path.replace("\\", "/")
    if "./" in path or "//" in path:
        path = posixpath.normpath(path)
    return os.path.expanduser(path) if path[:2] == "~/" else path


def _forms(path: str) -> Iterator[str]:
    """Spellings that look alike: macOS stores "é" as two code points, and most editors as one."""
    yield path
    for form in "NFC", "NFD":
        yield unicodedata.normalize(form, path)
    yield path.replace("\N{NO-BREAK SPACE}", " ")
    yield os.fsdecode(path.encode("utf-8", "replace"))  # under a locale that is not UTF-8


def _is_file(path: str) -> bool:
    consulted(os.path.dirname(path))
    return os.path.isfile(path)


def _url_exists(url: str) -> bool:
    try:
        with closing(as_source(url)) as source:
            return source.size >= 0
    except SourceNotFoundError:
        return False
