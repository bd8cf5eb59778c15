"""`framefeed check`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from framefeed import tools
from framefeed.cli import parameters
from framefeed.cli.output import counted, first_rows, print_report
from framefeed.errors import DatasetError, OptionError
from framefeed.tools.check_report import KINDS, NOTE_KINDS, READABLE_KINDS

EXAMPLES = [
    "framefeed check kinetics/train --out report.json",
    "framefeed check 'shards/{000..099}.tar' --quick --workers 16 --json",
]


def check(
    source: parameters.DatasetPaths,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the report, as JSON.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Decode only the first frame of each video.")
    ] = False,
    audio: Annotated[bool, typer.Option(help="Whether to decode the sound too.")] = True,
    max_keyframe_spacing: Annotated[
        int, typer.Option(metavar="FRAMES", help="A video with keyframes further apart is slow.")
    ] = 300,
    workers: parameters.JobWorkers = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Give up on a video after so long a silence.")
    ] = 300,
    subset: parameters.Subset = None,
    root: parameters.Root = None,
    column: parameters.Column = None,
    images: parameters.Images = False,
    encryption_key: parameters.KeyFile = None,
    as_json: parameters.Json = False,
) -> None:
    """Find unreadable, damaged and slow videos before training does.

    The status is 1 if any is unreadable or damaged. To leave those out, save the report, and then:

    \b
      dataset = framefeed.CheckReport.load("report.json").usable(dataset)
    """
    out = out and out.expanduser()
    if out is not None and (out.is_dir() or not os.access(out.parent, os.W_OK)):
        raise OptionError(f"{out}: cannot be written. Name a file in a folder that exists.")
    report = parameters.run_tool(tools.check, locals(), but=("out",))
    print_report(report.to_dict(), _rows(report), as_json=as_json)
    if out is not None:
        report.save(out)
    if not report.ok:
        bad = len(
            {each.sample_index for each in report.problems if each.kind not in READABLE_KINDS}
        )
        saving = "" if out else "save the report with --out report.json, and "
        raise DatasetError(
            f"{bad:,} of {counted(report.num_samples, 'sample')} cannot be read in full. To leave "
            f"them out, {saving}use "
            f"framefeed.CheckReport.load({str(out or 'report.json')!r}).usable(dataset)."
        )


def _rows(report: tools.CheckReport) -> Iterator[tuple[str, str]]:
    counts = []
    for kind in dict.fromkeys(KINDS + READABLE_KINDS + NOTE_KINDS):
        problems = [each for each in report.problems + report.notes if each.kind == kind]
        if problems or kind in KINDS:
            counts.append(f"{len({problem.sample_index for problem in problems}):,} {kind}")
        messages = list(dict.fromkeys(problem.message for problem in problems))
        yield from first_rows(kind, messages, rest="--json and --out list")
    size = f"{counted(report.num_samples, 'sample')} in {counted(report.num_videos, 'video')}"
    depth = "first frames only" if report.quick else "every frame"
    yield "checked", f"{size}, {depth}: {', '.join(counts)}"
