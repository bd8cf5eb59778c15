"""Datasets on the Hugging Face Hub: `hf://datasets/owner/name@revision/path`.

The Hub allows few calls of its API, so that is asked only for a revision's commit and for
listings. Files are read over HTTP at that commit, where they never change.
"""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from framefeed.errors import OptionError, SourceError, SourceNotFoundError
from framefeed.sources.remote import web
from framefeed.sources.remote.commits import commit_of
from framefeed.sources.remote.filesystems import filesystem, run
from framefeed.sources.remote.policy import time_limit, with_retries
from framefeed.sources.remote.recent import Recent
from framefeed.sources.remote.urls import HUB

_REVISION = r"refs/convert/[\w-]+|refs/pr/\d+|[^/\s]+"
_LOCATION = re.compile(rf"{HUB}(\w[\w.-]*/\w[\w.-]*)(?:@({_REVISION}))?(?:/(.*))?", re.DOTALL)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_PINNED = re.compile(rf"^({HUB}[^/]+/[^/@]+)@{_COMMIT.pattern}(?=/|$)")
_PAGE_BYTES = 2 << 20  # about the most that a page of a listing has

_listings = Recent[list[str]](16)


class HubPath(NamedTuple):
    repository: str
    revision: str
    path: str

    @classmethod
    def of(cls, url: str) -> HubPath:
        found = _LOCATION.fullmatch(url)
        path = posixpath.normpath(url[_path_start(url) :].lstrip("/"))
        if not found or f"{path}/".startswith("../"):
            raise OptionError(
                f"{url}: this is no path in a dataset of the Hub. Write {HUB}owner/name/path, "
                f"or {HUB}owner/name@revision/path."
            )
        return cls(found[1], unquote(found[2] or "main"), "" if path == "." else path)

    def commit(self, *, anew: bool = False) -> str:
        """The commit of its revision. The Hub is asked only the first time, or `anew`."""
        if _COMMIT.fullmatch(self.revision):
            return self.revision
        return commit_of(self.api(self.revision), self._ask_for_commit, anew=anew)

    def _ask_for_commit(self) -> str:
        name = f"{HUB}{self.repository}@{self.revision}"
        url = self.api(f"revision/{quote(self.revision, safe='')}?expand=sha")
        try:
            about, _ = _call(name, url)
        except SourceNotFoundError:
            raise SourceNotFoundError(
                f"{name}: no such dataset or revision. Check the name; a private dataset also "
                "needs your token in HF_TOKEN."
            ) from None
        if not (isinstance(about, dict) and _COMMIT.fullmatch(str(about.get("sha")))):
            raise SourceError(f"{name}: the server names no commit. Check HF_ENDPOINT.")
        return str(about["sha"])

    def api(self, call: str) -> str:
        return f"{_endpoint()}/api/datasets/{self.repository}/{call}"


def pinned(url: str, known: dict[str, str]) -> str:
    """The URL with the commit that its revision has now, unless `known` has one already."""
    place = HubPath.of(url)
    revision = f"{place.repository}@{place.revision}"
    if revision not in known:
        known[revision] = place.commit(anew=True)
    path = url[_path_start(url) :]
    return f"{HUB}{place.repository}@{known[revision]}{path and '/'}{path}"


def _path_start(url: str) -> int:
    found = _LOCATION.fullmatch(url)
    return found.start(3) if found and found[3] else len(url)


def unpinned(location: str) -> str:
    """A location less its commit, for names that should outlast one."""
    return _PINNED.sub(r"\1", location)


def web_file(url: str) -> web.WebFile:
    """Where and how the bytes of a file are asked for."""
    place = HubPath.of(url)
    if not place.path:
        raise IsADirectoryError
    resolver = f"{_endpoint()}/datasets/{place.repository}/resolve/{place.commit()}"
    return web.WebFile(f"{resolver}/{quote(place.path)}", _headers)


def files_below(name: str, *, recursive: bool = False) -> list[str]:
    """Paths from a folder on, perhaps more than were asked for."""
    folder = HubPath.of(name)
    tree, prefix = folder.api(f"tree/{folder.commit()}"), f"{folder.path}/".lstrip("/")
    above = [prefix[:at] for at in range(len(prefix) + 1) if at == 0 or prefix[at - 1] == "/"]
    keys = [*((tree, each, True) for each in above), (tree, prefix, recursive)]
    paths = next((each for each in map(_listings.get, keys) if each is not None), None)
    if paths is None:
        url = f"{tree}/{quote(folder.path, safe='')}".rstrip("/")
        paths = list(_list(name, f"{url}?recursive={str(recursive).lower()}&expand=false"))
        _listings.put(keys[-1], paths)
    return [path[len(prefix) :] for path in paths if path.startswith(prefix)]


def _list(name: str, first_page: str) -> Iterator[str]:
    url: str | None = first_page
    while url is not None:
        try:
            entries, url = _call(name, url)
        except SourceNotFoundError:
            if url == first_page:
                return
            raise
        yield from (entry["path"] for entry in entries if entry["type"] == "file")


def _call(name: str, url: str) -> tuple[Any, str | None]:
    """The API's answer, and the URL of its next page."""

    async def ask(store: Any) -> tuple[Any, str | None]:
        reply, _ = await web.get(store, web.WebFile(url, _headers), {})
        async with reply:
            more = re.search(r'<([^>]*)>\s*;\s*rel="?next', reply.headers.get("Link", ""))
            return json.loads(await reply.read()), more and urljoin(url, more[1])

    def attempt() -> tuple[Any, str | None]:
        store, _ = filesystem(url)
        return run(store, ask(store), time_limit(_PAGE_BYTES))

    return with_retries(name, attempt)


def _headers(url: str) -> Mapping[str, str]:
    """The token is for the Hub's own routes, and not for the storage to which they redirect."""
    endpoint = _endpoint()
    route = urlsplit(url).path.removeprefix(urlsplit(endpoint).path)
    is_own = web.origin(url) == web.origin(endpoint) and route.startswith(("/api/", "/datasets/"))
    token = _token() if is_own else None
    return {"Authorization": f"Bearer {token}"} if token else {}


def _setting(name: str) -> Any:
    import fsspec  # type: ignore[import-untyped]

    return fsspec.config.conf.get("hf", {}).get(name)


def _endpoint() -> str:
    given = _setting("endpoint") or os.environ.get("HF_ENDPOINT")
    return str(given or "https://huggingface.co").rstrip("/")


def _token() -> str | None:
    """The user's token, from where the Hub's own client looks for it."""
    variable = os.environ.get
    if isinstance(given := _setting("token"), str) or given is False:
        return given or None
    if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", "").upper() in ("1", "ON", "YES", "TRUE"):
        return None
    if token := (variable("HF_TOKEN") or variable("HUGGING_FACE_HUB_TOKEN") or "").strip():
        return token
    home = variable("HF_HOME") or f"{variable('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    path = os.path.expandvars(os.path.expanduser(variable("HF_TOKEN_PATH") or f"{home}/token"))
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        return Path(path).read_text(errors="replace").strip()
    return None
