"""This process's fsspec file systems, and calls and listings that cannot hang."""

from __future__ import annotations

import json
import os
import re
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from framefeed.sources.remote.policy import RequestRefusedError, time_limit, with_retries
from framefeed.sources.remote.urls import is_http

T = TypeVar("T")

# A client reads these once, so other values need another client.
_AWS_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ACCESS_KEY_ID", "AWS_PROFILE")
_LISTING_PATIENCE = 60  # a large listing is many requests

_stores: dict[str, Any] = {}
_inherited: list[Any] = []
_lock = threading.Lock()


def _after_fork() -> None:
    """A child makes its own connections, and leaves those of its parent alone until it exits."""
    global _lock
    _lock = threading.Lock()
    _inherited.extend(_stores.values())
    _stores.clear()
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


def filesystem(url: str) -> tuple[Any, str]:
    """The file system of a URL, configured as fsspec's settings say, and the path within it."""
    import fsspec  # type: ignore[import-untyped]

    if is_http(url):
        return _shared("http"), url
    protocol, _, path = url.partition("://")
    if protocol in ("s3", "s3a"):
        if ":" in path.partition("/")[0] and "@" in path:  # the client would quote part of it
            raise RequestRefusedError(
                "S3 takes no key in the URL; set AWS_ACCESS_KEY_ID and its secret"
            )
        return _shared("s3"), path
    is_async = "::" not in url and fsspec.get_filesystem_class(protocol).async_impl
    with _lock:
        options = {"loop": _event_loop()} if is_async else {}
    store, path = _in_time(lambda: fsspec.core.url_to_fs(url, **options), time_limit())
    if store.async_impl:
        _stores[str(id(store))] = store
    return store, path


def _shared(protocol: str) -> Any:
    import fsspec

    settings = fsspec.config.conf.get(protocol, {})
    variables = [os.environ.get(name) for name in _AWS_VARIABLES]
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


def call(store: Any, method: str, *arguments: Any, seconds: float, **options: Any) -> Any:
    """Call a file system's method, or raise `TimeoutError`."""
    if store.async_impl:
        return run(store, getattr(store, f"_{method}")(*arguments, **options), seconds)
    return _in_time(lambda: getattr(store, method)(*arguments, **options), seconds)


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


def glob_urls(pattern: str) -> list[str]:
    """The sorted URLs of the files that match `*`, `**`, `?` and `[...]`; empty if none does.

    HTTP has no listings: there it follows the links of the server's index pages, if it has any.
    """
    return with_retries(pattern, lambda: _glob(pattern))


def _glob(pattern: str) -> list[str]:
    store, path = filesystem(pattern)
    store.invalidate_cache()
    try:
        found = call(store, "glob", path, detail=True, seconds=_LISTING_PATIENCE * time_limit())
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
