"""The Hugging Face Hub on loopback: paged listings, signed URLs that expire, and rate limits.

`test_hub.py` checks it against the Hub's own client.
"""

import hashlib
import json
import re
import threading
import time
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote

import pytest

from tests.sources.remote_servers import Server, WebHandler, keep_to_loopback

REPOSITORY = "owner/clips"
TOKEN = "hf_madeUpForTheseTests"
_IN_GIT = (".csv", ".txt", ".json", ".jsonl", ".md")  # all else lies on the CDN


class _Handler(WebHandler):
    fault = None

    def send_range(self, data, headers):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        if not wanted:
            return self.answer(200, data, headers)
        first, last = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
        if first >= len(data):
            return self.answer(416, b"", {"Content-Range": f"bytes */{len(data)}"})
        stated = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
        return self.answer(206, data[first : last + 1], headers | stated)


class _CdnHandler(_Handler):
    def do_GET(self):
        cdn = self.server
        cdn.requests.append((self.path, self.headers["Range"]))
        cdn.logins.add(self.headers["Authorization"])
        name = self.path.partition("?")[0].rpartition("/")[2]
        if self.path != cdn.signed(name):  # to the letter, as a real signature is
            return self.answer(403)
        return self.send_range(cdn.blobs[name], {"ETag": f'"xet-{name[:16]}"'})

    do_HEAD = do_GET


class Cdn(Server):
    """Serves large files by signed URLs. `expire` ends all that have been given out."""

    lengths = True

    def __init__(self):
        self.blobs, self.requests, self.logins, self.sent = {}, [], set(), 0
        self._key = 0
        super().__init__(_CdnHandler)

    def expire(self):
        self._key += 1

    def signed(self, name):
        disposition = "inline%3B+filename*%3DUTF-8%27%27a%7Eb%2F"
        return f"/blobs/{name}?Expires={self._key}&disposition={disposition}&Signature=s3cr3tSig"


class _HubHandler(_Handler):
    def do_GET(self):
        hub = self.server
        route, _, query = self.path.partition("?")
        is_api = route.startswith("/api/datasets/")
        if seconds := hub.spend("api" if is_api else "resolvers"):
            limit = f'"{"api" if is_api else "resolvers"}";r=0;t={seconds}'
            return self.answer(429, b"", {"RateLimit": limit})
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self._error(401, "RepoNotFound")
        found = re.fullmatch(
            r"(/api/resolve-cache|/api)?/datasets/([^/]+/[^/]+)(?:/(revision|tree|resolve))?"
            r"(?:/([^/]+))?(?:/(.*))?",
            route,
        )
        if not found or found[2] != REPOSITORY:
            return self._error(404, "RepoNotFound")
        revision, path = unquote(found[4] or "main"), unquote(found[5] or "")
        if (commit := hub.branches.get(revision, revision)) not in hub.commits:
            return self._error(404, "RevisionNotFound")
        if not is_api:
            return self._file(commit, path, is_cached=bool(found[1]))
        if found[3] == "tree":
            return self._tree(commit, path, route, parse_qs(query))
        return self._json({"id": REPOSITORY, "sha": commit, "private": bool(hub.token)})

    do_HEAD = do_GET

    def _error(self, status, code):
        self.answer(status, b"{}", {"X-Error-Code": code, "X-Error-Message": code})

    def _json(self, value, headers=()):
        headers = {"Content-Type": "application/json", **dict(headers)}
        self.answer(200, json.dumps(value).encode(), headers)

    def _tree(self, commit, folder, route, query):
        hub, prefix, entries = self.server, folder and f"{folder}/", {}
        recursive = query.get("recursive", ["false"])[0].lower() in ("true", "1")
        for path, data in hub.commits[commit].items():
            parts = path.removeprefix(prefix).split("/") if path.startswith(prefix) else []
            for depth in range(1, len(parts) + 1 if recursive else min(len(parts), 1) + 1):
                kind, size = ("file", len(data)) if depth == len(parts) else ("directory", 0)
                name = prefix + "/".join(parts[:depth])
                entries[name] = {"type": kind, "path": name, "size": size, "oid": "0" * 40}
        if folder and not entries:
            return self._error(404, "EntryNotFound")
        start = int(query.get("cursor", [0])[0])
        stop = start + hub.page_size
        link = f'<{hub.url}{route}?recursive={recursive}&cursor={stop}>; rel="next"'
        page = [entries[name] for name in sorted(entries)[start:stop]]
        return self._json(page, {"Link": link} if stop < len(entries) else {})

    def _file(self, commit, path, is_cached):
        hub = self.server
        if (data := hub.commits[commit].get(path)) is None:
            return self._error(404, "EntryNotFound")
        name = hashlib.sha256(data).hexdigest()
        about = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{name}"'}
        if is_cached:
            return self.send_range(data, {"X-Repo-Commit": commit, "ETag": f'"{name}"'})
        if path.endswith(_IN_GIT):
            cached = f"/api/resolve-cache/datasets/{REPOSITORY}/{commit}/{quote(path)}"
            return self.answer(307, b"", about | {"Location": cached})
        hub.cdn.blobs[name] = data
        signed = {"Location": hub.cdn.url + hub.cdn.signed(name), "X-Linked-Size": str(len(data))}
        return self.answer(302, b"Found. Redirecting", about | signed)


class MockHub(Server):
    """One dataset, whose URL is `root`. With a `token` it is private.

    `limits` gives the requests of a kind, "api" or "resolvers", that a window of `window` whole
    seconds allows. `calls` counts the requests by kind, and `refused` those over the limit.
    The requests of a kind whose numbers are in `throttled` are refused for a second in any case.
    """

    root = f"hf://datasets/{REPOSITORY}"
    lengths = True

    def __init__(self, cdn):
        self.cdn, self.token, self.page_size, self.sent = cdn, None, 1000, 0
        self.commits, self.branches = {}, {}
        self.limits, self.window, self.throttled = {}, 1, set()
        self.calls, self.refused = Counter(), 0
        self._lock, self._spent, self._window_end = threading.Lock(), Counter(), 0.0
        super().__init__(_HubHandler)

    def push(self, files, branch="main"):
        """Commit a folder, or a dict of paths to bytes, on top of `main`. Return the commit."""
        if isinstance(files, Path):
            paths = filter(Path.is_file, files.rglob("*"))
            files = {str(path.relative_to(files)): path.read_bytes() for path in paths}
        commit = hashlib.sha1(f"{self.url} {len(self.commits)}".encode()).hexdigest()
        self.commits[commit] = self.commits.get(self.branches.get("main"), {}) | files
        self.branches[branch] = commit
        return commit

    def spend(self, kind):
        """Count a request. Return 0, or the seconds until the next is allowed."""
        with self._lock:
            self.calls[kind] += 1
            if (now := time.monotonic()) >= self._window_end:
                self._spent, self._window_end = Counter(), now + self.window
            self._spent[kind] += 1
            if self.calls[kind] in self.throttled:
                self.refused += 1
                return 1
            if self._spent[kind] <= self.limits.get(kind, self._spent[kind]):
                return 0
            self.refused += 1
            return int(self._window_end - now) + 1

    def reset_counts(self):
        self.calls, self.refused, self.sent = Counter(), 0, 0
        self.cdn.requests, self.cdn.sent = [], 0


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty `MockHub`, as the only Hub there is. The user has no token."""
    monkeypatch.setattr("framefeed.sources.remote.policy._FIRST_PAUSE", 0)
    monkeypatch.setattr("framefeed.sources.remote.commits._known", {})
    with Cdn() as cdn, MockHub(cdn) as server:
        keep_to_loopback(monkeypatch, server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        yield server
