"""`mix`, and the dataset that holds the samples of all its sources."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed._support.arguments import check_dataset, number, whole_or_none
from framefeed.datasets.dataset import (
    Dataset,
    Mix,
    describe,
    samples_of,
    warn,
    with_methods,
)
from framefeed.datasets.fingerprints import Fingerprint, combined
from framefeed.datasets.metadata_columns import COLUMNS, RowFunction, SavedColumns
from framefeed.datasets.mixing.recipe import MAX_LENGTH, Recipe
from framefeed.datasets.mixing.relabelling import is_class_number, relabelled
from framefeed.datasets.sample import Sample
from framefeed.errors import DatasetError, FramefeedError, OptionError, OptionTypeError

_FULLY_PROBED_PARTS = 8  # more than these share their probes
_FEWEST_PROBES = 100


def mix(
    datasets: Iterable[Sequence[Sample]],
    weights: Iterable[float] | None = None,
    *,
    length: int | None = None,
) -> Mix:
    """A dataset whose epochs are shared out among `datasets` by weight, to within one sample.

    Each source goes through all its samples, across epochs, before any comes again, and one that
    comes twice gets other random draws. Classes are joined by name, in the order in which they
    first appear. `batch.dataset_indices` says which source each sample is from.

    Args:
        datasets: Any sequences of samples, other mixes included. Each keeps its saved index.
        weights: A number from 0 up for each; only their ratios matter. By default each weighs as
            much as it is long.
        length: The samples in an epoch, over all ranks. By default the sum of the lengths.

    Example:
        >>> data = mix([clips, stills], weights=[0.7, 0.3])
    """
    if isinstance(datasets, Dataset | Mapping | str) or not isinstance(datasets, Iterable):
        raise OptionTypeError(f"mix takes a list of datasets, not {datasets!r:.200}.")
    datasets = list(datasets)
    if not datasets:
        raise OptionError("mix needs at least one dataset.")
    for dataset in datasets:
        check_dataset(dataset)
    names = [
        f"Dataset {at} ({describe(each).name or 'a list of samples'})"
        for at, each in enumerate(datasets)
    ]
    shares = None if weights is None else _checked_weights(weights, len(datasets))
    for name, dataset, share in zip(names, datasets, shares or (), strict=False):
        if share and not len(dataset):
            raise DatasetError(f"{name} has no samples. Leave it out, or give it the weight 0.")
    samples = JoinedDataset([with_methods(samples_of(each)) for each in datasets], names)
    sources = [
        dataset.recipe.shifted(start) if isinstance(dataset, Mix) else range(start, stop)
        for dataset, (start, stop) in zip(datasets, pairwise(samples.starts), strict=True)
    ]
    length = whole_or_none("length", length, 1, MAX_LENGTH)
    return Mix(samples, Recipe(sources, names, shares, length), samples.name)


def _checked_weights(weights: Any, count: int) -> list[Fraction]:
    given = weights.tolist() if hasattr(weights, "tolist") else weights
    if isinstance(given, Mapping | str) or not isinstance(given, Iterable):
        raise OptionTypeError(f"weights={weights!r} must be a list of numbers.")
    values = [number("A weight", each, 0) for each in given]
    if len(values) != count:
        raise OptionError(f"There are {count} datasets, but {len(values)} weights. Give one each.")
    if not 0 < sum(values) < math.inf:
        raise OptionError(f"weights={weights!r} must be finite, and not all 0.")
    # As they are written, so that 0.7 and 0.3 are the same weights as 7 and 3.
    return [Fraction(repr(each)) for each in values]


class JoinedDataset(Dataset):
    """The samples of some datasets, end to end, with their classes joined by name."""

    def __init__(self, parts: list[Dataset], names: list[str]) -> None:
        self.name = f"a mix of {len(parts)} dataset{'s' * (len(parts) > 1)}"
        self.starts = list(accumulate(map(len, parts), initial=0))
        self.shares_videos = any(part.shares_videos for part in parts)
        self.encrypted = any(part.encrypted for part in parts)
        self.reads_to_make_samples = any(part.reads_to_make_samples for part in parts)
        self._parts = parts
        self._join_classes([list(describe(part).classes) for part in parts])
        for name, part in zip(names, parts, strict=True):
            if self.classes and not describe(part).classes and _has_numbered_labels(part):
                warn(
                    f"{name} has labels but no names for them. They stay as they are, and so will "
                    "be taken for the mix's classes. If they mean others, set its `classes`."
                )

    def _join_classes(self, lists: list[list[str]]) -> None:
        self.classes = list(next(filter(None, lists), []))
        numbers = {name: at for at, name in reversed(list(enumerate(self.classes)))}
        self._labels: list[list[int] | None] = []  # None where they stay the same
        for names in lists:
            for name in names:
                if numbers.setdefault(name, len(self.classes)) == len(self.classes):
                    self.classes.append(name)
            is_same = names == self.classes[: len(names)]
            self._labels.append(None if is_same else [numbers[name] for name in names])

    def __len__(self) -> int:
        return self.starts[-1]

    def _sample(self, position: int) -> Sample:
        at = bisect_right(self.starts, position) - 1
        sample, labels = self._parts[at][position - self.starts[at]], self._labels[at]
        return sample if labels is None else relabelled(sample, labels)

    def reads_to_make(self, position: int) -> bool:
        at = bisect_right(self.starts, position) - 1
        return self._parts[at].reads_to_make(position - self.starts[at])

    def sample_name(self, position: int) -> str:
        at = bisect_right(self.starts, position) - 1
        return self._parts[at].sample_name(position - self.starts[at])

    def fingerprint(self, probes: int) -> Fingerprint:
        shared = probes * _FULLY_PROBED_PARTS // len(self._parts)
        probes = min(probes, max(shared, _FEWEST_PROBES))
        return combined([part.fingerprint(probes) for part in self._parts])

    def saved_metadata(self, positions: NDArray[Any]) -> SavedColumns:
        columns = {name: np.zeros(len(positions), kind) for name, kind in COLUMNS.items()}
        is_stale = np.ones(len(positions), bool)
        for part, (start, stop) in zip(self._parts, pairwise(self.starts), strict=True):
            rows = np.flatnonzero((start <= positions) & (positions < stop))
            own = positions[rows].astype(np.int64) - start
            if len(rows) and (saved := part.saved_metadata(own)) is not None:
                is_stale[rows] = saved.is_stale
                for name, column in columns.items():
                    column[rows] = saved.columns[name]
        return SavedColumns(columns, is_stale)

    def map_metadata(
        self, function: RowFunction, is_wanted: NDArray[np.bool_], **options: Any
    ) -> NDArray[Any]:
        masks = np.split(is_wanted, self.starts[1:-1])
        pairs = zip(self._parts, masks, strict=True)
        return np.concatenate(
            [part.map_metadata(function, mask, **options) for part, mask in pairs]
        )


def _has_numbered_labels(dataset: Dataset) -> bool:
    with suppress(FramefeedError, OSError):  # that is for a loader's `on_error` to deal with
        return len(dataset) > 0 and is_class_number(getattr(dataset[0], "label", None))
    return False
