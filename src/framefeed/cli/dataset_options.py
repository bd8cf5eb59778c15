"""The arguments by which a command names a dataset."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

_KINDS = (
    "A video, a folder, a list file, tar shards (quote a pattern), a pack or a Datumaro dataset."
)

DatasetArgument = Annotated[str, typer.Argument(metavar="SOURCE", help=_KINDS)]
DatasetArguments = Annotated[
    list[str], typer.Argument(metavar="SOURCE", help=f"{_KINDS} Or several of one kind.")
]
SubsetOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this subfolder, split or subset.")
]
RootOption = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="Where the paths in a list file start.")
]
KeyFileOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Holds the key of an encrypted dataset.")
]
CoordinatesOption = Annotated[
    str,
    typer.Option(
        metavar="PICTURE", help="upright, or stored if shapes were drawn before any rotation."
    ),
]
