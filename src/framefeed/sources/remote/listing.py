"""The files that match a pattern."""

from __future__ import annotations

import re
from typing import Any

from framefeed.errors import SourceError
from framefeed.sources.remote import hub, web
from framefeed.sources.remote.filesystems import call, filesystem
from framefeed.sources.remote.policy import UnreachableError, time_limit, with_retries
from framefeed.sources.remote.urls import is_http, is_hub, is_url_pattern

_PATIENCE = 60  # a large listing is many requests


def glob_urls(pattern: str) -> list[str]:
    """The sorted URLs of the files that match `*`, `**`, `?` and `[...]`; empty if none does.

    HTTP has no listings: there it follows the links of the server's index pages, if it has any.
    """
    folder = re.split(r"[*?]", pattern, maxsplit=1)[0].rpartition("/")[0]
    if not (is_url_pattern(folder) and _exists(folder)):  # if so, its brackets are in its name
        if not is_hub(pattern):
            return with_retries(pattern, lambda: _glob(pattern))
        folder = pattern.partition("[")[0][: len(folder) + 1].rpartition("/")[0]
    return with_retries(pattern, lambda: _matching_below(folder, pattern[len(folder) + 1 :]))


def is_meant_as_pattern(url: str) -> bool:
    """Whether a URL has wildcards, and is not the name of a file or folder such as `dog [x]`."""
    return is_url_pattern(url) and (is_url_pattern(url.replace("[", "")) or not _exists(url))


def _exists(url: str) -> bool:
    def look() -> bool:
        if is_hub(url):
            folder, _, name = url.rstrip("/").rpartition("/")
            return bool(hub.files_below(url, recursive=True)) or name in hub.files_below(folder)
        store, path = _filesystem(url)
        return bool(call(store, "exists", path, seconds=time_limit()))

    try:
        return with_retries(url, look)
    except UnreachableError:
        raise
    except SourceError:  # a private bucket says "denied" of a missing file
        return False


def _filesystem(url: str) -> tuple[Any, str]:
    store, path = filesystem(url, web.proxy_for(url) if is_http(url) else None)
    store.invalidate_cache()
    return store, path


def _matching_below(folder: str, pattern: str) -> list[str]:
    """The files in a folder whose paths from there match a pattern."""
    from fsspec.utils import glob_translate  # type: ignore[import-untyped]

    depth = None if "**" in pattern else pattern.count("/") + 1
    if is_hub(folder):
        names = hub.files_below(folder, recursive=depth != 1)
    else:
        store, path = _filesystem(folder)
        found = call(store, "find", path, maxdepth=depth, seconds=_PATIENCE * time_limit())
        names = [name.removeprefix(path).lstrip("/") for name in found]
    matches = re.compile(glob_translate(pattern)).match
    return sorted(f"{folder}/{name}" for name in names if matches(name))


def _glob(pattern: str) -> list[str]:
    store, path = _filesystem(pattern)
    try:
        found: Any = call(store, "glob", path, detail=True, seconds=_PATIENCE * time_limit())
    except FileNotFoundError:
        return []
    names = sorted(name for name, about in found.items() if about["type"] != "directory")
    if is_http(pattern):
        return names
    # Paths lack what the URL has around them: protocol, user and host, and any outer archive.
    fixed = re.split(r"[*?\[]", path, maxsplit=1)[0].rpartition("/")[0]
    varying = path[len(fixed) :].lstrip("/")
    before, _, after = pattern.rpartition(varying)
    return [before + name[len(fixed) :].lstrip("/") + after for name in names]
