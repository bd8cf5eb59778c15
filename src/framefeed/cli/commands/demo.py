"""`framefeed demo`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from framefeed import tools
from framefeed.cli import parameters
from framefeed.cli.output import print_report

EXAMPLES = ["framefeed demo", "framefeed demo --out demo-files --workers 4 --batches 200"]


def demo(
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Where the videos and the picture go.")
    ] = Path("framefeed-demo"),
    batches: Annotated[int, typer.Option(help="How many batches to time.")] = 40,
    workers: parameters.LoaderWorkers = None,
    as_json: parameters.Json = False,
) -> None:
    """Make a small dataset and stream training batches from it.

    Prints the clips per second and saves a picture of one batch.
    """
    report = parameters.run_tool(tools.demo, locals())
    classes = ", ".join(report.classes)
    speed = f"{report.clips_per_second:,.0f} clips per second"
    rows = [
        ("dataset", f"{report.dataset}: {report.num_videos} drawn videos of {classes}"),
        ("batch", f"uint8 {report.batch_shape}: clips, frames, height, width, RGB"),
        ("speed", f"{speed} ({report.num_clips:,} clips in {report.seconds:.2f} s)"),
        ("picture", f"{report.picture}: one batch, randomly cropped and flipped"),
    ]
    print_report(report, rows, as_json=as_json)
