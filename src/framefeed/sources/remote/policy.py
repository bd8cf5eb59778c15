"""How long a request may take, and how often it is tried."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

from framefeed._support.arguments import from_environment
from framefeed.errors import FramefeedError, SourceError, SourceNotFoundError
from framefeed.sources.remote.urls import redact, scrub

T = TypeVar("T")

_SLOWEST_RATE = 64 << 10  # bytes a second, below which a transfer counts as stalled
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0
_jitter = random.SystemRandom()  # leaves the caller's seeded generator alone, and differs by fork


class UnreachableError(SourceError):
    """Every attempt at a request has failed."""


class RequestRefusedError(Exception):
    """An answer that another attempt would not change."""


class TryAgainError(Exception):
    """An answer that asks for another attempt, perhaps after some seconds."""

    def __init__(self, message: str, pause: float = 0.0) -> None:
        super().__init__(message)
        self.pause = pause


def time_limit(length: int = 0) -> float:
    """The seconds in which an answer of `length` bytes must have arrived."""
    return from_environment("FRAMEFEED_REMOTE_TIMEOUT", 10, least=0.001) + length / _SLOWEST_RATE


def with_retries(url: str, request: Callable[[], T]) -> T:
    """The result of a request, or a `SourceError` that shows none of the URL's credentials."""
    attempts = 1 + int(from_environment("FRAMEFEED_REMOTE_RETRIES", 4, least=0))
    for attempt in range(1, attempts + 1):
        try:
            return request()
        except FramefeedError:
            raise
        except Exception as error:  # each file system has its own
            failure = _explain(url, error, attempt)
            asked = error.pause if isinstance(error, TryAgainError) else 0.0
        if not isinstance(failure, UnreachableError) or attempt == attempts:
            break
        pause = _FIRST_PAUSE * 2 ** min(attempt - 1, 10) * _jitter.uniform(0.5, 1)
        time.sleep(min(max(pause, asked), _LONGEST_PAUSE))
    raise failure  # outside the handler, so that no traceback quotes the cause and its URL


def _explain(url: str, error: Exception, attempts: int) -> SourceError:
    name, cause = redact(url), scrub(str(error) or type(error).__name__, url).rstrip(".")
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return SourceNotFoundError(f"{name}: no such file. Check the URL.")
    if isinstance(error, IsADirectoryError):
        return SourceNotFoundError(
            f"{name}: this is a folder, not a file. open_dataset() reads folders."
        )
    is_denied = isinstance(error, PermissionError) or getattr(error, "status", 0) in (401, 403)
    if is_denied or "Credential" in type(error).__name__:
        return SourceError(f"{name}: access is denied ({cause}). Check the credentials.")
    if isinstance(error, ImportError):
        advice = " Install framefeed[s3]." if url.startswith(("s3://", "s3a://")) else ""
        return SourceError(f"{name}: a package for this kind of URL is missing: {cause}.{advice}")
    if isinstance(error, RequestRefusedError | ValueError | TypeError | NotImplementedError):
        return SourceError(f"{name}: cannot be read: {cause}. Check the URL.")
    if isinstance(error, TimeoutError):
        cause = f"timed out after {time_limit():g} s"
    return UnreachableError(
        f"{name}: cannot be read after {attempts} attempt{'s' * (attempts > 1)}: {cause}. Check "
        "the connection, or raise FRAMEFEED_REMOTE_TIMEOUT or FRAMEFEED_REMOTE_RETRIES."
    )
