"""One attempt at one range of a remote file, with proof of which version it came from."""

from __future__ import annotations

from typing import IO, Any

from framefeed.sources.remote import hub, web
from framefeed.sources.remote.answers import RangeResponse, RemoteVersion, read_body, stated_span
from framefeed.sources.remote.filesystems import call, filesystem, run
from framefeed.sources.remote.policy import RequestRefusedError, TryAgainError, time_limit
from framefeed.sources.remote.recent import Recent
from framefeed.sources.remote.urls import is_http, is_hub

_VERSION_KEYS = (
    *("ETag", "etag", "generation", "md5Hash", "blob_id", "sha"),
    *("mtime", "LastModified", "last_modified", "updated", "modify", "created"),
)

_generations = Recent[str](4096)  # of files on Google's storage, by path and version
_hub_versions = Recent[RemoteVersion](1 << 16)  # by the URL at a commit


def fetch(url: str, start: int, stop: int, known: RemoteVersion | None) -> RangeResponse:
    """A range. `known` is the version that the caller has seen, which may save requests."""
    seconds = time_limit(stop - start)
    if is_hub(url) or is_http(url):
        return _web_range(url, start, stop, known, seconds)
    store, path = filesystem(url)
    if url.startswith(("s3://", "s3a://")):
        return run(store, _s3_range(store, path, start, stop), seconds)
    version = known or _described(store, path)
    stop = min(stop, version.size or 0)
    if stop <= start:
        return version, b""
    if generation := _generations.get((path, version)):
        return _generation_range(store, path, generation, version, start, stop)
    # Other file systems do not say what they read from, so they are asked before and after.
    data = call(store, "cat_file", path, start=start, end=stop, seconds=seconds)
    after = _described(store, path)
    if known and after != known:
        return after, b""
    if len(data) != stop - start or after != version:
        raise TryAgainError("it changes while it is read")
    return version, bytes(data)


def lasting_version(url: str) -> RemoteVersion | None:
    """The version of a file that cannot change, if it has been seen before."""
    return _hub_versions.get(hub.web_file(url).url) if is_hub(url) else None


def download(url: str, out: IO[bytes]) -> RemoteVersion:
    """Write all of an HTTP file to `out`."""
    file = hub.web_file(url) if is_hub(url) else web.WebFile(url)
    store, _ = filesystem(file.url)
    out.seek(0)
    out.truncate()
    return run(store, web.get_whole(store, file, out), None)  # each step has its own limit


def _web_range(
    url: str, start: int, stop: int, known: RemoteVersion | None, seconds: float
) -> RangeResponse:
    file = hub.web_file(url) if is_hub(url) else web.WebFile(url)
    store, _ = filesystem(file.url)
    # A newly opened URL may lead elsewhere by now, except at a commit.
    request = web.get_range(store, file, start, stop, same_target=bool(known) or is_hub(url))
    version, data = run(store, request, seconds)
    if is_hub(url) and data is not None:
        _hub_versions.put(file.url, version)
    return version, data


def _described(store: Any, path: str) -> RemoteVersion:
    store.invalidate_cache(path)
    about = call(store, "info", path, seconds=time_limit())
    if about["type"] == "directory":
        raise IsADirectoryError
    if about.get("size") is None:
        raise RequestRefusedError("its file system does not tell its size")
    tag = next((str(about[key]) for key in _VERSION_KEYS if about.get(key)), None)
    version = RemoteVersion(about["size"], tag)
    if "gs" in store.protocol and about.get("generation"):
        _generations.put((path, version), about["generation"])
    return version


def _generation_range(
    store: Any, path: str, generation: str, version: RemoteVersion, start: int, stop: int
) -> RangeResponse:
    """On Google's storage, a request that names the generation proves the version by itself."""
    url = store.url(path)
    url += "" if "&generation=" in url else f"&generation={generation}"
    wanted = {"Range": f"bytes={start}-{stop - 1}"}
    try:
        _, data = call(store, "call", "GET", url, headers=wanted, seconds=time_limit(stop - start))
    except FileNotFoundError:  # another generation has replaced it
        return _described(store, path), b""
    if len(data) != stop - start:
        raise TryAgainError("the answer has the wrong length")
    return version, data


async def _s3_range(store: Any, path: str, start: int, stop: int) -> RangeResponse:
    bucket, key, version_id = store.split_path(path)
    if not key or key.endswith("/"):
        raise IsADirectoryError
    where = {"Bucket": bucket, "Key": key, **store.req_kw}
    where |= {"VersionId": version_id} if version_id else {}
    try:
        reply = await store._call_s3("get_object", Range=f"bytes={start}-{stop - 1}", **where)
    except OSError as error:
        if "InvalidRange" not in str(error.__cause__):
            raise
        reply = await store._call_s3("head_object", **where)
        return RemoteVersion(reply["ContentLength"], reply.get("ETag")), b""
    try:
        whole = f"bytes 0-{reply['ContentLength'] - 1}/{reply['ContentLength']}"
        size, length = stated_span(reply.get("ContentRange") or whole, start, stop)
        return RemoteVersion(size, reply.get("ETag")), await read_body(reply["Body"], length)
    finally:
        reply["Body"].close()
