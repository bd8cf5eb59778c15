"""How long a request may take, and how often it is tried."""

from __future__ import annotations

import errno
import itertools
import random
from collections.abc import Callable
from time import monotonic, sleep
from typing import TypeVar

from framefeed._support.arguments import from_environment
from framefeed._support.shortage import is_shortage
from framefeed.errors import FramefeedError, SourceError, SourceNotFoundError
from framefeed.sources.remote.urls import is_hub, redact, scrub

T = TypeVar("T")

_SLOWEST_RATE = 64 << 10  # bytes a second, below which a transfer counts as stalled
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0
_jitter = random.SystemRandom()  # leaves the caller's seeded generator alone, and differs by fork
_LONGEST_RATE_PAUSE, _BLIND_ATTEMPTS = 30.0, 24  # where a server does not say how long to wait
_GIVING_UP_SECONDS = 10.0
_HUB_ACCESS = (
    "Check the dataset's name. If it is private or gated, get access on its page, and set "
    "HF_TOKEN or run `hf auth login`"
)

# Until when a server's rate limit is not waited for, and the problem that ended the last wait.
# Otherwise every sample of a batch would wait as long again before the error came out.
_given_up: dict[str, tuple[float, str]] = {}

on_rate_limit: list[Callable[[float], object]] = []
"""Each is told for how many seconds a thread of this process may now be held up by a rate limit."""


class UnreachableError(SourceError):
    """Every attempt at a request has failed."""


class RateLimitError(UnreachableError):
    """A server has gone on limiting the rate. No sample is to blame, so none is skipped for it."""


class RequestRefusedError(Exception):
    """An answer that another attempt would not change."""

    def __init__(self, message: str, advice: str = "Check the URL") -> None:
        super().__init__(message)
        self.advice = advice


class TryAgainError(Exception):
    """An answer that asks for another attempt, perhaps after some seconds."""

    def __init__(self, message: str, pause: float = 0.0) -> None:
        super().__init__(message)
        self.pause = pause


class ThrottledError(Exception):
    """An answer that says that too many requests were made, and perhaps for how long."""

    def __init__(self, message: str, seconds: float | None) -> None:
        super().__init__(message)
        self.seconds = seconds


def time_limit(length: int = 0) -> float:
    """The seconds in which an answer of `length` bytes must have arrived."""
    return from_environment("FRAMEFEED_REMOTE_TIMEOUT", 10, least=0.001) + length / _SLOWEST_RATE


def with_retries(url: str, request: Callable[[], T]) -> T:
    """The result of a request, or a `SourceError` that shows none of the URL's credentials."""
    attempts = 1 + int(from_environment("FRAMEFEED_REMOTE_RETRIES", 4, least=0))
    for attempt in range(1, attempts + 1):
        try:
            return _within_rate(url, request)
        except (FramefeedError, MemoryError):
            raise
        except Exception as error:  # each file system has its own
            failure = _explain(url, error, attempt)
            asked = error.pause if isinstance(error, TryAgainError) else 0.0
        if not isinstance(failure, UnreachableError) or attempt == attempts:
            break
        sleep(min(max(_backoff(attempt), asked), _LONGEST_PAUSE))
    raise failure  # outside the handler, so that no traceback quotes the cause and its URL


def _backoff(attempt: int) -> float:
    return _FIRST_PAUSE * 2.0 ** min(attempt - 1, 10) * _jitter.uniform(0.5, 1)


def _within_rate(url: str, request: Callable[[], T]) -> T:
    """Wait out rate limits, which last minutes and so have a budget of their own."""
    waited, started = 0.0, monotonic()
    for attempt in itertools.count(1):
        try:
            return request()
        except ThrottledError as error:
            asked = error.seconds
        except Exception as error:
            if 429 not in (getattr(error, "status", None), getattr(error, "code", None)):
                raise
            asked = None
        server = "/".join(url.split("/")[:3])
        until, problem = _given_up.get(server, (0.0, ""))
        if monotonic() < until:
            raise RateLimitError(f"{redact(url)}: {problem}")
        # Many who wait for the same moment should not all come back at once.
        pause = min(_backoff(attempt), _LONGEST_RATE_PAUSE if asked is None else 1) + (asked or 0)
        budget = from_environment("FRAMEFEED_REMOTE_RATE_WAIT", 1200, least=0)
        if waited + pause >= budget or (asked is None and attempt > _BLIND_ATTEMPTS):
            break
        for announce in on_rate_limit:
            announce(pause + time_limit())
        sleep(pause)
        waited += max(pause, 0.1)
    more = f" and asks for {asked:.0f} s more" if asked else ""
    advice = " A token in HF_TOKEN raises the Hub's limit." if is_hub(url) else ""
    problem = (
        f"the server still limits the rate (429) after {waited:.0f} s{more}. "
        f"Use fewer workers, or raise FRAMEFEED_REMOTE_RATE_WAIT.{advice}"
    )
    if waited:
        _given_up[server] = monotonic() + min(monotonic() - started, _GIVING_UP_SECONDS), problem
    raise RateLimitError(f"{redact(url)}: {problem}")


def _explain(url: str, error: Exception, attempts: int) -> SourceError:
    name, cause = redact(url), scrub(str(error) or type(error).__name__, url).rstrip(".")
    if is_shortage(error):
        shortage = SourceError(f"{name}: this process lacks the memory or files for it: {cause}.")
        shortage.errno = getattr(error, "errno", None) or errno.ENOMEM
        return shortage
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return SourceNotFoundError(f"{name}: no such file. Check the URL.")
    if isinstance(error, IsADirectoryError):
        return SourceNotFoundError(
            f"{name}: this is a folder, not a file. open_dataset() reads folders."
        )
    is_denied = isinstance(error, PermissionError) or getattr(error, "status", 0) in (401, 403)
    if is_denied or "Credential" in type(error).__name__:
        advice = _HUB_ACCESS if is_hub(url) else "Check the credentials"
        return SourceError(f"{name}: access is denied ({cause}). {advice}.")
    if isinstance(error, ImportError):
        advice = " Install framefeed[s3]." if url.startswith(("s3://", "s3a://")) else ""
        return SourceError(f"{name}: a package for this kind of URL is missing: {cause}.{advice}")
    if isinstance(error, RequestRefusedError | ValueError | TypeError | NotImplementedError):
        advice = error.advice if isinstance(error, RequestRefusedError) else "Check the URL"
        return SourceError(f"{name}: cannot be read: {cause}. {advice}.")
    if isinstance(error, TimeoutError):
        cause = f"timed out after {time_limit():g} s"
    return UnreachableError(
        f"{name}: cannot be read after {attempts} attempt{'s' * (attempts > 1)}: {cause}. Check "
        "the connection, or raise FRAMEFEED_REMOTE_TIMEOUT or FRAMEFEED_REMOTE_RETRIES."
    )
