"""One attempt at one range of a remote file, with proof of which version it came from."""

from __future__ import annotations

import re
from typing import IO, Any, NamedTuple, TypeAlias
from urllib.parse import quote

from framefeed.sources.remote.filesystems import call, filesystem, run
from framefeed.sources.remote.policy import RequestRefusedError, TryAgainError, time_limit
from framefeed.sources.remote.urls import is_http

_CONTENT_RANGE = re.compile(r"bytes[ =](?:(\d+)-(\d+)|\*)/(\d+|\*)")
_TRY_AGAIN = frozenset({408, 425, 429, 500, 502, 503, 504})
_CHUNK_BYTES = 256 << 10
_WORTH_KEEPING = 4 << 10  # of a broken transfer; less counts as a failed attempt
_VERSION_KEYS = (
    *("ETag", "etag", "generation", "md5Hash", "blob_id", "sha"),
    *("mtime", "LastModified", "last_modified", "updated", "modify", "created"),
)


class RemoteVersion(NamedTuple):
    size: int | None
    tag: str | None  # changes with the content


# The start of a range or all of it, or None if the server offers only the whole file.
RangeResponse: TypeAlias = tuple[RemoteVersion, bytes | None]


def fetch(url: str, start: int, stop: int) -> RangeResponse:
    (store, path), seconds = filesystem(url), time_limit(stop - start)
    if is_http(url):
        return run(store, _http_range(store, url, start, stop), seconds)
    if url.startswith(("s3://", "s3a://")):
        return run(store, _s3_range(store, path, start, stop), seconds)
    # Other file systems do not say what they read from, so they are asked before and after.
    version = _described(store, path)
    stop = min(stop, version.size or 0)
    if stop <= start:
        return version, b""
    data = call(store, "cat_file", path, start=start, end=stop, seconds=seconds)
    if len(data) != stop - start or _described(store, path) != version:
        raise TryAgainError("it changes while it is read")
    return version, bytes(data)


def download(url: str, file: IO[bytes]) -> RemoteVersion:
    """Write all of an HTTP file to `file`."""
    store, _ = filesystem(url)
    file.seek(0)
    file.truncate()
    return run(store, _http_whole(store, url, file), None)  # each step has its own limit


def _described(store: Any, path: str) -> RemoteVersion:
    store.invalidate_cache(path)
    about = call(store, "info", path, seconds=time_limit())
    if about["type"] == "directory":
        raise IsADirectoryError
    if about.get("size") is None:
        raise RequestRefusedError("its file system does not tell its size")
    tag = next((str(about[key]) for key in _VERSION_KEYS if about.get(key)), None)
    return RemoteVersion(about["size"], tag)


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
        size, length = _span(reply.get("ContentRange") or whole, start, stop)
        return RemoteVersion(size, reply.get("ETag")), await _body(reply["Body"], length)
    finally:
        reply["Body"].close()


async def _http_range(store: Any, url: str, start: int, stop: int) -> RangeResponse:
    async with await _get(store, url, Range=f"bytes={start}-{stop - 1}") as reply:
        stated, tag = reply.headers.get("Content-Range", ""), _tag(reply)
        if reply.status == 416:  # it starts after the end; such an answer need not tell the version
            if start == 0:
                return RemoteVersion(0, tag), b""
            version, _ = await _http_range(store, url, 0, 1)
            return version, b""
        if reply.status != 206 and not stated:
            size = reply.content_length
            is_all_wanted = size is not None and start == 0 and size <= stop
            return RemoteVersion(size, tag), await reply.read() if is_all_wanted else None
        size, length = _span(stated, start, stop)
        data = None if size is None else await _body(reply.content, length)
        return RemoteVersion(size, tag), data


async def _http_whole(store: Any, url: str, file: IO[bytes]) -> RemoteVersion:
    import asyncio

    async with await asyncio.wait_for(_get(store, url), time_limit()) as reply:
        if reply.status != 200:
            raise RequestRefusedError(f"the server answers {reply.status} {reply.reason}")
        while True:
            async with asyncio.timeout(time_limit(_CHUNK_BYTES)):
                try:
                    file.write(await reply.content.readexactly(_CHUNK_BYTES))
                except asyncio.IncompleteReadError as end:  # a broken transfer raises otherwise
                    file.write(end.partial)
                    file.flush()
                    return RemoteVersion(file.tell(), _tag(reply))


async def _get(store: Any, url: str, **headers: str) -> Any:
    """Send a GET. fsspec's own `cat_file` would pass off a whole file as the range asked for."""
    import aiohttp
    import yarl

    session, seconds = await store.set_session(), time_limit()
    options = {
        **store.kwargs,
        "headers": {**store.kwargs.get("headers", {}), "Accept-Encoding": "identity", **headers},
        "timeout": aiohttp.ClientTimeout(sock_connect=seconds, sock_read=seconds),
        "auto_decompress": False,
    }
    # Escapes stay as they are, or a signature would no longer fit.
    target = yarl.URL(quote(url, safe="%/:=&?~#+!$,;'@()*[]"), encoded=True)
    try:
        reply = await session.get(target, **options)
    except (aiohttp.TooManyRedirects, aiohttp.ClientConnectorCertificateError) as error:
        raise RequestRefusedError(type(error).__name__) from None
    if reply.status in (200, 206, 416):
        return reply
    reply.close()
    answer = f"the server answers {reply.status} {reply.reason}"
    if reply.status in (404, 410):
        raise FileNotFoundError
    if reply.status in (401, 403):
        raise PermissionError(answer)
    if reply.status in _TRY_AGAIN:
        pause = reply.headers.get("Retry-After", "")
        raise TryAgainError(answer, float(pause) if pause.isdecimal() else 0.0)
    raise RequestRefusedError(answer)


def _tag(reply: Any) -> str | None:
    tag: str | None = reply.headers.get("ETag") or reply.headers.get("Last-Modified")
    return tag and tag.removeprefix("W/")


def _span(stated: str, start: int, stop: int) -> tuple[int | None, int]:
    """The size of the file, and how much of the range an answer with this Content-Range holds."""
    found = _CONTENT_RANGE.fullmatch(stated.strip())
    if not found or found[1] is None or not int(found[1]) == start <= int(found[2]):
        raise RequestRefusedError(f"asked for bytes from {start}, the server sends {stated!r:.60}")
    return None if found[3] == "*" else int(found[3]), min(int(found[2]) + 1, stop) - start


async def _body(stream: Any, length: int) -> bytes:
    """`length` bytes or, if the connection breaks, a useful part of them."""
    import asyncio

    parts, count = [], 0
    try:
        while count < length:
            async with asyncio.timeout(time_limit()):
                part = await stream.read(length - count)
            if not part:
                raise TryAgainError("the connection was closed early")
            parts.append(part)
            count += len(part)
    except Exception:
        if count < _WORTH_KEEPING:
            raise
    return b"".join(parts)
