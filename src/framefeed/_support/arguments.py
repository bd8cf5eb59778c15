"""Checks of the arguments that samplers, transforms and the loader take."""

from __future__ import annotations

import math
import numbers
from typing import Any, TypeVar

from framefeed.errors import OptionError, OptionTypeError

T = TypeVar("T")


def whole(option: str, value: Any, least: int | None = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise OptionTypeError(f"{option}={value!r} must be a whole number.")
    if least is not None and int(value) < least:
        raise OptionError(f"{option}={value!r} must be {least} or more.")
    return int(value)


def positive(option: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise OptionError(f"{option}={value!r} must be a number above 0.")
    return float(value)


def one_of(option: str, value: T, allowed: tuple[Any, ...]) -> T:
    if value not in allowed:
        raise OptionError(f"{option}={value!r} is not one of {', '.join(map(repr, allowed))}.")
    return value


def check_dataset(dataset: Any) -> None:
    is_sequence = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if not is_sequence or isinstance(dataset, str | bytes):
        raise OptionTypeError(
            f"The dataset must be a sequence of Samples, not {dataset!r:.200}. open_dataset() "
            "makes one from a path."
        )
