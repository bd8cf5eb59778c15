"""`framefeed sheet`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from framefeed import tools
from framefeed.cli import bucket_options, parameters
from framefeed.cli.output import counted, print_report

EXAMPLES = [
    "framefeed sheet clip.mp4 clip.png",
    "framefeed sheet kinetics/train batch.jpg --samples 10 --columns 8 --size 160",
    "framefeed sheet clips buckets.png --bucket-sizes 832x480,640x640 --bucket-frames 17,49",
]


def sheet(
    source: parameters.DatasetPaths,
    out: Annotated[Path, typer.Argument(metavar="OUT.png", help="A .png, .jpg or .webp file.")],
    frames: Annotated[
        int | None,
        typer.Option(help="Frames to show. By default four rows of a video, or one of a sample."),
    ] = None,
    columns: Annotated[int, typer.Option(help="Frames in a row.")] = 6,
    size: Annotated[int, typer.Option(help="The longer side of a frame, in pixels.")] = 224,
    samples: Annotated[int, typer.Option(help="How many of a dataset's samples to show.")] = 6,
    seed: Annotated[int, typer.Option(help="Chooses those samples.")] = 0,
    bucket_sizes: bucket_options.Sizes = None,
    bucket_frames: bucket_options.Frames = None,
    bucket_fps: bucket_options.Fps = None,
    subset: parameters.Subset = None,
    root: parameters.Root = None,
    column: parameters.Column = None,
    images: parameters.Images = False,
    coordinates: parameters.Coordinates = "upright",
    encryption_key: parameters.KeyFile = None,
    decrypt: Annotated[
        bool, typer.Option("--decrypt", help="Allow a plain picture of an encrypted dataset.")
    ] = False,
    as_json: parameters.Json = False,
) -> None:
    """Save a contact sheet of a video or a dataset.

    A dataset shows as one batch of random samples, with their labels, captions and annotations.
    With buckets, it shows a sample of each, and prints their counts and what they crop away.
    """
    report = parameters.run_tool(
        tools.sheet,
        locals(),
        but=bucket_options.NAMES,
        buckets=bucket_options.buckets_from(bucket_sizes, bucket_frames, bucket_fps),
    )
    count = sum(map(len, report.frame_indices))
    picture = f"{report.picture}: {report.width}x{report.height}, {counted(count, 'frame')}"
    rows = [("picture", picture), *(("skipped", error) for error in report.skipped)]
    rows += bucket_options.bucket_rows(report.buckets)
    print_report(report, rows, as_json=as_json)
