"""`--ray [ADDRESS]`, for the commands that can run as Ray tasks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

import typer

RayOption = Annotated[
    str | None,
    typer.Option(
        "--ray",
        metavar="[ADDRESS]",
        help="Run as Ray tasks: at auto, HOST:PORT or ray://HOST:PORT, else at RAY_ADDRESS, else "
        "on a Ray started for this command.",
    ),
]

_ADDRESS = re.compile(r"auto|local|ray://.+|[^/\s]+:\d+")


def complete_ray_option(arguments: Sequence[str]) -> list[str]:
    """Give a bare `--ray` an empty value, as Typer has no options whose value may be left out."""
    completed = []
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        completed.append(argument)
        if argument == "--ray" and "--" not in completed and not _ADDRESS.fullmatch(following):
            completed.append("")
    return completed


def ray_executor(address: str | None) -> AbstractContextManager[Executor | None]:
    """The executor that the option asks for; None without the option."""
    if address is None:
        return nullcontext()
    from framefeed.integrations.ray import RayExecutor

    return RayExecutor(address or None)
