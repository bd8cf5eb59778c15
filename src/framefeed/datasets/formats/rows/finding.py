"""From what a list calls a video to where it is, and whether the list may lead there."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from functools import cached_property
from urllib.parse import unquote

from framefeed.datasets.formats.folder import is_video_name
from framefeed.datasets.formats.rows.roles import MEDIA_ENDING, is_media, plain
from framefeed.errors import DatasetError, SourceNotFoundError
from framefeed.sources import as_source, is_url
from framefeed.sources.locations import consulted, files_below, join

# These only fetch. Others log in to a host of the list's choosing, or run a program.
_STORAGE = ("abfs", "abfss", "az", "gcs", "gs", "hf", "http", "https", "s3", "s3a")
_CHAIN = re.compile(r"::(?![0-9a-fA-F:]*\])")  # but not inside an IPv6 address
_ENDINGS = re.compile(rf"{MEDIA_ENDING}\0", re.IGNORECASE)


class VideoFinder:
    """Finds videos in an absolute folder, which `is_root` if the user chose it."""

    def __init__(self, folder: str, is_root: bool = False, is_list_remote: bool = False) -> None:
        self.folder, self.is_root, self._is_list_remote = folder, is_root, is_list_remote
        self._by_ending: dict[int, dict[str, list[str]]] = {}  # by how many parts the ending has

    def __reduce__(self) -> tuple[object, ...]:
        return VideoFinder, (self.folder, self.is_root, self._is_list_remote)

    def locate(self, path: str) -> str:
        """Where a path leads, whether or not a file is there."""
        location = join(self.folder, path := _normalised(path))
        if path.isascii() or is_url(location):
            return location
        # macOS stores "é" as two code points, and most editors as one. Not every locale is UTF-8.
        forms = [path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)]
        forms += [path.replace("\xa0", " "), os.fsdecode(path.encode("utf-8", "replace"))]
        return next(filter(os.path.isfile, (join(self.folder, each) for each in forms)), location)

    def are_plain(self, paths: Sequence[str]) -> bool:
        """Whether it shows at a glance that all are paths of videos that `refusal` allows."""
        try:
            text = "\0".join(["", *paths, ""])
        except TypeError:  # not all are text
            return False
        for scheme in ("http", "https", "s3") if ":" in text else ():
            text = text.replace(f"\0{scheme}://", "\0")
        if any(mark in text for mark in (":", "../", "..\\")) or text.count("\0") > len(paths) + 1:
            return False
        if self._is_list_remote and re.search(r"\0\s*[/\\~]|%", text):
            return False
        return text.count(".mp4\0") == len(paths) or len(_ENDINGS.findall(text)) == len(paths)

    def refusal(self, path: str) -> str | None:
        """Why a path is not followed. A list is data: it may name only what the user implies."""
        location = join(self.folder, path := _normalised(path))
        if self.is_root and f"{path}/".startswith("../"):
            return "leads out of root. Pass a root that holds it, and write the path from there"
        whole = location.removeprefix("file://")
        inside = whole.removeprefix(self.folder.rstrip("/") + "/")
        is_inside = inside != whole and ".." not in unquote(inside).split("/")
        if not is_url(location) or location.startswith("file://"):
            cause = "is a file on this machine, which a remote list may name only inside root"
            is_allowed = is_inside or not self._is_list_remote
        else:
            cause = f"is not fetched: outside root, only unchained {', '.join(_STORAGE)} URLs are"
            scheme = location.partition("://")[0]
            is_allowed = (is_inside or scheme in _STORAGE) and not _CHAIN.search(inside)
            is_allowed |= scheme.lower() in _STORAGE[-4:]  # to these, `::` is part of a name
        return None if is_allowed else f"{cause}. If it is intended, pass its folder as root"

    def exists(self, path: str) -> bool:
        if self.refusal(path) or is_url(path):  # not even to see whether it is there
            return False
        if not is_url(location := self.locate(path)):
            consulted(os.path.dirname(location))
            return os.path.isfile(location)
        with suppress(SourceNotFoundError), closing(as_source(location)) as source:
            return source.size >= 0
        return False

    def search(self, name: str, hints: Collection[str], place: str) -> str | None:
        """The video of a name without an extension. Among namesakes, a hint's folder wins."""
        if len(paths := self.matches(name)) < 2:
            return self.locate(paths[0]) if paths else None
        wanted = set(map(plain, hints))
        first, second, *_ = sorted(
            (-len(wanted.intersection(map(plain, path.split("/")[:-1]))), path.count("/"), path)
            for path in paths
        )
        if first[:2] == second[:2]:
            raise DatasetError(
                f"{place}: {name!r} could be {first[2]} or {second[2]} in {self.folder}. Remove "
                "one, or pass the folder of the right one as root."
            )
        return self.locate(first[2])

    def matches(self, name: str) -> list[str]:
        """The files, anywhere below the folder, that a name without an extension may mean."""
        name = name.replace("\\", "/").removeprefix("./").removeprefix(f"{self.folder}/")
        if (depth := name.count("/") + 1) not in self._by_ending:
            endings = self._by_ending.setdefault(depth, defaultdict(list))
            for path in self._videos:
                endings["/".join(path.rpartition(".")[0].split("/")[-depth:])].append(path)
        find = self._by_ending[depth].get  # ActivityNet's files have v_ before their ids
        paths = find(name) or find(f"v_{name}") or find(name.removeprefix("v_"))
        # A file of an extension that is not known as a video's is one if a list says so.
        may_exist = is_media(name) or not is_url(self.folder)
        return paths or ([name] if may_exist and self.exists(name) else [])

    @cached_property
    def _videos(self) -> list[str]:
        is_there = is_url(self.folder) or os.path.isdir(self.folder)
        return list(filter(is_video_name, files_below(self.folder))) if is_there else []


def _normalised(path: str) -> str:
    if is_url(path):
        return path
    path = path.replace("\\", "/")
    path = posixpath.normpath(path) if "./" in path or "//" in path else path
    return os.path.expanduser(path) if path[:2] == "~/" else path
