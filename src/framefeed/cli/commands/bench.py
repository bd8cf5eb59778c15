"""`framefeed bench`."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil
from typing import Annotated, Any

import typer

from framefeed import (
    CacheGain,
    PackingGain,
    RandomClip,
    RandomHorizontalFlip,
    RandomResizedCrop,
    tools,
)
from framefeed._support.arguments import whole
from framefeed.backends import BACKENDS
from framefeed.cli import bucket_options, parameters
from framefeed.cli.output import counted, print_report

EXAMPLES = [
    "framefeed bench kinetics/train",
    "framefeed bench kinetics/train --frames 8 --stride 8 --size 112 --workers 4 --json",
    "framefeed bench clips --bucket-sizes 832x480,640x640 --bucket-frames 17,49 --bucket-fps 16",
]

_STAGES = {
    "dataset": "looking samples up",
    "open": "opening videos",
    "sample": "choosing frames and crops, moving annotations, getting memory",
    "decode": "fetching, decoding and converting frames",
}


def bench(
    source: parameters.DatasetPaths,
    frames: Annotated[int, typer.Option(help="Frames in a clip.")] = 16,
    stride: Annotated[int, typer.Option(help="From one of them to the next.")] = 4,
    size: Annotated[int, typer.Option(help="The side of the randomly cropped square.")] = 224,
    batch_size: Annotated[int, typer.Option(help="Clips in a batch.")] = 8,
    workers: parameters.LoaderWorkers = None,
    backend: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"Where to decode: {', '.join(BACKENDS)}.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to load for.")] = 10,
    pack_videos: Annotated[
        int, typer.Option(help="How many videos to try a cache and a pack on; 0 for none.")
    ] = 4,
    short_side: Annotated[int, typer.Option(help="Of the trials' pictures.")] = 256,
    bucket_sizes: bucket_options.Sizes = None,
    bucket_frames: bucket_options.Frames = None,
    bucket_fps: bucket_options.Fps = None,
    subset: parameters.Subset = None,
    root: parameters.Root = None,
    column: parameters.Column = None,
    images: parameters.Images = False,
    coordinates: parameters.Coordinates = "upright",
    encryption_key: parameters.KeyFile = None,
    as_json: parameters.Json = False,
) -> None:
    """Measure how fast your own data loads.

    Prints the clips per second, where the time goes, and what a cache and a transcoded pack would
    gain. That is measured on a few of the videos, in a temporary folder. Buckets take the place of
    --frames, --stride and --size, and their counts and what they crop away are printed too.
    """
    given = dict(locals())
    clips: dict[str, Any] = {
        "sampler": RandomClip(whole("frames", frames), stride),
        "transform": [RandomResizedCrop(size), RandomHorizontalFlip()],
    }
    if buckets := bucket_options.buckets_from(bucket_sizes, bucket_frames, bucket_fps):
        clips = {"buckets": buckets}
    own = ("frames", "stride", "size", *bucket_options.NAMES)
    report = parameters.run_tool(tools.bench, given, but=own, **clips)
    clip = f"{counted(frames, 'frame')} at stride {stride}, cropped to {size}x{size}"
    shapes = bucket_options.bucket_rows(report.buckets) if buckets else [("clip", clip)]
    print_report(report, [*shapes, *_rows(report)], as_json=as_json)


def _rows(report: tools.BenchReport) -> Iterator[tuple[str, str]]:
    speed = f"{report.clips_per_second:,.1f} clips per second"
    measured = f"{counted(report.num_clips, 'clip')} in {report.seconds:.1f} s"
    yield "speed", f"{speed} with {counted(report.workers, 'worker')} ({measured})"
    yield "first batch", f"after {report.first_batch_seconds:.2f} s"
    total = sum(report.stage_seconds.values())
    for stage, meaning in _STAGES.items():
        spent = report.stage_seconds[stage]
        yield stage, f"{1000 * spent:7.2f} ms a clip {spent / total:4.0%}  {meaning}"
    if cache := report.caching:
        yield "from a cache", _ratios(cache)
        yield "caching", f"Cache(folder, short_side={cache.short_side}) {_cost(cache)}"
    if pack := report.packing:
        yield "as a pack", _ratios(pack)
        yield "packing", f"--transcode --short-side {pack.short_side} {_cost(pack)}"
    for note in report.notes:
        yield "note", note


def _ratios(gain: CacheGain | PackingGain) -> str:
    ratios = f"{gain.speed_up:.1f} times as fast and {gain.size_ratio:.2f} times the size"
    return f"{ratios}, measured on {counted(gain.num_videos, 'video')}"


def _cost(gain: CacheGain | PackingGain) -> str:
    payoff = "is not worth it"
    if gain.epochs_to_pay_off is not None:
        payoff = f"pays off in {counted(ceil(gain.epochs_to_pay_off), 'epoch')}"
    return f"takes {gain.seconds_per_video:.2f} s of one core a video, and {payoff}"
