"""`framefeed index`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import typer

from framefeed import tools
from framefeed.cli import parameters
from framefeed.cli.output import first_rows, format_bytes, print_report

EXAMPLES = [
    "framefeed index kinetics/train",
    "framefeed index train.csv --root videos --beside",
    "framefeed index 's3://bucket/shard-{000..099}.tar' --workers 32",
]


def index(
    source: parameters.DatasetPaths,
    subset: parameters.Subset = None,
    root: parameters.Root = None,
    column: parameters.Column = None,
    images: parameters.Images = False,
    beside: Annotated[
        bool,
        typer.Option("--beside", help="Write it in the dataset's folder instead of your cache."),
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Processes that read videos. By default one a core.")
    ] = None,
    ray: parameters.Ray = None,
    as_json: parameters.Json = False,
) -> None:
    """Save the index of a dataset, which open_dataset then finds."""
    report = parameters.run_tool(tools.index, locals())
    print_report(report, _rows(report), as_json=as_json)


def _rows(report: tools.IndexReport) -> Iterator[tuple[str, str]]:
    yield "index", f"{report.path} ({format_bytes(report.size_bytes)})"
    yield "samples", f"{report.num_samples:,}"
    yield "videos", f"{report.num_videos:,}, of which {report.num_reused:,} were indexed before"
    yield from first_rows("unreadable", report.unreadable, most=10)
    for note in report.notes:
        yield "note", note
