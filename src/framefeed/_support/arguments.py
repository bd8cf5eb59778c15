"""Checks of arguments. Each returns the value, or raises an error that names the argument.

`name`, where it is given, is that of the file or object concerned, and starts the message.
"""

from __future__ import annotations

import math
import numbers
import operator
import os
from collections.abc import Hashable
from typing import Any, TypeVar

from framefeed.errors import OptionError, OptionTypeError

T = TypeVar("T")


def whole(
    option: str,
    value: Any,
    least: int | None = 1,
    most: int | None = None,
    *,
    name: str = "",
    strict: bool = True,
) -> int:
    """An integer within the bounds. Unless `strict`, a bool or anything with `__index__` is one."""
    try:
        if strict and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
            raise TypeError
        integer = operator.index(value)
    except TypeError:
        raise OptionTypeError(f"{_given(name, option, value)} must be a whole number.") from None
    _check_bounds(option, value, least, most, name)
    return integer


def whole_or_none(
    option: str, value: Any, *bounds: int | None, name: str = "", strict: bool = True
) -> int | None:
    """As `whole`, but None is allowed."""
    return None if value is None else whole(option, value, *bounds, name=name, strict=strict)


def number(
    option: str, value: Any, least: float | None, most: float | None = None, *, name: str = ""
) -> float:
    """A real number within the bounds. NaN is within none, and infinity needs `most=None`."""
    if not isinstance(value, numbers.Real):
        raise OptionTypeError(f"{_given(name, option, value)} must be a number.")
    _check_bounds(option, value, least, most, name)
    return float(value)


def positive(option: str, value: Any, *, name: str = "") -> float:
    """A finite number above 0."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise OptionError(f"{_given(name, option, value)} must be a number above 0.")
    return float(value)


def one_of(option: str, value: T, allowed: tuple[Any, ...], *, name: str = "") -> T:
    """One of `allowed`. A value of quite another type raises `OptionTypeError`."""
    if not (isinstance(value, Hashable) and value in allowed):
        error = OptionError if isinstance(value, tuple(map(type, allowed))) else OptionTypeError
        raise error(f"{_given(name, option, value)} is not one of {', '.join(map(repr, allowed))}.")
    return value


def from_environment(variable: str, default: float, least: float | None = None) -> float:
    """The finite number that an environment variable holds, or `default` if it is unset."""
    if not (text := os.environ.get(variable)):
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise OptionError(f"{variable}={text!r} must be a number.")
    _check_bounds(variable, value, least, None, "")
    return value


def check_dataset(dataset: Any) -> None:
    """Refuse what cannot be a sequence of samples, such as a path."""
    is_sequence = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if not is_sequence or isinstance(dataset, str | bytes):
        raise OptionTypeError(
            f"The dataset must be a sequence of Samples, not {dataset!r:.200}. open_dataset() "
            "makes one from a path."
        )


def _check_bounds(
    option: str, value: Any, least: float | None, most: float | None, name: str
) -> None:
    if (least is None or value >= least) and (most is None or value <= most):
        return
    if least is not None and most is not None:
        bounds = f"from {least:,} to {most:,}"
    else:
        bounds = f"{least:,} or more" if most is None else f"{most:,} or less"
    raise OptionError(f"{_given(name, option, value)} must be {bounds}.")


def _given(name: str, option: str, value: Any) -> str:
    return f"{name}: {option}={value!r}" if name else f"{option}={value!r}"
