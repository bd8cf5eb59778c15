"""Where the paths in a list may lead."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

from framefeed.sources import is_url
from framefeed.sources.remote.urls import is_http

# These only fetch. Others log in to a host of the list's choosing, or run a program.
_STORAGE = frozenset({"http", "https", "s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "hf"})
_CHAIN = re.compile(r"::(?![0-9a-fA-F:]*\])")  # but not inside an IPv6 address


class AllowedPaths(NamedTuple):
    """A list is data. It may name what the user's own arguments imply, and public storage."""

    folder: str
    """Where its relative paths start."""
    is_root: bool = False
    """Whether the user chose that folder."""
    is_remote: bool = False
    """Whether the list itself came from a URL."""

    def refusal(self, path: str, location: str) -> str | None:
        """Why a normalised path, which leads to `location`, is not followed; None if it is."""
        if self.is_root and (path == ".." or path.startswith("../")):
            return "leads out of root. Pass a root that holds it, and write the path from there"
        whole = location.removeprefix("file://")
        inside = whole.removeprefix(self.folder.rstrip("/") + "/")
        is_inside = inside != whole and ".." not in unquote(inside).split("/")
        if not is_url(location) or location.startswith("file://"):
            if self.is_remote and not is_inside:
                return (
                    "is a file on this machine, which a remote list may name only inside root. "
                    "If that is intended, pass its folder as root"
                )
            return None
        scheme = location.partition("://")[0]
        if is_http(location) or scheme in ("s3", "s3a"):  # to these, `::` is part of a name
            return None
        if (is_inside or scheme in _STORAGE) and not _CHAIN.search(inside):
            return None
        return (
            f"is not fetched: outside its own folder or root, a list may name only unchained "
            f"{', '.join(sorted(_STORAGE))} URLs. If it is intended, pass its folder as root"
        )
