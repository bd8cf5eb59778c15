"""`BucketTable`: the bucket of every sample of a dataset, and the samples that have none."""

from __future__ import annotations

import copy
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets import Sample
from framefeed.datasets.dataset import Mix, describe, samples_of, warn, with_methods
from framefeed.datasets.fingerprints import probed
from framefeed.datasets.mixing.recipe import KEPT_EPOCHS, Recipe, as_index
from framefeed.datasets.sample import short_name
from framefeed.errors import DatasetError, FramefeedError, OptionError, OptionTypeError
from framefeed.loading.buckets import TOO_SHORT, UNREADABLE, Bucket, Buckets
from framefeed.loading.order.meeting import first_offer, running_job

_UNUSED = -3  # a sample of a source that has no weight
_MAX_NAMED = 1000
_PROBES = 100  # enough to tell a job's datasets apart


class Unplaced(NamedTuple):
    """A sample that no bucket takes. The fields are those of `Skipped`."""

    sample_index: int
    key: str | None
    error: str


class BucketTable:
    """Made once for a loader, from the dataset's metadata."""

    def __init__(self, dataset: Sequence[Sample], buckets: Buckets, square_pixels: bool) -> None:
        self.buckets = buckets
        self._name = describe(dataset).name or "The dataset"
        self._samples = with_methods(samples_of(dataset))
        count = len(self._samples)
        whole = dataset.recipe if isinstance(dataset, Mix) else Recipe([range(count)], [self._name])
        is_used = np.zeros(count, bool)
        for stream in whole.streams:
            is_used[as_index(stream.members)] = True
        options = {"square_pixels": True} if square_pixels else {}
        self.numbers = self._samples.map_metadata(buckets.assign, is_used, **options)
        """Each sample's bucket, or a negative number if it has none."""
        self.numbers[~is_used] = _UNUSED
        self._whole = whole
        self._queues: dict[Any, list[NDArray[np.uint32]]] = {}
        self._is_settled = False

    def shared(self) -> BucketTable:
        """The table of the first rank to ask, which is this one unless they differ.

        A video may fail on only some ranks, which would then plan other steps than the rest.
        """
        if self._is_settled or (job := running_job()) is None:
            return self
        self._is_settled = True
        count, own = len(self.numbers), self.numbers.tobytes()
        names = probed(self._samples.sample_name, count, _PROBES)
        about = count, names, self.buckets.sizes, self.buckets.frames, self.buckets.fps
        name = f"buckets/{zlib.crc32(repr(about).encode())}"
        with suppress(RuntimeError):  # the process that serves the store has ended
            if (first := first_offer(job, name, own)) != own:
                table = copy.copy(self)  # which leaves the queues behind, as pickling does
                table.numbers = np.frombuffer(first, self.numbers.dtype)
                for derived in ("recipe", "checksum", "unplaced"):
                    vars(table).pop(derived, None)
                return table
        return self

    def warn_if_unshared(self) -> None:
        """For a rank that begins a loop, and has had no way to ask the others."""
        if not self._is_settled and (self.numbers == UNREADABLE).any():
            self._is_settled = True
            warn(
                f"{self._name}: without torch.distributed, the ranks cannot compare which videos "
                "they found unreadable. If those differ, so do their steps, and a rank may wait "
                "for ever. Run `framefeed index` first, or leave such samples out with select()."
            )

    @cached_property
    def recipe(self) -> Recipe:
        """The dataset's own, or one that takes each sample once, less those without a bucket."""
        problem = f"none of its samples is readable and has {self._least}. {self._way_out}"
        recipe = self._whole.keeping(self.numbers >= 0, problem)
        if len(self._whole) and not len(recipe):
            raise DatasetError(f"{self._name} gives no batch, as {problem}")
        return recipe

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(self.numbers.astype("<i2", copy=False).data)

    def bucket_of(self, sample_index: int) -> Bucket:
        return self.buckets.shapes[int(self.numbers[sample_index])]

    def queues(self, epoch: int, seed: int | None) -> list[NDArray[np.uint32]]:
        """For each bucket, the ascending positions that its samples have in the recipe's epoch."""
        if (found := self._queues.get((epoch, seed))) is None:
            for old in list(self._queues)[: 1 - KEPT_EPOCHS]:
                del self._queues[old]
            numbers = self.numbers[self.recipe.epoch(epoch, seed)]
            found = self._queues[epoch, seed] = _group(numbers, len(self.buckets.shapes))
        return found

    def report_unplaced(self, on_error: str) -> None:
        """Warn of the samples without a bucket. An unreadable one is dealt with by `on_error`."""
        for kind in (UNREADABLE, TOO_SHORT):
            is_kind = self.numbers == kind
            if not (count := np.count_nonzero(is_kind)):
                continue
            first = self._unplaced(int(is_kind.argmax())).error
            share = f"{self._name}: {count:,} of {len(is_kind):,} samples"
            if kind == TOO_SHORT:
                warn(
                    f"{share} are too short for every bucket, and are left out. The first is "
                    f"{first} Buckets.report() lists them all."
                )
            elif on_error == "raise":
                raise DatasetError(
                    f"{share} cannot be read, so they have no bucket. The first error was: {first} "
                    'To leave them out, pass on_error="skip".'
                )
            else:
                warn(f"{share} cannot be read, and are left out. The first error was: {first}")

    @cached_property
    def unplaced(self) -> list[Unplaced]:
        """The first samples that have no bucket. Naming each may take a read."""
        found = np.flatnonzero((self.numbers == UNREADABLE) | (self.numbers == TOO_SHORT))
        return list(map(self._unplaced, found[:_MAX_NAMED].tolist()))

    def _unplaced(self, position: int) -> Unplaced:
        key = None
        try:
            sample = self._samples[position]
            key, name = sample.key, short_name(sample.video)
            if self.numbers[position] == TOO_SHORT:
                cause = f"too short for the shortest bucket, of {self._least}. {self._way_out}"
                return Unplaced(position, key, f"{name}: {cause}")
            for each in sample.video_names:
                with sample.open_indexed(each, backend="CPU") as video:
                    sample.frames_in(each, video.timestamps, video.metadata.duration_seconds)
        except (FramefeedError, OSError) as error:
            return Unplaced(position, key, str(error))
        cause = (
            "it could not be read earlier, or by another rank. If it has a saved index, run "
            "`framefeed index` again."
        )
        return Unplaced(position, key, f"{name}: {cause}")

    @property
    def _least(self) -> str:
        frames, fps = self.buckets.frames[0], self.buckets.fps
        return f"{frames} frame{'s' * (frames > 1)}" + (f" at {fps:g} a second" if fps else "")

    @property
    def _way_out(self) -> str:
        return "Add a smaller number to frames, or leave such samples out with select()."

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_queues": {}}


def bucket_table(
    dataset: Sequence[Sample],
    buckets: Buckets | None,
    sampler: object,
    on_error: str,
    square_pixels: bool = False,
) -> BucketTable | None:
    """The table for a loader's arguments, once they are checked and its gaps are reported."""
    if buckets is None:
        return None
    if not isinstance(buckets, Buckets):
        raise OptionTypeError(f"buckets={buckets!r:.200} must be a Buckets(sizes, frames).")
    if sampler is not None:
        raise OptionError(
            f"Buckets choose the frames themselves, so they cannot be used with {sampler!r:.200}. "
            "Give one of them."
        )
    table = BucketTable(dataset, buckets, square_pixels)
    table.report_unplaced(on_error)
    return table


def _group(numbers: NDArray[np.int16], count: int) -> list[NDArray[np.uint32]]:
    """The positions of each of the numbers below `count`."""
    sizes = np.bincount(numbers, minlength=count)
    return np.split(numbers.argsort(kind="stable").astype(np.uint32), sizes.cumsum()[:-1])
