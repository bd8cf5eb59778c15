"""Gathers the commands, and turns their errors into one message and an exit status."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import re
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from framefeed.cli import commands
from framefeed.cli.flags import FLAGS, with_flags
from framefeed.cli.output import RECOGNISED, printable
from framefeed.errors import FramefeedError

_RAY_ADDRESS = re.compile(r"auto|local|ray://.+|[^/\s]+:\d+")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line and exit: with 1 if the command failed, 2 if it was misspelt."""
    arguments = complete_ray_option(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            build_app()(arguments, prog_name="framefeed")
    except (FramefeedError, OSError) as error:
        with contextlib.suppress(OSError):
            sys.stdout.flush()  # or a log of both streams would have the message first
        print(printable(f"error: {with_flags(str(error))}"), file=sys.stderr)
        sys.exit(1)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "message"):  # Typer's, which may repeat the file names of a glob
                error.message = printable(str(error.message))
            raise


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Commands,
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # they can print local variables, such as a key
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        examples = "\n".join(f"  {line}" for line in module.EXAMPLES)
        # A paragraph that starts with \b is not rewrapped.
        app.command(found.name, epilog=f"\b\nExamples:\n{examples}")(getattr(module, found.name))
    return app


def complete_ray_option(arguments: Sequence[str]) -> list[str]:
    """Give a bare `--ray` an empty value, as Typer has no options whose value may be left out."""
    completed = []
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        completed.append(argument)
        if argument == "--ray" and "--" not in completed and not _RAY_ADDRESS.fullmatch(following):
            completed.append("")
    return completed


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    print(printable(f"warning: {with_flags(str(message))}"), file=sys.stderr)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"framefeed {version('framefeed')}")
        raise typer.Exit


def _root(
    context: typer.Context,
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Videos in, exact training batches out."""
    group: Any = context.command
    parameters = group.commands[context.invoked_subcommand].params
    RECOGNISED.clear()
    FLAGS.clear()
    FLAGS.update((each.name, each.opts[0]) for each in parameters if each.opts[0][:2] == "--")
