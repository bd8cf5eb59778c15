"""The files that match a pattern."""

from __future__ import annotations

import re
from typing import Any

from framefeed.sources.remote import hub, web
from framefeed.sources.remote.filesystems import call, filesystem
from framefeed.sources.remote.policy import time_limit, with_retries
from framefeed.sources.remote.urls import is_http, is_hub

_PATIENCE = 60  # a large listing is many requests


def glob_urls(pattern: str) -> list[str]:
    """The sorted URLs of the files that match `*`, `**`, `?` and `[...]`; empty if none does.

    HTTP has no listings: there it follows the links of the server's index pages, if it has any.
    """
    return with_retries(pattern, lambda: (hub.matching if is_hub(pattern) else _glob)(pattern))


def _glob(pattern: str) -> list[str]:
    store, path = filesystem(pattern, web.proxy_for(pattern) if is_http(pattern) else None)
    store.invalidate_cache()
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
