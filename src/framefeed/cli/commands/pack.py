"""`framefeed pack`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import typer

from framefeed import tools
from framefeed.cli import parameters
from framefeed.cli.output import counted, first_rows, format_bytes, print_report

EXAMPLES = [
    "framefeed pack kinetics/train packed --transcode --short-side 256",
    "framefeed pack kinetics/train packed --transcode --profile fast --short-side 256",
    "framefeed pack train.csv packed --root videos",
    "framefeed pack shards/*.tar packed --transcode",
    "framefeed pack s3://bucket/videos packed --transcode --ray auto",
]


def pack(
    source: parameters.DatasetPaths,
    out: Annotated[
        str, typer.Argument(metavar="OUT", help="A new or empty folder, or one with this pack.")
    ],
    transcode: Annotated[
        bool, typer.Option("--transcode", help="Encode the videos again, for cheap random access.")
    ] = False,
    profile: Annotated[
        str,
        typer.Option(
            metavar="compact|fast",
            help="How to transcode. fast takes more bytes, and less time to write and to read.",
        ),
    ] = "compact",
    short_side: Annotated[
        int | None,
        typer.Option(metavar="N", help="Shrink larger pictures to N pixels on the shorter side."),
    ] = None,
    crf: Annotated[
        float | None,
        typer.Option(
            metavar="N", help="A fixed quality, from 1 (best) to 51. By default it adapts."
        ),
    ] = None,
    tone_map: Annotated[
        bool, typer.Option("--tone-map", help="Store HDR videos (HLG and PQ) as BT.709 SDR.")
    ] = False,
    square_pixels: Annotated[
        bool, typer.Option("--square-pixels", help="Stretch pictures as a player would.")
    ] = False,
    shard_size: Annotated[
        float, typer.Option(metavar="MB", min=1e-6, max=1e9, help="The video in one shard.")
    ] = 256,
    workers: parameters.JobWorkers = None,
    ray: parameters.Ray = None,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace a pack that has another source or settings."),
    ] = False,
    decrypt: Annotated[
        bool, typer.Option("--decrypt", help="Write an encrypted dataset in the clear.")
    ] = False,
    subset: parameters.Subset = None,
    root: parameters.Root = None,
    column: parameters.Column = None,
    images: parameters.Images = False,
    encryption_key: parameters.KeyFile = None,
    coordinates: parameters.Coordinates = "upright",
    as_json: parameters.Json = False,
) -> None:
    """Write a dataset as WebDataset shards, with their index.

    Videos are copied unchanged unless --transcode is given. Those that cannot be read are left
    out, and listed. After an interruption, the same command continues.
    """
    report = parameters.run_tool(
        tools.pack,
        locals(),
        but=("shard_size",),
        source=source if len(source) > 1 else source[0],
        shard_bytes=round(shard_size * 1e6),
    )
    print_report(report, _rows(report), as_json=as_json)


def _rows(report: tools.PackReport) -> Iterator[tuple[str, str]]:
    shards = counted(len(report.shards), "shard")
    kept = f" ({report.kept_shards:,} from an earlier run)" if report.kept_shards else ""
    yield "pack", f"{report.path}: {shards}{kept}"
    left_out = f"; {len(report.left_out):,} left out" if report.left_out else ""
    yield "samples", f"{report.num_samples:,} in {counted(report.num_videos, 'video')}{left_out}"
    ratio = report.packed_bytes / max(report.source_bytes, 1)
    source = format_bytes(report.source_bytes)
    yield "size", f"{format_bytes(report.packed_bytes)}, {ratio:.2f} times the source's {source}"
    if report.psnr_db is None:
        yield "quality", "unchanged: the videos are copied"
    else:
        worst = f"the worst video has {report.worst_psnr_db:.1f}"
        yield "quality", f"{report.psnr_db:.1f} dB PSNR in YUV; {worst}"
    yield "time", f"{report.seconds:,.1f} s"
    yield from (("warning", warning) for warning in report.warnings)
    reasons = [f"{x.key or f'sample {x.sample_index}'}: {x.reason}" for x in report.left_out]
    yield from first_rows("left out", reasons)
