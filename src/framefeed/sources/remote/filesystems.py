"""This process's fsspec file systems, and calls that cannot hang."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import nullcontext
from functools import cache
from typing import Any, TypeVar

from framefeed.sources.remote.policy import RequestRefusedError, time_limit
from framefeed.sources.remote.recent import Recent
from framefeed.sources.remote.urls import is_http

T = TypeVar("T")

# A client reads these once, so other values need another client.
_AWS_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ACCESS_KEY_ID", "AWS_PROFILE")

_stores: dict[str, Any] = {}
_others = Recent[tuple[Any, str]](256)
_inherited: list[Any] = []
_lock, _connection_lock = threading.Lock(), threading.Lock()


def _after_fork() -> None:
    """A child makes its own connections, and leaves those of its parent alone until it exits."""
    global _lock, _connection_lock, _others
    _lock, _connection_lock = threading.Lock(), threading.Lock()
    _inherited.extend([*_stores.values(), _others])
    _stores.clear()
    _others = Recent(256)
    _event_loop.cache_clear()
    if asyn := sys.modules.get("fsspec.asyn"):
        asyn.reset_lock()  # fsspec 2025.3.0 would wait for the thread of the parent's loop


os.register_at_fork(after_in_child=_after_fork)


@cache
def _event_loop() -> Any:
    """The loop on which this process's requests run.

    fsspec's own uses epoll, whose list of sockets a forked child shares. By closing what it has
    inherited, as it does at exit, the child would take its parent's sockets off that list.
    """
    import asyncio
    import selectors

    loop = asyncio.SelectorEventLoop(selectors.PollSelector())
    threading.Thread(target=loop.run_forever, name="framefeed-remote", daemon=True).start()
    return loop


def filesystem(url: str, proxy: str | None = None) -> tuple[Any, str]:
    """The file system of a URL, configured as fsspec's settings say, and the path within it."""
    if is_http(url):
        return _shared("http", proxy), url
    protocol, _, path = url.partition("://")
    if protocol in ("s3", "s3a"):
        if ":" in path.partition("/")[0] and "@" in path:  # the client would quote part of it
            raise RequestRefusedError(
                "S3 takes no key in the URL; set AWS_ACCESS_KEY_ID and its secret"
            )
        return _shared("s3"), path
    return _other(url)


def _shared(protocol: str, proxy: str | None = None) -> Any:
    import fsspec  # type: ignore[import-untyped]

    settings = ({"proxy": proxy} if proxy else {}) | fsspec.config.conf.get(protocol, {})
    variables = [os.environ.get(name) for name in _AWS_VARIABLES if protocol == "s3"]
    key = json.dumps([protocol, settings, variables], default=repr)
    with _lock:
        if key not in _stores:
            options = {**settings, "use_listings_cache": False, "loop": _event_loop()}
            if protocol == "s3":  # botocore's retries would multiply with ours, as would s3fs's
                once = {"retries": {"total_max_attempts": 1}}
                options["config_kwargs"] = once | settings.get("config_kwargs", {})
            _stores[key] = fsspec.filesystem(protocol, skip_instance_cache=True, **options)
            _stores[key].retries = 1
        return _stores[key]


def _other(url: str) -> tuple[Any, str]:
    """Making a file system may connect to a server, so it has a time limit, and is done once."""
    import fsspec

    kind = None if "::" in url else fsspec.get_filesystem_class(url.partition("://")[0])
    # The path has no bearing on the file system, unless it is part of a chain or names a version.
    is_plain = kind is not None and "?" not in url and "#" not in url
    place = [kind, url.split("/", 3)[:3] if is_plain else url]
    key = json.dumps([place, fsspec.config.conf], default=repr)
    if kept := _others.get(key):
        return (kept[0], fsspec.core.strip_protocol(url)) if is_plain else kept
    with _lock:
        options = {"loop": _event_loop()} if kind and kind.async_impl else {}
    store, path = _in_time(
        lambda: fsspec.core.url_to_fs(url, skip_instance_cache=bool(kind), **options), time_limit()
    )
    if store.async_impl:
        _stores[str(id(store))] = store
    if store.cachable:  # an archive is not, as it would go on showing what it once held
        _others.put(key, (store, path))
    return store, path


def call(store: Any, method: str, *arguments: Any, seconds: float, **options: Any) -> Any:
    """Call a file system's method, or raise `TimeoutError`."""
    if store.async_impl:
        return run(store, getattr(store, f"_{method}")(*arguments, **options), seconds)
    has_one_connection = type(store).__name__ in ("FTPFileSystem", "SFTPFileSystem")
    try:
        with _connection_lock if has_one_connection else nullcontext():
            return _in_time(lambda: getattr(store, method)(*arguments, **options), seconds)
    except FileNotFoundError:
        raise
    except Exception:
        _others.clear()  # its connection may be lost, and the next attempt needs a new one
        raise


def run(store: Any, work: Coroutine[Any, Any, T], seconds: float | None) -> T:
    """Run a coroutine on a file system's event loop. Ctrl-C and a time-out cancel it."""
    import asyncio

    future = asyncio.run_coroutine_threadsafe(work, store.loop)
    try:
        return future.result(seconds)
    finally:
        future.cancel()


def _in_time(work: Callable[[], T], seconds: float) -> T:
    """Wait only so long for a blocking call. It cannot be cancelled, so its thread is left."""
    future: Future[T] = Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=attempt, name="framefeed-remote", daemon=True).start()
    return future.result(seconds)
