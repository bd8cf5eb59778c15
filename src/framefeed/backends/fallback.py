"""When the CPU takes a stream over from another back end, and the warning that it has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from framefeed._support.warning import warn
from framefeed.backends.protocol import Backend, UnsupportedStreamError
from framefeed.errors import DamagedFrameError

LOSES_FRAMES = "it loses frames that the CPU decodes"

_told: ContextVar[set[str] | None] = ContextVar("told", default=None)


class BackendWarning(UserWarning):
    """The chosen device cannot decode a stream, so the CPU decodes it. The frames are still right.

    To make that an error, call `warnings.simplefilter("error", BackendWarning)`.
    """


def reason_to_fall_back(backend: Backend, error: UnsupportedStreamError | DamagedFrameError) -> str:
    """Say why the CPU should try a stream on which `backend` failed, or raise if it should not."""
    if isinstance(error, UnsupportedStreamError):
        return str(error)
    if backend.cpu_judges_losses:
        return LOSES_FRAMES
    if backend.in_host_memory:
        raise error
    raise DamagedFrameError(
        f'{error} If backend="CPU" reads the frame, {backend.name} has lost it.'
    ) from None


def warn_of_fallback(name: str, backend: Backend, reason: str) -> None:
    """Call this only once the CPU has done better, since the stream may simply be damaged."""
    told, more = _told.get(), ""
    if told is not None:
        if reason in told:
            return
        told.add(reason)
        more = " So are others like it, without a further warning."
    message = f"{backend.name} cannot take this stream ({reason}), so it is decoded on the CPU."
    warn(f"{name}: {message}{more}", BackendWarning)


@contextmanager
def once_for_each_reason(told: set[str]) -> Iterator[None]:
    """Warn only of reasons that are not in `told` yet, since thousands of files may share one."""
    token = _told.set(told)
    try:
        yield
    finally:
        _told.reset(token)
