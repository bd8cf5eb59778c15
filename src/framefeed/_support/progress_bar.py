"""Shows how far a long job is, on a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from framefeed._support.terminal import escaped

_REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float, float | None], None]]:
    """A `progress` callback that draws on standard error, if that is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,  # its thread would keep workers from being forked
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[str, progress.TaskID] = {}
    drawn_at = 0.0

    def advance(stage: str, done: float, total: float | None) -> None:
        nonlocal drawn_at
        if stage not in tasks:
            tasks[stage] = display.add_task(escaped(stage), total=total)
        display.update(tasks[stage], completed=done, total=total)
        if done == total or time.monotonic() - drawn_at > _REDRAW_SECONDS:
            display.refresh()
            drawn_at = time.monotonic()

    with display:
        yield advance
