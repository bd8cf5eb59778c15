"""The arguments and flags that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

_KINDS = (
    "A video, a folder, a list file, tar shards (quote a pattern), a pack or a Datumaro dataset."
)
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
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
