from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")

def call(
    failures: list[BaseException], fallback: _T, function: Callable[..., _T], /, *arguments: Any
) -> _T: ...
