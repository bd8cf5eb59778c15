"""HTTP requests, with their redirects, proxies and statuses.

fsspec lends its session and its settings. Its own `cat_file` would pass off a whole file as the
range asked for.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any, NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from framefeed.sources.remote.answers import RangeResponse, RemoteVersion, read_body, stated_span
from framefeed.sources.remote.policy import (
    RequestRefusedError,
    ThrottledError,
    TryAgainError,
    time_limit,
)
from framefeed.sources.remote.recent import Recent
from framefeed.sources.remote.urls import is_http

_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_MAX_REDIRECTS = 10
_TRY_AGAIN = frozenset({408, 425, 500, 502, 503, 504})
_CREDENTIALS = frozenset({"authorization", "cookie", "auth", "cookies"})  # headers and options
_PROXY_VARIABLES = (
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
)
_CHUNK_BYTES = 256 << 10


class WebFile(NamedTuple):
    """What to ask for, and how."""

    url: str
    headers: Callable[[str], Mapping[str, str]] | None = None
    """The headers for each URL on the way, in place of those in fsspec's settings."""


class _Destination(NamedTuple):
    url: str
    tag: str | None  # of the content, if a redirect on the way has named it


_targets = Recent[_Destination](4096)  # by the URL that led there


async def get_range(
    store: Any, file: WebFile, start: int, stop: int, *, same_target: bool
) -> RangeResponse:
    """A range. With `same_target`, it is asked for where the last redirect led, if it can be."""
    wanted = {"Range": f"bytes={start}-{stop - 1}"}
    reply, tag = await get(store, file, wanted, same_target=same_target)
    async with reply:
        stated = reply.headers.get("Content-Range", "")
        if reply.status == 416:  # it starts after the end; such an answer need not tell the version
            if start == 0:
                return RemoteVersion(0, tag), b""
            version, _ = await get_range(store, file, 0, 1, same_target=True)
            return version, b""
        if reply.status != 206 and not stated:
            size = reply.content_length
            is_all_wanted = size is not None and start == 0 and size <= stop
            return RemoteVersion(size, tag), await reply.read() if is_all_wanted else None
        size, length = stated_span(stated, start, stop)
        data = None if size is None else await read_body(reply.content, length)
        return RemoteVersion(size, tag), data


async def get_whole(store: Any, file: WebFile, out: IO[bytes]) -> RemoteVersion:
    import asyncio

    reply, tag = await asyncio.wait_for(get(store, file, {}), time_limit())
    async with reply:
        if reply.status != 200:
            raise RequestRefusedError(_answer(reply))
        while True:
            async with asyncio.timeout(time_limit(_CHUNK_BYTES)):
                try:
                    out.write(await reply.content.readexactly(_CHUNK_BYTES))
                except asyncio.IncompleteReadError as end:  # a broken transfer raises otherwise
                    out.write(end.partial)
                    out.flush()
                    return RemoteVersion(out.tell(), tag)


async def get(
    store: Any, file: WebFile, headers: Mapping[str, str], *, same_target: bool = False
) -> tuple[Any, str | None]:
    """The successful reply to a GET, for the caller to close, and the tag of its content."""
    kept = _targets.get(file.url) if same_target else None
    if kept is None:
        _targets.drop(file.url)
    reply, target = await _follow(store, file, kept or _Destination(file.url, None), headers)
    if reply.status in (200, 206, 416):
        if target.url != file.url:
            _targets.put(file.url, target)
        tag = target.tag or reply.headers.get("ETag") or reply.headers.get("Last-Modified")
        return reply, tag and tag.removeprefix("W/")
    reply.close()
    if reply.status == 429:
        raise ThrottledError(_answer(reply), _seconds_asked(reply.headers))
    if kept:  # servers differ in how they say that a signature has expired
        return await get(store, file, headers)
    if reply.status in (404, 410):
        raise FileNotFoundError
    has_expired = target.tag is not None and reply.status == 403  # the Hub had granted access
    if reply.status in _TRY_AGAIN or has_expired:
        raise TryAgainError(_answer(reply), _seconds_to_retry(reply.headers) or 0.0)
    if reply.status in (401, 403):
        raise PermissionError(_answer(reply))
    raise RequestRefusedError(_answer(reply))


async def _follow(
    store: Any, file: WebFile, target: _Destination, headers: Mapping[str, str]
) -> tuple[Any, _Destination]:
    """Follow redirects. aiohttp would rewrite their escapes, and signatures would no longer fit."""
    for _ in range(_MAX_REDIRECTS):
        reply = await _send(store, file, target.url, headers)
        tag = target.tag or (reply.headers.get("X-Linked-Etag") if file.headers else None)
        if reply.status not in _REDIRECTS or "Location" not in reply.headers:
            return reply, _Destination(target.url, tag)
        async with reply:
            await reply.content.read(_CHUNK_BYTES)  # which frees the connection for another request
        target = _Destination(urljoin(target.url, reply.headers["Location"]), tag)
        if not is_http(target.url):
            raise RequestRefusedError("the server redirects to what is no HTTP URL")
    raise RequestRefusedError("TooManyRedirects")


async def _send(store: Any, file: WebFile, url: str, headers: Mapping[str, str]) -> Any:
    import aiohttp
    import yarl

    session, seconds = await store.set_session(), time_limit()
    options, own = dict(store.kwargs), store.kwargs.get("headers", {})
    if url != file.url and origin(url) != origin(file.url):
        options, own = _without_credentials(options), _without_credentials(own)
    elif url != file.url:  # a redirect leaves the user and password out
        url = urlsplit(url)._replace(netloc=urlsplit(file.url).netloc).geturl()
    options |= {
        "headers": {
            **(own if file.headers is None else file.headers(url)),
            "Accept-Encoding": "identity",
            **headers,
        },
        "timeout": aiohttp.ClientTimeout(sock_connect=seconds, sock_read=seconds),
        "auto_decompress": False,
        "allow_redirects": False,
    }
    if proxy := proxy_for(url):
        options.setdefault("proxy", proxy)
    # Escapes stay as they are, or a signature would no longer fit.
    target = yarl.URL(quote(url, safe="%/:=&?~#+!$,;'@()*[]"), encoded=True)
    try:
        return await session.get(target, **options)
    except aiohttp.ClientConnectorCertificateError as error:
        cause = getattr(error.certificate_error, "verify_message", "it cannot be verified")
        raise RequestRefusedError(
            f"its certificate is refused ({cause})",
            "If you trust its authority, name the authority's certificate in SSL_CERT_FILE",
        ) from None
    except aiohttp.ClientHttpProxyError as error:
        answer = f"the proxy answers {error.status} {error.message}"
        if error.status in _TRY_AGAIN:
            raise TryAgainError(answer) from None
        raise RequestRefusedError(answer, "Check HTTPS_PROXY and NO_PROXY") from None


def _without_credentials(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name.lower() not in _CREDENTIALS}


def origin(url: str) -> tuple[str, str]:
    """The scheme, and the host with its port."""
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for a URL.

    aiohttp's `trust_env` takes a thread for each request, and also sends logins from `.netrc`.
    """
    return _proxy(*origin(url), tuple(map(os.environ.get, _PROXY_VARIABLES)))


@lru_cache(maxsize=64)
def _proxy(scheme: str, host: str, variables: tuple[str | None, ...]) -> str | None:
    if not any(variables):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = None if proxy_bypass(host) else getproxies().get(scheme)
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _answer(reply: Any) -> str:
    return f"the server answers {reply.status} {reply.reason}"


def _seconds_asked(headers: Mapping[str, str]) -> float | None:
    """The time until a rate limit lifts, from `RateLimit: "api";r=0;t=55` or from `Retry-After`."""
    limits = re.findall(r"\br\s*=\s*(\d+)\s*;\s*t\s*=\s*(\d+)", headers.get("RateLimit", ""))
    if not limits:
        return _seconds_to_retry(headers)
    _, seconds = min(limits, key=lambda limit: int(limit[0]))  # the one that is used up
    return max(float(seconds), _seconds_to_retry(headers) or 0.0)


def _seconds_to_retry(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    text = headers.get("Retry-After", "")
    if text.isdecimal():
        return float(text)
    with suppress(ValueError):
        return max(parsedate_to_datetime(text).timestamp() - time.time(), 0.0)
    return None
