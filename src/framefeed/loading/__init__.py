"""Datasets to batches: order, samplers, transforms and workers."""

from framefeed.loading.batch import Batch
from framefeed.loading.buckets import BucketReport, Buckets, BucketUse
from framefeed.loading.loader import Loader
from framefeed.loading.reading.result import Skipped
from framefeed.loading.samplers import EvenClips, RandomClip, Segments, UniformFrames
from framefeed.loading.transforms import (
    CenterCrop,
    Normalize,
    PixelBudget,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    ThreeCrop,
)
from framefeed.loading.window import Window
from framefeed.loading.workers.pool import WorkerError
