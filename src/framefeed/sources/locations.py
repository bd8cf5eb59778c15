"""Paths and URLs alike: patterns, joining and listing."""

from __future__ import annotations

import glob
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Any, TypeAlias
from urllib.parse import quote, unquote, urlsplit

from framefeed.errors import OptionError, OptionTypeError, SourceError, SourceNotFoundError
from framefeed.sources import glob_urls, is_url, redact
from framefeed.sources.remote import hub
from framefeed.sources.remote.listing import is_meant_as_pattern
from framefeed.sources.remote.urls import is_http, is_hub

PathLike: TypeAlias = "str | os.PathLike[str]"

INDEX_PREFIX = "framefeed-index"

_SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "#recycle", "$recycle.bin", "lost+found"}
    | {"system volume information", "thumbs.db", "desktop.ini"}
)
_LIST_ENDINGS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".lst", ".list")
_MAX_EXPANDED = 10_000_000
_SEPARATOR = re.compile(r"::(?![0-9a-fA-F:]*\])")  # but not inside an IPv6 address
_consulted: ContextVar[dict[str, None] | None] = ContextVar("consulted", default=None)


@contextmanager
def recording() -> Iterator[dict[str, None]]:
    """Collects the files, folders and patterns on which a listing rests, for the saved index."""
    seen: dict[str, None] = {}
    token = _consulted.set(seen)
    try:
        yield seen
    finally:
        _consulted.reset(token)


def consulted(location: str) -> None:
    """Note that a change to this would change the listing that is being made."""
    if (seen := _consulted.get()) is not None:
        seen[absolute(location)] = None


def as_text(path: Any, option: str, commits: dict[str, str] | None = None) -> str:
    """A path or URL as text. One on the Hub is pinned; several can share their `commits`."""
    if not isinstance(path, str | os.PathLike):
        raise OptionTypeError(
            f"{option} must be a path or URL, not {type(path).__name__}. A list of Samples is a "
            "dataset already."
        )
    text = os.fsdecode(path)
    if text.lstrip().startswith("pipe:"):
        url = re.search(r"\w+://[^\s'\"]+", text)
        example = redact(url[0]) if url else "s3://bucket/shard-{000..099}.tar"
        raise OptionError(
            f"A pipe: command is never run. Pass the shards' URL itself, such as {example}"
        )
    if is_hub(text):
        return hub.pinned(text, {} if commits is None else commits)
    if text.startswith("file:") and not os.path.exists(text):
        text = re.sub(r"^file:(//(localhost)?)?", "", text)
        return text if os.path.exists(text) else unquote(text, errors="surrogateescape")
    return text if is_url(text) else os.path.expanduser(text)


def as_patterns(source: PathLike | Iterable[PathLike]) -> str | list[str]:
    """The path, URL or pattern that a user passed, or the list of them, as text."""
    if isinstance(source, str | bytes | os.PathLike) or not isinstance(source, Iterable):
        return as_text(source, "The source of a dataset")
    commits: dict[str, str] = {}
    if not (patterns := [as_text(each, "Each source of a dataset", commits) for each in source]):
        raise OptionError("The list of sources is empty. Name at least one file.")
    return patterns


def expand(source: PathLike | Iterable[PathLike]) -> list[str]:
    """The paths and URLs that patterns stand for. A name that exists is no pattern."""
    patterns = as_patterns(source)
    patterns = [patterns] if isinstance(patterns, str) else patterns
    return [location for pattern in patterns for location in _expand(pattern)]


def _expand(pattern: str) -> Iterator[str]:
    if not is_url(pattern) and os.path.exists(pattern):
        yield pattern
        return
    # WebDataset joins sources with `::`, with which fsspec chains protocols before a URL.
    parts = _SEPARATOR.split(pattern)
    is_chain = is_url(pattern) and parts[0].isalnum()
    for part in [pattern] if is_chain else parts:
        for name in _expand_braces(re.sub(r"\$\{(\w+)\}", _variable, part)):
            yield from _matches(as_text(name, "source"))


def _variable(match: re.Match[str]) -> str:
    if (value := os.environ.get(f"WDS_{match[1]}")) is None:
        raise OptionError(f"{match.string}: set the environment variable WDS_{match[1]}.")
    return value


def _expand_braces(pattern: str) -> Iterable[str]:
    if "{" not in pattern:
        return [pattern]
    from braceexpand import braceexpand

    ranges = re.findall(r"\{(-?\d+)\.\.(-?\d+)", pattern)
    if math.prod(abs(int(last) - int(first)) + 1 for first, last in ranges) > _MAX_EXPANDED:
        raise OptionError(f"{pattern}: this names over {_MAX_EXPANDED:,} files. Check the ranges.")
    try:
        return braceexpand(pattern, escape=False)
    except ValueError:
        raise OptionError(f"{pattern}: the braces do not match. Write {{000..099}}.") from None


def glob_paths(pattern: str, root: str | None = None) -> list[str]:
    """The local matches. Brackets are no wildcards in a folder that exists, such as `dog [x]`."""
    folder = re.split(r"[*?]", pattern, maxsplit=1)[0].rpartition("/")[0]
    if os.path.isdir(os.path.join(root or "", folder)):
        pattern = glob.escape(folder) + pattern[len(folder) :]
    return glob.glob(pattern, root_dir=root, recursive=True)


def _matches(name: str) -> list[str]:
    if not is_meant_as_pattern(name) if is_url(name) else os.path.exists(name):
        return [name]
    consulted(name)
    found = glob_urls(name) if is_url(name) else sorted(glob_paths(name))
    # Wildcards skip what a folder does, unless the pattern itself has such a name.
    meant = [part for part in name.split("/") if is_hidden_name(part) or is_index_name(part)]
    found = [path for path in found if not _has_stray_part(path, meant)]
    if not found:
        cause = "nothing matches this pattern" if "*" in name else "no such file or folder"
        raise SourceNotFoundError(f"{name}: {cause}. Check the path.")
    return found


def _has_stray_part(path: str, meant: list[str]) -> bool:
    stray = (part for part in path.split("/") if is_hidden_name(part) or is_index_name(part))
    return any(not any(part == each or fnmatchcase(part, each) for each in meant) for part in stray)


def _url_path(location: str) -> str:
    """A location without its query and escapes. Only on the web are `?`, `#` and `%` special."""
    return unquote(re.split(r"[?#]", location)[0]) if is_http(location) else location


def base_name(location: str) -> str:
    return _url_path(location).rpartition("/")[2]


def absolute(location: str) -> str:
    if is_url(location):
        return location if "?" in location else location.rstrip("/")
    return os.path.abspath(location)


def parent(location: str) -> str:
    if is_http(location):
        location = urlsplit(location)._replace(query="", fragment="").geturl()
    return absolute(location).rpartition("/")[0] or "/"


def join(folder: str, path: str) -> str:
    """`path` under an absolute folder, unless it is absolute or a URL itself."""
    if path.startswith("/") or ("://" in path and is_url(path)):
        return path
    return f"{folder.rstrip('/')}/{quote(path) if is_http(folder) else path}"


def relative(location: str, folder: str) -> str:
    """The path of a location under a folder, which `join` turns back into the location."""
    prefix = folder.rstrip("/") + "/"
    if not location.startswith(prefix):
        return location
    if is_http(prefix):
        return _url_path(location).removeprefix(_url_path(prefix))
    return location[len(prefix) :]


def common_folder(locations: Iterable[str]) -> str:
    """The deepest folder that holds them all."""
    levels = zip(*(parent(location).split("/") for location in locations), strict=False)
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, levels)
    return "/".join(names[0] for names in shared) or "/"


def is_hidden_name(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_list_name(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(_LIST_ENDINGS)


def is_index_name(name: str) -> bool:
    return name.startswith(INDEX_PREFIX) and name.endswith(".npz")


def files_below(folder: str) -> list[str]:
    """The sorted relative paths of the files in an absolute folder, less the hidden ones."""
    if not is_url(folder):
        return sorted(_walk(folder, "", (os.path.realpath(folder),)))
    consulted(f"{folder}/**")
    paths = (relative(url, folder) for url in glob_urls(f"{folder}/**"))
    return sorted(path for path in paths if not any(map(is_hidden_name, path.split("/"))))


def files_in(folder: str) -> list[str]:
    """The names of the files directly in an absolute folder, less the hidden ones."""
    if not is_url(folder):
        return [entry.name for entry in _visible(folder) if not is_dir(entry)]
    names = (relative(url, folder) for url in glob_urls(f"{folder}/*"))
    return [name for name in names if "/" not in name and not is_hidden_name(name)]


def subfolders(folder: str) -> set[str]:
    """The names of a local folder's subfolders, empty ones included. A URL gives none."""
    if is_url(folder):
        return set()
    above = (os.path.realpath(folder),)
    return {each.name for each in _visible(folder) if is_dir(each) and not _leads_up(each, above)}


def _visible(folder: str) -> list[os.DirEntry[str]]:
    consulted(folder)
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not is_hidden_name(entry.name)]
    except OSError as error:
        raise SourceError(f"{folder}: cannot be listed: {error.strerror}.") from error


def _walk(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
    """The files below a folder. `above` holds the real paths of the folders on the way here."""
    for entry in _visible(folder):
        if not is_dir(entry):
            yield prefix + entry.name
        elif not _leads_up(entry, above):
            real = os.path.realpath(entry.path)
            yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, real))


def is_dir(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # such as a link to itself
        return False


def _leads_up(entry: os.DirEntry[str], above: tuple[str, ...]) -> bool:
    """Whether this links to a folder above it, which would loop and take in other datasets."""
    if not entry.is_symlink():
        return False
    target = os.path.realpath(entry.path).rstrip("/") + "/"
    return any(f"{folder}/".startswith(target) for folder in above)
