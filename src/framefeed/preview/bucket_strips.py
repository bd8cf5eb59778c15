"""The strips of a sheet that shows what buckets do to a dataset."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from framefeed.datasets import Sample
from framefeed.datasets.dataset import samples_of, with_methods
from framefeed.errors import FramefeedError
from framefeed.loading import BucketReport, Buckets, Loader
from framefeed.loading.buckets import survey
from framefeed.preview.sheets import Strip
from framefeed.preview.strips import batch_strips

_TRIES = 10


def bucket_strips(
    dataset: Sequence[Sample],
    buckets: Buckets,
    skipped: list[str],
    *,
    frames: int,
    side: int,
    seed: int,
) -> tuple[list[Strip], BucketReport]:
    """A random sample of each bucket that has any. The errors of others are added to `skipped`."""
    samples, rng = with_methods(samples_of(dataset)), np.random.default_rng(abs(seed))
    report, numbers = survey(dataset, buckets)
    strips = []
    for number, use in enumerate(report.buckets):
        members = np.flatnonzero(numbers == number)
        shape = f"{use.width}x{use.height}, {use.frames} frame{'s' * (use.frames > 1)}"
        facts = f"{use.num_samples:,} of {len(samples):,} samples, {use.cropped:.0%} cropped"
        for index in rng.choice(members, min(len(members), _TRIES), replace=False):
            one = samples.select([index])
            try:
                (batch,) = Loader(one, buckets=buckets, seed=seed, workers=0, world_size=1)
            except (FramefeedError, OSError) as error:
                skipped.append(str(error))
                continue
            for strip in batch_strips(batch, frames=frames, side=side):
                strips.append(strip._replace(title=shape, caption=f"{facts}: {strip.title}"))
            break
    return strips, report
