"""`framefeed convert`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from framefeed import tools
from framefeed.cli import parameters
from framefeed.cli.output import print_report

EXAMPLES = [
    "framefeed convert export-json export --to datumaro_binary",
    "framefeed convert export sealed --to datumaro_binary --out-key-file new.key",
    "framefeed convert sealed opened --to datumaro --key-file new.key --release 1.10",
]


def convert(
    source: parameters.DatasetPath,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The new dataset's folder.")],
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="datumaro_binary, or datumaro, which is JSON.")
    ],
    release: Annotated[
        str | None,
        typer.Option(
            metavar="X.Y", help="The Datumaro that is to read it; by default the newest that can."
        ),
    ] = None,
    encryption_key: parameters.KeyFile = None,
    out_key_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Encrypt with this key, or save a new one here."),
    ] = None,
    encrypt_media: Annotated[
        bool, typer.Option(help="Whether a key also encrypts images. Videos never are.")
    ] = True,
    decrypt: Annotated[
        bool,
        typer.Option("--decrypt", help="Allow a plain copy when the environment gives the key."),
    ] = False,
    subset: parameters.Subset = None,
    root: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Another folder in which media may lie.")
    ] = None,
    column: parameters.Column = None,
    images: parameters.Images = False,
    coordinates: parameters.Coordinates = "upright",
    as_json: parameters.Json = False,
) -> None:
    """Rewrite a dataset, with its media, in one of Datumaro's formats."""
    report = parameters.run_tool(tools.convert, locals())
    rows = [
        ("dataset", report.path),
        ("format", f"{report.format}, for Datumaro {report.release}"),
        ("items", ", ".join(f"{name} {count:,}" for name, count in report.subsets.items())),
        ("media files", f"{report.num_media_files:,}"),
        ("encrypted", f"with the key in {out_key_file}" if report.encrypted else "no"),
    ]
    print_report(report, rows, as_json=as_json)
