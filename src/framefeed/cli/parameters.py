"""The arguments and flags that several commands share, and how they reach a command's tool."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from framefeed._support.progress_bar import progress_bar
from framefeed.cli.output import say_recognised
from framefeed.tools.inputs import reporting_to

Report = TypeVar("Report")

_KINDS = (
    "A video, a folder, a list file, tar shards (quote a pattern), a pack or a Datumaro dataset."
)
_RAY = (
    "Run as Ray tasks: at auto, HOST:PORT or ray://HOST:PORT, else at RAY_ADDRESS, else on a Ray "
    "started for this command."
)
_COLUMN = (
    "The column that has a role: video, label, subset, start, end, start_frame or end_frame. An "
    "empty NAME or none says that there is none. May be repeated."
)
_NONE = ("", "none", "None")
_PICTURES = "upright, or stored if shapes were drawn before any rotation."

DatasetPath = Annotated[str, typer.Argument(metavar="SOURCE", help=_KINDS)]
DatasetPaths = Annotated[
    list[str], typer.Argument(metavar="SOURCE", help=f"{_KINDS} Or several of one kind.")
]
Subset = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this subfolder, split or subset.")
]
Root = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="Where the paths in a list file start.")
]
Column = Annotated[list[str] | None, typer.Option("--column", metavar="ROLE=NAME", help=_COLUMN)]
Images = Annotated[bool, typer.Option("--images", help="Take stills too, as videos of one frame.")]
KeyFile = Annotated[
    Path | None,
    typer.Option("--key-file", metavar="FILE", help="Holds the key of an encrypted dataset."),
]
Coordinates = Annotated[str, typer.Option(metavar="PICTURE", help=_PICTURES)]
JobWorkers = Annotated[
    int | None, typer.Option(help="Worker processes. By default one for each core.")
]
LoaderWorkers = Annotated[
    int | None, typer.Option(help="Worker processes. By default the loader chooses.")
]
Ray = Annotated[str | None, typer.Option("--ray", metavar="[ADDRESS]", help=_RAY)]
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]


def run_tool(
    tool: Callable[..., Report], given: dict[str, Any], *, but: tuple[str, ...] = (), **derived: Any
) -> Report:
    """Call a tool with a progress bar, and with a command's parameters under their own names.

    Args:
        given: The command's `locals()`, before it has any of its own. `as_json` is left out,
            `ray` becomes an `executor`, and `column` becomes `columns`.
        but: Other parameters that are the command's own.
        derived: Arguments that the command has worked out from those.
    """
    arguments = {name: given[name] for name in given.keys() - {"as_json", *but}} | derived
    if pairs := arguments.pop("column", None):
        if "columns" in arguments:  # a sheet's own
            arguments["per_row"] = arguments["columns"]
        arguments["columns"] = _roles(pairs)
    with ExitStack() as stack:
        stack.enter_context(reporting_to(say_recognised))
        if (address := arguments.pop("ray", None)) is not None:
            from framefeed.integrations.ray import RayExecutor

            arguments["executor"] = stack.enter_context(RayExecutor(address or None))
        return tool(**arguments, progress=stack.enter_context(progress_bar()))


def _roles(pairs: list[str]) -> dict[str, Any]:
    """`columns=`. Several videos are cameras, and a bare `none` leaves all roles to be found."""
    roles: dict[str, Any] = {}
    for pair in (each for each in pairs if each not in _NONE):
        role, equals, name = pair.partition("=")
        if not (role and equals):
            raise typer.BadParameter(f"{pair!r} is not ROLE=NAME.", param_hint="--column")
        if role in roles and role != "video":
            raise typer.BadParameter(f"{pair!r} names {role} again.", param_hint="--column")
        roles.setdefault(role, []).append(None if name in _NONE else name)
    return {role: names[0] if len(names) == 1 else names for role, names in roles.items()}
