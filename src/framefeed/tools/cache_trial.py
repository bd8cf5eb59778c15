"""Tries a `Cache` on a few samples, for `bench`."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from framefeed.caching import Cache
from framefeed.datasets import Sample
from framefeed.errors import DatasetError
from framefeed.loading.buckets import Bucket
from framefeed.loading.order.bucket_table import bucket_table
from framefeed.loading.order.steps import Draw
from framefeed.loading.reading.sample_reader import Request, SampleReader
from framefeed.tools.progress import Progress

_LEAST_SPEED_UP = 1.1  # less is within the noise of so short a trial
_EPOCHS = 3
_STAGE = "Comparing with a cache"


@dataclass(frozen=True)
class TrialGain:
    """What reading from a cache or a pack would gain over reading the sources."""

    num_videos: int
    short_side: int
    speed_up: float
    """How many times as fast the same clips load."""
    size_ratio: float
    """The bytes of the cache or pack over those of its sources."""
    seconds_per_video: float
    """The time that converting one video takes."""
    epochs_to_pay_off: float | None
    """The epochs, of one clip from each video, that win that time back. None if no number does."""


class CacheGain(TrialGain):
    """What `Loader(..., cache=)` would gain, measured on one core with a few videos.

    The costs are those of whole videos, scaled up from the parts that the trial converted.
    """


def epochs_to_pay_off(cost: float, before: float, after: float) -> float | None:
    """For seconds that are spent once, and the seconds of a clip before and after that."""
    return cost / (before - after) if before / after >= _LEAST_SPEED_UP else None


def try_caching(
    samples: Sequence[Sample],
    short_side: int,
    seconds: float,
    options: dict[str, Any],
    progress: Progress,
) -> CacheGain:
    """Fill a temporary cache with a few epochs, and then read those with it and without, in turn.

    `options` are those of `SampleReader`, and perhaps `buckets`.
    """
    options = dict(options)
    table = bucket_table(samples, options.pop("buckets", None), None, "raise")
    buckets = [None if table is None else table.bucket_of(at) for at in range(len(samples))]
    seconds_to_read = partial(_seconds_to_read, list(zip(samples, buckets, strict=True)))
    with tempfile.TemporaryDirectory(prefix="framefeed-bench-") as folder:
        # No index is kept, as in a dataset so large that each video is met only now and then.
        plain, cached = (
            SampleReader(**options, index_cache_bytes=0, cache=cache)
            for cache in (None, Cache(folder, short_side=short_side))
        )
        progress(_STAGE, 0, seconds)
        filling = sum(seconds_to_read(cached, epoch) for epoch in range(_EPOCHS))
        stored = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
        assert cached.copies is not None
        if not (converted := cached.copies.converted_frames):
            raise DatasetError("it cannot hold these videos, so they would be read as they are.")
        without = within = 0.0
        epochs = 0
        while epochs < _EPOCHS or without + within < seconds:
            without += seconds_to_read(plain, epochs % _EPOCHS)
            within += seconds_to_read(cached, epochs % _EPOCHS)
            epochs += 1
            progress(_STAGE, min(without + within, seconds), seconds)

    frames, source_bytes = _totals(samples)
    scale, clips = frames / converted, epochs * len(samples)
    converting = scale * filling / len(samples)
    pays_off = epochs_to_pay_off(converting, without / clips, within / clips)
    size_ratio = scale * stored / source_bytes
    return CacheGain(len(samples), short_side, without / within, size_ratio, converting, pays_off)


def _seconds_to_read(
    samples: list[tuple[Sample, Bucket | None]], reader: SampleReader, epoch: int
) -> float:
    started = perf_counter()
    for index, (sample, bucket) in enumerate(samples):
        request = Request(sample, Draw(0, epoch, index), bucket=bucket)
        reader.try_to_read([request])  # a clip may be damaged
    return perf_counter() - started


def _totals(samples: Sequence[Sample]) -> tuple[int, int]:
    """The frames and the bytes of all the samples' videos."""
    frames = size = 0
    for sample in samples:
        for name in sample.video_names:
            with sample.open_indexed(name) as video:
                frames, size = frames + len(video), size + video.source.size
    return frames, size
