"""Which kind of array the readers return. As in decord, each thread makes its own choice."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from framefeed.compat.decord.base import require
from framefeed.compat.decord.ndarray import NDArray
from framefeed.loading.batch import import_torch

__all__ = ["bridge_out", "reset_bridge", "set_bridge", "use_torch"]


class _Bridge(threading.local):
    name = "native"


_bridge = _Bridge()


def set_bridge(new_bridge: str) -> None:
    """Choose "native" arrays, or "torch" tensors."""
    require(
        new_bridge in ("native", "torch"),
        f'bridge {new_bridge!r} is not available. Use "torch", or "native" and asnumpy().',
    )
    _bridge.name = new_bridge


def reset_bridge() -> None:
    """Go back to native arrays."""
    set_bridge("native")


@contextmanager
def use_torch() -> Iterator[None]:
    """Tensors inside a `with` block, and the earlier choice after it."""
    earlier, _bridge.name = _bridge.name, "torch"
    try:
        yield
    finally:
        _bridge.name = earlier


def gives_tensors() -> bool:
    """Whether this thread has chosen "torch"."""
    return _bridge.name == "torch"


def bridge_out(native_arr: NDArray) -> Any:
    """A native array as the chosen kind, sharing its memory."""
    return import_torch().from_numpy(native_arr.asnumpy()) if gives_tensors() else native_arr
