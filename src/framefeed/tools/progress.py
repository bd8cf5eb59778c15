"""How a long job tells its caller where it is."""

from __future__ import annotations

from collections.abc import Callable

Progress = Callable[[str, float, float | None], None]
"""Takes the name of a stage, how much of it is done, and its total if that is known."""


def no_progress(stage: str, done: float, total: float | None) -> None:
    pass
