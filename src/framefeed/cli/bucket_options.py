"""The flags that describe buckets, and the rows that say what those do to a dataset."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated

import typer

from framefeed import BucketReport, Buckets
from framefeed.cli.output import counted

NAMES = ("bucket_sizes", "bucket_frames", "bucket_fps")

Sizes = Annotated[
    str | None,
    typer.Option(metavar="WxH,...", help="Use buckets of these sizes, such as 832x480,640x640."),
]
Frames = Annotated[
    str | None, typer.Option(metavar="N,...", help="The buckets' lengths, such as 1,17,49.")
]
Fps = Annotated[float | None, typer.Option(metavar="FPS", help="The buckets' frames a second.")]


def buckets_from(sizes: str | None, frames: str | None, fps: float | None) -> Buckets | None:
    if sizes is None and frames is None and fps is None:
        return None
    if not re.fullmatch(r"\d+x\d+(, *\d+x\d+)*", sizes or ""):
        message = "Buckets need each WIDTHxHEIGHT, as in 832x480,640x640."
        raise typer.BadParameter(message, param_hint="--bucket-sizes")
    if not re.fullmatch(r"\d+(, *\d+)*", frames or ""):
        message = "Buckets need numbers of frames, as in 1,17,49."
        raise typer.BadParameter(message, param_hint="--bucket-frames")
    pairs = re.findall(r"(\d+)x(\d+)", str(sizes))
    lengths = list(map(int, str(frames).split(",")))
    return Buckets([(int(height), int(width)) for width, height in pairs], lengths, fps=fps)


def bucket_rows(report: BucketReport | None) -> Iterator[tuple[str, str]]:
    if report is None:
        return
    for use in report.buckets:
        shape = f"{use.width}x{use.height}, {counted(use.frames, 'frame')}"
        cropped = f", {use.cropped:.1%} of the picture cropped away" * bool(use.num_samples)
        yield "bucket", f"{shape}: {counted(use.num_samples, 'sample')}{cropped}"
    yield "cropped away", f"{report.cropped:.1%} of a picture on average"
    for name, found in (("too short", report.too_short), ("unreadable", report.unreadable)):
        if found:
            yield name, f"{counted(len(found), 'sample')} in no bucket, which --json lists"
