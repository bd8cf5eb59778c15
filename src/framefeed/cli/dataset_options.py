"""The arguments by which a command names a dataset."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

DatasetArgument = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A video, a folder, a list file, tar shards (quote a pattern), a pack or a Datumaro "
        "dataset.",
    ),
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
