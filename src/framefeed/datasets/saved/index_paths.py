"""Where the index of a dataset is kept."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple

from framefeed._support.atomic import replacing
from framefeed.datasets.formats.folder import is_video_name
from framefeed.datasets.formats.shards.grouping import is_shard_name
from framefeed.datasets.saved.checksums import digest
from framefeed.datasets.saved.npz import MAGIC
from framefeed.errors import OptionTypeError, SourceError
from framefeed.sources import RemoteSource, is_url, locations, redact
from framefeed.sources.remote.hub import unpinned

INDEX_NAME = f"{locations.INDEX_PREFIX}.npz"

_VARYING = re.compile(r"[*?\[{]|\$\{|::")
_VARYING_IN_URL = re.compile(r"[*{]|\$\{|::")
_DOWNLOAD_BYTES = 16 << 20


def cache_folder() -> str:
    if folder := os.environ.get("FRAMEFEED_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(folder))
    from platformdirs.unix import Unix  # on macOS too, where saved indexes lie in ~/.cache

    try:
        return Unix("framefeed").user_cache_dir
    except RuntimeError:  # as in a container that runs under an unknown user
        raise SourceError("There is no home folder for a cache. Set FRAMEFEED_CACHE_DIR.") from None


def make_cache_folder() -> None:
    os.makedirs(cache_folder(), mode=0o700, exist_ok=True)


def within(folder: str, location: str) -> str:
    """A location as an index holds it: relative to the index's folder, if it lies in there."""
    if location == folder:
        return ""
    path = locations.relative(location, folder)
    return path if locations.join(folder, path) == location else location


def resolved(folder: str, path: str) -> str:
    """The reverse of `within`."""
    return locations.join(folder, path) if path else folder


def leaves_folder(path: str) -> bool:
    return path.startswith("/") or "://" in path or "::" in path or ".." in path.split("/")


class DatasetArguments(NamedTuple):
    """The arguments of `open_dataset` that decide the samples, in one spelling."""

    sources: tuple[str, ...]
    root: str | None
    subset: str | None
    folder: str
    """The source if it is a folder, else the one that holds it."""
    columns: tuple[tuple[str, Any], ...] | None = None
    images: bool = False

    @classmethod
    def of(
        cls, source: Any, root: Any, subset: str | None, columns: Any = None, images: bool = False
    ) -> DatasetArguments:
        given = locations.as_patterns(source)
        sources = [given] if isinstance(given, str) else given
        root = None if root is None else _absolute(locations.as_text(root, "root"))
        if not isinstance(columns, Mapping | None):
            raise OptionTypeError(
                f"columns={columns!r} must be a dict by role, such as {{'video': 'id'}}."
            )
        roles = None if columns is None else tuple(sorted(columns.items(), key=str))
        folder = _folder_of(sources[0])
        return cls(tuple(map(_absolute, sources)), root, subset, folder, roles, bool(images))

    @property
    def options(self) -> dict[str, Any]:
        """Those of `open_dataset` that give this dataset."""
        columns = None if self.columns is None else dict(self.columns)
        return {"root": self.root, "subset": self.subset, "columns": columns, "images": self.images}

    @property
    def _reading(self) -> tuple[Any, ...]:
        """Empty at the defaults, whose indexes keep the names that they always had."""
        return () if self.columns is None and not self.images else (self.columns, self.images)

    @property
    def name(self) -> str:
        more = len(self.sources) - 1
        return redact(self.sources[0]) + (f" and {more:,} more" if more else "")

    @property
    def cached(self) -> str:
        """The path of its index in the cache."""
        here = os.getcwd() if any("::" in each for each in self.sources) else ""
        sources, root, name = self.sources, self.root, self.name
        # An index whose paths are all relative holds no commit, and so can serve the next one.
        if not any(is_url(within(self.folder, each)) for each in (*sources, root or "")):
            sources, root = tuple(map(unpinned, sources)), root and unpinned(root)
            name = unpinned(name)
        key = digest(sources, root, self.subset, self._variables, here, *self._reading)
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", name.rpartition("/")[2])[:40]
        return os.path.join(cache_folder(), f"{stem}-{key:016x}.npz")

    @property
    def beside(self) -> str:
        """The path or URL of its index beside the data."""
        paths = [within(self.folder, each) for each in self.sources]
        root = self.root and within(self.folder, self.root)
        if (paths, root, self.subset, self._reading) == ([""], None, None, ()):
            return locations.join(self.folder, INDEX_NAME)
        key = digest(paths, root, self.subset, self._variables, *self._reading)
        return locations.join(self.folder, f"{locations.INDEX_PREFIX}-{key:016x}.npz")

    @property
    def whole_folder(self) -> DatasetArguments:
        return DatasetArguments((self.folder,), None, None, self.folder)

    @property
    def _variables(self) -> list[str | None]:
        """The values of the variables in its patterns, which change what the same words name."""
        names = (name for each in self.sources for name in re.findall(r"\$\{(\w+)\}", each))
        return [os.environ.get(f"WDS_{name}") for name in names]


def _absolute(source: str) -> str:
    if is_url(source) or not re.match(r"\$?\{", source):
        return locations.absolute(source)
    return source if source.startswith("{/") else os.path.join(os.getcwd(), source)


def _folder_of(source: str) -> str:
    if is_url(source):
        protocol, _, rest = source.partition("://")
        fixed = f"{protocol}://{_VARYING_IN_URL.split(rest)[0]}"
        name = locations.base_name(fixed)
        is_file = is_shard_name(name) or is_video_name(name) or locations.is_list_name(name)
        is_file |= name.lower().endswith(".parquet")
        is_folder = fixed == source and not (is_file and "/" in rest)
    else:
        fixed = source if os.path.lexists(source) else _VARYING.split(source)[0]
        is_folder = fixed == source and os.path.isdir(source)
    return locations.absolute(source) if is_folder else locations.parent(fixed + "_")


def local_copy(url: str) -> str | None:
    """The path of a remote index, fetched once for each version; None if the URL is no index."""
    with closing(RemoteSource(url)) as source:
        if source.read(0, len(MAGIC)) != MAGIC:  # some servers answer every path with a page
            return None
        stem = f"remote-{digest(unpinned(url)):016x}-"
        path = os.path.join(cache_folder(), f"{stem}{digest(source.fingerprint):016x}.npz")
        if source.fingerprint is None or not os.path.exists(path):
            make_cache_folder()
            with replacing(path) as partial, partial.open("xb") as file:
                for offset in range(0, source.size, _DOWNLOAD_BYTES):
                    file.write(source.read(offset, _DOWNLOAD_BYTES))
            for old in os.scandir(cache_folder()):
                if old.name.startswith(stem) and old.path != path:
                    with suppress(FileNotFoundError):
                        os.unlink(old.path)
        return path
