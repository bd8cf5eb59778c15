"""`bench`: how fast a dataset loads, where the time goes, and what a pack or cache would gain."""

from __future__ import annotations

import math
import tempfile
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np

from framefeed._support.arguments import positive, whole
from framefeed.datasets import Sample, open_dataset
from framefeed.datasets.dataset import describe, samples_of, with_methods
from framefeed.errors import DatasetError, FramefeedError, OptionError
from framefeed.loading import (
    BucketReport,
    Buckets,
    Loader,
    RandomClip,
    RandomHorizontalFlip,
    RandomResizedCrop,
)
from framefeed.loading.order.ranks import default_workers
from framefeed.packing.packer import PackWarning
from framefeed.tools.cache_trial import CacheGain, TrialGain, epochs_to_pay_off, try_caching
from framefeed.tools.inputs import Data, ReportingLoader, as_dataset
from framefeed.tools.pack import pack
from framefeed.tools.progress import Progress, no_progress

_MAX_CANDIDATES = 50
_MAX_TRIAL_PIXELS = 60 * 30 * 1920 * 1080  # a minute of 1080p, for all the videos together
_MIN_TRIAL_EPOCHS = 3
_SAMPLER = RandomClip(16, stride=4)
_TRANSFORM = (RandomResizedCrop(224), RandomHorizontalFlip())


class PackingGain(TrialGain):
    """What `pack(transcode=True)` would gain, measured on one core with a few videos."""


@dataclass(frozen=True)
class BenchReport:
    """What `bench` measured."""

    num_samples: int
    workers: int
    num_clips: int
    seconds: float
    """Wall time for `num_clips`, once the workers are running."""
    clips_per_second: float
    first_batch_seconds: float
    stage_seconds: dict[str, float]
    """The work on one clip, by the stages of `Loader.stats`."""
    packing: PackingGain | None
    notes: tuple[str, ...]
    caching: CacheGain | None = None
    buckets: BucketReport | None = None
    """What the buckets do to the dataset, if any were given."""


def bench(
    source: Data,
    sampler: Any = _SAMPLER,
    *,
    transform: Any = _TRANSFORM,
    batch_size: int = 8,
    workers: int | None = None,
    backend: str | None = None,
    seconds: float = 10.0,
    pack_videos: int = 4,
    short_side: int = 256,
    buckets: Buckets | None = None,
    progress: Progress = no_progress,
    **dataset_options: Any,
) -> BenchReport:
    """Load a dataset for about `seconds`, then try a cache and a pack on a few of its videos.

    Both lie in temporary folders, which are removed.

        print(bench("videos", RandomClip(8), seconds=5).clips_per_second)

    Args:
        source: What `open_dataset` takes, with its options; or any sequence of samples.
        sampler, transform, batch_size, workers, backend: As for `Loader`.
        pack_videos: How many videos, chosen at random, are cached and packed; 0 leaves both out.
        short_side: As for `Cache` and `pack`.
        buckets: They take the place of the default sampler and transform, and the report says what
            they do to the dataset.
        progress: Called with the name of a stage, how much of it is done, and its total.
    """
    seconds, pack_videos = positive("seconds", seconds), whole("pack_videos", pack_videos, 0)
    short_side = whole("short_side", short_side)
    workers = default_workers() if workers is None else workers
    dataset = as_dataset(source, dataset_options)
    reading = {"sampler": sampler, "transform": transform, "backend": backend}
    bucket_report, candidates = None, dataset
    if buckets is not None:
        reading["buckets"], bucket_report = buckets, buckets.report(dataset)
        reading["sampler"] = None if sampler is _SAMPLER else sampler
        reading["transform"] = () if transform is _TRANSFORM else transform
        has_bucket = np.ones(len(samples_of(dataset)), bool)
        has_bucket[bucket_report.too_short + bucket_report.unreadable] = False
        candidates = with_methods(samples_of(dataset)).select(has_bucket)
    options = {**reading, "world_size": 1}
    new_loader = partial(
        ReportingLoader, dataset, batch_size=batch_size, workers=workers, on_error="skip", **options
    )
    try:
        with new_loader() as loader:
            first_batch, elapsed, totals = _stream(loader, seconds, progress)
    except OptionError:  # the clips differ in shape; any other mistake will show again
        with new_loader(collate="list") as loader:
            first_batch, elapsed, totals = _stream(loader, seconds, progress)
    notes: list[str] = []
    too_short = set(bucket_report.too_short if bucket_report else ())
    if unreadable := [each for each in loader.skipped if each.sample_index not in too_short]:
        notes.append(
            f"{len(unreadable):,} of the samples tried cannot be read; `framefeed check` finds "
            f"them all. The first error was: {unreadable[0].error}"
        )
    if loader.epoch > 1:
        notes.append(
            "Each video was read several times, so opening cost less than in a large dataset."
        )
    packing = caching = None
    if pack_videos:
        try:
            chosen = _choose_samples(candidates, pack_videos, options, math.inf)
            caching = try_caching(chosen, short_side, seconds / 4, reading, progress)
        except FramefeedError as error:
            notes.append(f"A cache was not measured: {error}")
        try:
            chosen = _choose_samples(candidates, pack_videos, options, _MAX_TRIAL_PIXELS)
            packing, losses = _try_packing(chosen, short_side, seconds / 4, options, progress)
            notes += (f"In a pack of {loss}" for loss in losses)
        except FramefeedError as error:
            notes.append(f"Packing was not measured: {error}")

    clips = int(totals["samples"])
    stages = {
        name.removesuffix("_seconds"): spent / clips
        for name, spent in totals.items()
        if name.endswith("_seconds") and name != "wait_seconds"
    }
    return BenchReport(
        num_samples=len(dataset),
        workers=workers,
        num_clips=clips,
        seconds=elapsed,
        clips_per_second=clips / elapsed,
        first_batch_seconds=first_batch,
        stage_seconds=stages,
        packing=packing,
        notes=tuple(notes),
        caching=caching,
        buckets=bucket_report,
    )


def _stream(
    loader: Loader, seconds: float, progress: Progress
) -> tuple[float, float, dict[str, float]]:
    """The wait for the first batch; then the time and the loader's totals for those after it."""
    if not len(loader):
        raise DatasetError("The dataset has no samples, so there is nothing to measure.")
    started = perf_counter()
    next(iter(loader))
    before, warm = loader.stats, perf_counter()
    while True:
        next(iter(loader))  # a loop left early is continued by the next
        elapsed = perf_counter() - warm
        progress("Loading clips", min(elapsed, seconds), seconds)
        totals = {name: value - before[name] for name, value in loader.stats.items()}
        if elapsed >= seconds and totals["samples"]:
            return warm - started, elapsed, totals
        hopeless = elapsed >= seconds and len(loader.skipped) >= _MAX_CANDIDATES
        if not loader.stats["samples"] and (hopeless or loader.epoch):
            raise DatasetError(
                f"No sample tried can be read. The first error was: {loader.skipped[0].error}"
            )


def _choose_samples(
    dataset: Sequence[Sample], count: int, options: dict[str, Any], budget: float
) -> list[Sample]:
    """Random readable samples of different videos, which have at most `budget` pixels in all."""
    if describe(dataset).encrypted:
        raise DatasetError("it would write an encrypted dataset's videos in the clear.")
    chosen: dict[tuple[Hashable, ...], Sample] = {}
    tries = min(len(dataset), count + _MAX_CANDIDATES)
    for index in np.random.default_rng(0).choice(len(dataset), tries, replace=False).tolist():
        try:
            sample, identities, pixels = dataset[index], [], 0
            for name in sample.video_names:
                with sample.open_indexed(name) as video:
                    identities.append(video.source.identity)
                    pixels += len(video) * video.metadata.height * video.metadata.width
            if pixels > budget or tuple(identities) in chosen:
                continue
            next(iter(Loader([sample], workers=0, **options)))
        except (FramefeedError, OSError):
            continue
        chosen[tuple(identities)], budget = sample, budget - pixels
        if len(chosen) == count:
            break
    if not chosen and budget == math.inf:
        raise DatasetError("none of the samples chosen for it can be read.")
    if not chosen:
        raise DatasetError(
            "the videos are too long for a quick trial. Pack a few, and run bench on the result."
        )
    return list(chosen.values())


def _try_packing(
    samples: list[Sample],
    short_side: int,
    seconds: float,
    options: dict[str, Any],
    progress: Progress,
) -> tuple[PackingGain, Sequence[str]]:
    """The gain, and what of the videos did not survive."""
    with (
        tempfile.TemporaryDirectory(prefix="framefeed-bench-") as folder,
        warnings.catch_warnings(action="ignore", category=PackWarning),
    ):
        out, started = Path(folder, "pack"), process_time()
        made = pack(
            samples, out, transcode=True, short_side=short_side, workers=0, progress=progress
        )
        packing = (process_time() - started) / len(samples)
        if made.left_out:
            raise DatasetError(made.left_out[0].reason)
        before, after = _seconds_per_clip([samples, open_dataset(out)], seconds, options, progress)
    size_ratio = made.packed_bytes / made.source_bytes
    pays_off = epochs_to_pay_off(packing, before, after)
    gain = PackingGain(len(samples), short_side, before / after, size_ratio, packing, pays_off)
    return gain, made.warnings


def _seconds_per_clip(
    datasets: list[Sequence[Sample]], seconds: float, options: dict[str, Any], progress: Progress
) -> list[float]:
    """Epoch by epoch in turn, so that a machine whose speed drifts treats them alike."""
    # No index is kept, as in a dataset so large that each video is met only now and then.
    loaders = [Loader(each, workers=0, index_cache_bytes=0, **options) for each in datasets]
    epochs, started = 0, perf_counter()
    while epochs < _MIN_TRIAL_EPOCHS or perf_counter() - started < seconds:
        for loader in loaders:
            for _ in loader:
                progress("Comparing with a pack", min(perf_counter() - started, seconds), seconds)
        epochs += 1
    return [loader.stats["wait_seconds"] / loader.stats["samples"] for loader in loaders]
