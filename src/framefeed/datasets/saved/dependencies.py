"""The files, folders and patterns on which a listing of samples rests, and whether they changed."""

from __future__ import annotations

import glob
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import NamedTuple, TypeVar

from framefeed._support.job_pool import REMOTE_THREADS, JobPool
from framefeed.datasets.formats.folder import is_video_name
from framefeed.datasets.formats.shards.grouping import is_shard_name
from framefeed.datasets.saved import checksums
from framefeed.datasets.saved.checksums import NO_VERSION, version_digest
from framefeed.datasets.saved.index_paths import resolved, within
from framefeed.errors import SourceError, SourceNotFoundError
from framefeed.sources import Source, as_source, glob_urls, is_url, locations, redact
from framefeed.sources.locations import is_hidden_name, is_index_name
from framefeed.sources.remote.listing import is_meant_as_pattern
from framefeed.sources.remote.policy import UnreachableError
from framefeed.sources.remote.urls import is_http

T = TypeVar("T")
R = TypeVar("R")

_SHARD_HEAD, _SHARD_TAIL = 4 << 10, 16 << 10  # a tar may end in 10 kB of zeros


class Dependency(NamedTuple):
    """Something on which a listing rests, as it was when the index was written."""

    kind: str  # "file", "shard", "folder", "pattern", "absent", or "pack" for a folder's shards
    path: str
    content: int = 0  # a digest of its bytes or names
    version: int = NO_VERSION
    fingerprint: str | None = None


class ShardState(NamedTuple):
    """A shard as it was found when the index was opened."""

    fingerprint: str | None
    proven: bool  # by its version; otherwise each sample is checked when it is made


class DependencyChangedError(Exception):
    """Its argument is the location that has changed."""


def pack_dependency(names: Iterable[str]) -> Dependency:
    return Dependency("pack", "", _names_digest(names))


class DependencyTracker:
    """Records and checks dependencies, whose paths are relative to `folder`."""

    def __init__(self, folder: str, *, portable: bool) -> None:
        self._folder = folder
        self._portable = portable
        self.matches: set[str] = set()
        """The files that patterns were seen to match."""
        self.cannot_list = False
        """Whether `check` had to trust the index for names, as their server gives none."""

    def record(self, listed_from: Sequence[str], *, are_shards: bool) -> list[Dependency]:
        unique = list(dict.fromkeys(listed_from))
        is_remote = any(map(is_url, unique))
        return map_all(lambda each: self._record(each, are_shards), unique, threaded=is_remote)

    def _record(self, location: str, is_shard: bool) -> Dependency:
        path = within(self._folder, location)
        if is_url(location):
            is_pattern = is_meant_as_pattern(location)
            # `within` would escape the wildcards of an HTTP URL.
            path = location.removeprefix(f"{self._folder}/") if is_pattern else path
        elif os.path.isdir(location):
            status = os.stat(location)
            is_new = checksums.changed_since(status, time.time_ns())
            version = NO_VERSION if is_new else checksums.folder_version(status)
            return Dependency("folder", path, _names_digest(_entries(location)), version)
        else:
            is_pattern = not os.path.lexists(location) and glob.escape(path) != path
        if is_pattern:
            return Dependency("pattern", path, _names_digest(self._matching(path)))
        try:
            with closing(as_source(location)) as source:
                kind = "shard" if is_shard else "file"
                version = version_digest(source, settled=True)
                return Dependency(kind, path, _content(source, kind), version, source.fingerprint)
        except SourceNotFoundError:
            return Dependency("absent", path)

    def check(self, dependencies: Sequence[Dependency]) -> dict[str, ShardState]:
        """The state of each shard by its path. Any change raises `DependencyChangedError`."""
        files = [each for each in dependencies if each.kind in ("file", "shard", "absent")]
        for each in dependencies:
            if each.kind in ("folder", "pattern", "pack") and not self._has_same_names(each):
                raise DependencyChangedError(redact(resolved(self._folder, each.path)))
        is_remote = is_url(self._folder) or any(is_url(each.path) for each in files)
        found = map_all(self._check_file, files, threaded=is_remote)
        return {each.path: shard for each, shard in zip(files, found, strict=True)}

    def count_files(self, dependencies: Sequence[Dependency]) -> int:
        """How many files lie in the folders among them, which `check` has found unchanged."""
        count = 0
        for path in (each.path for each in dependencies if each.kind == "folder"):
            location = resolved(self._folder, path)
            with suppress(OSError):
                names = self._remote_entries[path] if is_url(location) else _entries(location)
                files = (name for name in names if not name.endswith("/"))
                count += sum(not (is_hidden_name(each) or is_index_name(each)) for each in files)
        return count

    def _check_file(self, dependency: Dependency) -> ShardState:
        location = resolved(self._folder, dependency.path)
        try:
            with closing(as_source(location)) as source:
                fingerprint = source.fingerprint
                has_version = dependency.version != NO_VERSION
                if has_version and dependency.version == version_digest(source):
                    return ShardState(fingerprint, proven=True)
                # A shard's digest is only a sample: where it was not copied, its times count.
                may_be_same = dependency.kind == "file" or (
                    dependency.kind == "shard"
                    and (self._portable or fingerprint == dependency.fingerprint)
                )
                if may_be_same and _content(source, dependency.kind) == dependency.content:
                    return ShardState(fingerprint, proven=False)
        except SourceNotFoundError:
            if dependency.kind == "absent" and not os.path.isdir(location):
                return ShardState(None, proven=False)
        raise DependencyChangedError(redact(location))

    def _has_same_names(self, dependency: Dependency) -> bool:
        location = resolved(self._folder, dependency.path)
        try:
            if dependency.kind == "pattern":
                names = self._matching(dependency.path)
            elif dependency.kind == "pack":
                names = [name for name in self._files if is_shard_name(name) or is_video_name(name)]
            elif is_url(location):
                names = list(self._remote_entries[dependency.path])
            elif dependency.version == checksums.folder_version(os.stat(location)):
                return True
            else:
                names = _entries(location)
        except UnreachableError:
            raise
        except OSError as error:
            if not (self._portable and is_url(location) and isinstance(error, SourceError)):
                return False
        else:
            if names or not (self._portable and is_http(location)):
                return _names_digest(names) == dependency.content
        # Where files can be read but not listed, the index is the only listing there is.
        self.cannot_list = True
        return True

    def _matching(self, pattern: str) -> list[str]:
        if is_url(pattern) or (is_url(self._folder) and not pattern.startswith("/")):
            urls = glob_urls(pattern if is_url(pattern) else f"{self._folder}/{pattern}")
            self.matches.update(urls)
            return [locations.relative(url, self._folder) for url in urls]
        paths = locations.glob_paths(pattern, self._folder)
        self.matches.update(os.path.join(self._folder, path) for path in paths)
        return paths

    @cached_property
    def _files(self) -> list[str]:
        return locations.files_below(self._folder)

    @cached_property
    def _remote_entries(self) -> dict[str, set[str]]:
        """What `_entries` would give for each folder, from one listing."""
        entries = defaultdict(set)
        for path in self._files:
            ending = ""
            while path:
                path, _, name = path.rpartition("/")
                entries[path].add(name + ending)
                ending = "/"
        return entries


def map_all(function: Callable[[T], R], items: list[T], *, threaded: bool) -> list[R]:
    with JobPool(threads=REMOTE_THREADS if threaded else 0) as pool:
        return list(pool.map(function, items))


def _entries(folder: str) -> list[str]:
    with os.scandir(folder) as entries:
        return [entry.name + "/" * locations.is_dir(entry) for entry in entries]


def _names_digest(paths: Iterable[str]) -> int:
    names = ((path, path.rstrip("/").rpartition("/")[2]) for path in paths)
    kept = (path for path, name in names if not (is_hidden_name(name) or is_index_name(name)))
    return checksums.digest("\0".join(sorted(kept)))


def _content(source: Source, kind: str) -> int:
    size = source.size
    is_sampled = kind == "shard" and size > _SHARD_HEAD + _SHARD_TAIL
    ranges = [(0, _SHARD_HEAD), (size - _SHARD_TAIL, _SHARD_TAIL)] if is_sampled else [(0, size)]
    return checksums.digest(size, checksums.checksum(source, ranges))
