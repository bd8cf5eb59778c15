"""What all datasets have in common, and the parts that can be taken from one."""

from __future__ import annotations

import operator
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefeed._support import warning
from framefeed._support.arguments import number, whole
from framefeed._support.job_pool import worker_count
from framefeed._support.progress_bar import progress_bar
from framefeed.datasets.fingerprints import Fingerprint, name_of_sample, probed
from framefeed.datasets.holdout import groups_and_strata, hold_out
from framefeed.datasets.metadata_columns import (
    RowFunction,
    SavedColumns,
    as_shown,
    find_metadata,
    lacks_square_size,
)
from framefeed.datasets.mixing.balancing import recipe_by_class
from framefeed.datasets.mixing.recipe import Recipe
from framefeed.datasets.sample import IndexTables, Sample
from framefeed.datasets.split_mix import pieces
from framefeed.errors import OptionError, OptionTypeError
from framefeed.sources import redact
from framefeed.sources.member import MemberSource

_DETAILS = ("infos", "categories", "subsets", "media_type", "ann_types")
ROBOT_DETAILS = ("fps", "features", "cameras", "stats", "tasks", "episodes")
_given_warnings: ContextVar[list[str]] = ContextVar("warnings")


def warn(message: str) -> None:
    """Warn about a dataset, without the credentials that its URLs may hold."""
    _given_warnings.get([]).append(redact(message))
    warning.warn(redact(message))


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """A list that gathers what this thread passes to `warn`, whatever the warning filters are."""
    messages: list[str] = []
    token = _given_warnings.set(messages)
    try:
        yield messages
    finally:
        _given_warnings.reset(token)


class ArchiveEntry(NamedTuple):
    """Where a sample lies in a tar: enough to make it again without listing the tar."""

    key: str
    members: Mapping[str, MemberSource]
    label: Any
    in_pack: bool


class Dataset(Sequence[Sample]):
    """A picklable sequence of samples, each of which is made when it is asked for.

    A slice is a list of samples that remembers `classes`. `select` takes a part without making
    its samples. A subclass sets `name` and `classes`, and defines `__len__` and `_sample`.

    Example:
        >>> dataset = open_dataset("videos")
        >>> dataset.classes[dataset[0].label]
        'cat'
    """

    name: str
    """What messages call the dataset."""

    classes: list[str]
    """The name of each label. It is empty where labels have no names."""

    recognised: str = ""
    """One line on how it was read: its format, its columns' roles and the rows left out."""

    listed_from: Sequence[str] | None = None
    """The files, folders and patterns on which the listing rests, or None if that is unknown."""

    shares_videos: bool = False
    """Whether several samples may name one video, and so gain from being read together."""

    encrypted: bool = False
    """Whether its files are encrypted, and so must not be written anywhere unasked."""

    index_tables: IndexTables | None = None
    """The saved index's packet tables, which each sample is given."""

    reads_to_make_samples: bool = False
    """Whether making a sample may read a file, which on remote storage is worth a thread."""

    @abstractmethod
    def _sample(self, position: int) -> Sample:
        """The sample at a position from 0 to `len(self) - 1`."""

    def reads_to_make(self, position: int) -> bool:
        """`reads_to_make_samples` for one sample, which any thread may then make."""
        return self.reads_to_make_samples

    def archive_entry(self, position: int) -> ArchiveEntry | None:
        """Where a sample lies in its tar, found without reading. It is None in other formats."""
        return None

    def select(self, indices_or_mask: ArrayLike) -> Dataset:
        """A dataset of the chosen samples that keeps `classes`, the saved index and encryption.

        No sample is made until it is asked for, and each row costs a few bytes.

        Args:
            indices_or_mask: A list, range, array or tensor. Indices may be negative or repeated,
                and give the order. A mask has one boolean for each sample.

        Raises:
            IndexError: An index is outside the dataset.
            OptionError: These are not whole numbers, or the mask has another length.

        Example:
            >>> first_and_last = dataset.select([0, -1])
            >>> cats = dataset.select([sample.label == 0 for sample in dataset])
        """
        return Selection(self, indices_or_mask)

    def filter(self, function: Callable[[Sample], object]) -> Dataset:
        """A `select` of the samples for which `function(sample)` is true, in their order.

        The function is called now, once for each sample, and need not be picklable.

        Example:
            >>> cats = dataset.filter(lambda sample: sample.label == 0)
        """
        if not callable(function):
            raise OptionTypeError(
                f"{self.name}: filter takes a function of a sample, not {function!r:.80}. Pass "
                "indices or a mask to select()."
            )
        return self.select(np.array([bool(function(sample)) for sample in self], bool))

    def split(
        self, fraction: float, *, seed: int = 0, stratify: bool = False
    ) -> tuple[Dataset, Dataset]:
        """`(rest, part)`, where `part` holds about `fraction` of the samples, chosen at random.

        Samples that share a video stay on one side. Both sides are selections in the dataset's
        order, and neither is empty unless `fraction` is 0 or 1 or there is only one video. The
        same samples in the same order give the same split, on any machine and in any release.

        Args:
            stratify: Give `part` that fraction of each label, as far as whole videos allow.

        Example:
            >>> train, val = dataset.split(0.1, stratify=True)
        """
        fraction = number("fraction", fraction, 0, 1, name=self.name)
        seed = whole("seed", seed, None, name=self.name)
        groups, strata = groups_and_strata(self, stratify)
        if stratify and strata and all(each is None for each in strata):
            raise OptionError(f"{self.name}: no sample has a label. Leave stratify out.")
        if 0 < fraction < 1 and groups and not any(groups):
            warn(
                f"{self.name}: all its samples share a video, so one side of the split is empty. "
                "To divide a video, use select()."
            )
        is_held = hold_out(groups, strata, fraction, seed)
        return self.select(~is_held), self.select(is_held)

    def balanced(self) -> Mix:
        """A `mix` over the classes, with equal weights and with epochs of this dataset's length.

        Each sample is made once now, for its label. `batch.sample_indices` count in this dataset,
        and a class without samples is passed over.

        Raises:
            DatasetError: A sample has no label, or several.

        Example:
            >>> loader = Loader(train.balanced(), RandomClip(16))
        """
        samples, about = with_methods(samples_of(self)), describe(self)
        name = about.name or "a dataset"
        length = len(self) if isinstance(self, Mix) else None
        recipe = recipe_by_class(samples, about.classes, name, length)
        return Mix(samples, recipe, f"the balanced classes of {name}")

    def metadata(
        self,
        *,
        workers: int | None = None,
        progress: Callable[[str, float, float | None], None] | None = None,
        square_pixels: bool = False,
    ) -> dict[str, NDArray[Any]]:
        """NumPy columns with a row for each sample, from the saved index or else from the videos.

        `width`, `height`, `average_fps`, `has_audio` and `is_hdr` (PQ or HLG) describe the
        sample's video, or the first of several. `num_frames` and `duration_seconds` are those of
        its range. Where a video cannot be opened or lacks that range, `readable` is false and the
        row is all zero. Damage within a video is not looked for; `check` does that.

        Args:
            workers: How many videos are opened at a time. None is one for each core.
            progress: Called with the name of a stage, how much of it is done, and its total. By
                default a bar is drawn if standard error is a terminal.
            square_pixels: Give the sizes that a player shows, as a loader with that option does.

        Example:
            >>> facts = dataset.metadata()
            >>> long = dataset.select(facts["duration_seconds"] > 2)
        """
        workers, rows = worker_count(workers), np.arange(len(self))
        saved = self.saved_metadata(rows)
        if saved is not None:
            rows = rows[saved.is_stale | (square_pixels and lacks_square_size(saved.columns))]
            if not len(rows):
                return as_shown(saved.columns, square_pixels)
        with progress_bar() if progress is None else nullcontext(progress) as advance:
            found = find_metadata(self, rows.tolist(), workers, advance)
        if saved is None:
            return as_shown(found, square_pixels)
        for name, column in saved.columns.items():
            column[rows] = found[name]
        return as_shown(saved.columns, square_pixels)

    def saved_metadata(self, positions: NDArray[Any]) -> SavedColumns | None:
        """Those rows of `metadata`, if an index holds them."""
        return None

    def map_metadata(
        self, function: RowFunction, is_wanted: NDArray[np.bool_], **options: Any
    ) -> NDArray[Any]:
        """A function of each row of `metadata(**options)`. Rows that are not wanted hold anything.

        Selections, mixes and saved indexes never hold all their columns at once for this.
        """
        is_whole = is_wanted.all()
        columns = (self if is_whole else self.select(is_wanted)).metadata(**options)
        parts = list(pieces(len(columns["readable"]))) or [slice(0)]
        found = np.concatenate([function({n: c[at] for n, c in columns.items()}) for at in parts])
        if is_whole:
            return found
        values = np.zeros(len(self), found.dtype)
        values[is_wanted] = found
        return values

    def sample_name(self, position: int) -> str:
        """What tells a sample from the others, found without reading any file of its own."""
        entry = self.archive_entry(position)
        return name_of_sample(self._sample(position)) if entry is None else entry.key

    def fingerprint(self, probes: int) -> Fingerprint:
        """Checksums of the order of the samples, for which at most `probes` of them are named."""
        return probed(self.sample_name, len(self), probes)

    @overload
    def __getitem__(self, key: SupportsIndex) -> Sample: ...
    @overload
    def __getitem__(self, key: slice) -> list[Sample]: ...
    def __getitem__(self, key: SupportsIndex | slice) -> Sample | list[Sample]:
        count = len(self)
        if isinstance(key, slice):
            return SampleList(map(self._with_tables, range(count)[key]), describe(self).classes)
        position = operator.index(key)
        if not -count <= position < count:
            raise IndexError(f"{self.name}: sample {position} requested, but there are {count}.")
        return self._with_tables(position % count)

    def __iter__(self) -> Iterator[Sample]:
        return map(self._with_tables, range(len(self)))

    def _with_tables(self, position: int) -> Sample:
        sample = self._sample(position)
        if self.index_tables is not None:
            sample.index_tables = self.index_tables
        return sample

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {len(self):,} samples, {len(self.classes):,} classes>"


class Description(NamedTuple):
    """What a sequence of samples says about itself. The fields mean what those of `Dataset` do."""

    name: str | None
    classes: Sequence[str]
    shares_videos: bool
    encrypted: bool
    details: dict[str, Any]
    """Those that it has of the attributes that describe a whole Datumaro dataset."""


def describe(samples: object) -> Description:
    """What is known about any sequence of samples, with defaults for what it does not say.

    The samples of a list or tuple are at hand, so each is asked whether it is encrypted. Those of
    any other sequence are not made.
    """
    is_list = type(samples) in (list, tuple, SampleList)
    at_hand: Any = samples if is_list else ()
    return Description(
        getattr(samples, "name", None),
        getattr(samples, "classes", ()),
        is_list or bool(getattr(samples, "shares_videos", False)),
        bool(getattr(samples, "encrypted", False))
        or any(isinstance(each, Sample) and each.encrypted for each in at_hand),
        {name: getattr(samples, name) for name in _DETAILS if hasattr(samples, name)},
    )


class Selection(Dataset):
    """Some samples of any sequence of them, as `Dataset.select` describes."""

    def __init__(self, samples: Sequence[Sample], indices_or_mask: ArrayLike) -> None:
        name, classes, self.shares_videos, self.encrypted, details = describe(samples)
        name = name or "a dataset"
        self.name, self.classes = f"a selection of {name}", list(classes)
        self.recognised = getattr(samples, "recognised", "")
        vars(self).update(details)
        self._samples = samples
        self._positions = _positions(indices_or_mask, len(samples), name)
        if type(samples) is Selection:  # so that nesting costs nothing when a sample is made
            self.name, self._samples = name, samples._samples
            self._positions = samples._positions[self._positions]

    def __len__(self) -> int:
        return len(self._positions)

    if not TYPE_CHECKING:  # which would otherwise take any misspelt attribute for one of these

        def __getattr__(self, name: str) -> Any:
            """Some of a robot's rows have the `fps`, `stats` and so on of their dataset."""
            if name not in ROBOT_DETAILS:
                return object.__getattribute__(self, name)
            return getattr(self._samples, name)

    def _sample(self, position: int) -> Sample:
        return self._samples[int(self._positions[position])]

    def reads_to_make(self, position: int) -> bool:
        return self._whole.reads_to_make(int(self._positions[position]))

    def saved_metadata(self, positions: NDArray[Any]) -> SavedColumns | None:
        if not isinstance(self._samples, Dataset):
            return None
        return self._samples.saved_metadata(self._positions[positions])

    def map_metadata(
        self, function: RowFunction, is_wanted: NDArray[np.bool_], **options: Any
    ) -> NDArray[Any]:
        is_used = np.zeros(len(self._samples), bool)
        is_used[self._positions[is_wanted]] = True
        values = self._whole.map_metadata(function, is_used, **options)
        return np.asarray(values[self._positions])

    def sample_name(self, position: int) -> str:
        return self._whole.sample_name(int(self._positions[position]))

    @cached_property
    def _whole(self) -> Dataset:
        return with_methods(self._samples)

    def fingerprint(self, probes: int) -> Fingerprint:
        own = super().fingerprint(probes)
        if len(self) > probes:  # what the probes may miss
            chosen = zlib.crc32(self._positions.data)
            for kind, value in self._whole.fingerprint(probes).items():
                own[f"selected {kind}"] = zlib.crc32(str(value).encode(), chosen)
        return own


class Mix(Dataset):
    """What `mix` and `Dataset.balanced` return. A loader draws each of its epochs anew.

    As a sequence it is one fixed epoch: the first, with the seed 0. That is all that indexing,
    `select`, `split` and `pack` see, so select and split before mixing.

    Example:
        >>> data = mix([clips, stills], weights=[3, 1])
        >>> sample = data.samples[batch.sample_indices[0]]
    """

    samples: Dataset
    """Every sample of every source, end to end. `batch.sample_indices` count in these."""

    def __init__(self, samples: Dataset, recipe: Recipe, name: str) -> None:
        _, classes, self.shares_videos, self.encrypted, details = describe(samples)
        self.name, self.classes = name, list(classes)
        vars(self).update(details)
        self.samples, self.recipe = samples, recipe

    def __len__(self) -> int:
        return len(self.recipe)

    def _sample(self, position: int) -> Sample:
        return self.samples[self.recipe.epoch(0, 0).item(position)]

    def sample_name(self, position: int) -> str:
        return self.samples.sample_name(self.recipe.epoch(0, 0).item(position))

    def saved_metadata(self, positions: NDArray[Any]) -> SavedColumns | None:
        return self.samples.saved_metadata(self.recipe.epoch(0, 0)[positions])


def samples_of(dataset: Sequence[Sample]) -> Sequence[Sample]:
    """The sequence in which a loader's sample indices count."""
    return dataset.samples if isinstance(dataset, Mix) else dataset


def with_methods(samples: Sequence[Sample]) -> Dataset:
    """Any sequence of samples as a `Dataset`."""
    return samples if isinstance(samples, Dataset) else _Wrapped(samples)


class _Wrapped(Dataset):
    def __init__(self, samples: Sequence[Sample]) -> None:
        name, classes, _, self.encrypted, _ = describe(samples)
        self.name, self.classes = name or "a dataset", list(classes)
        self.shares_videos = bool(getattr(samples, "shares_videos", False))
        self._samples = samples

    def __len__(self) -> int:
        return len(self._samples)

    def _sample(self, position: int) -> Sample:
        return self._samples[position]

    def fingerprint(self, probes: int) -> Fingerprint:
        own = super().fingerprint(probes)
        is_at_hand = type(self._samples) in (list, tuple, SampleList)
        return own | super().fingerprint(len(self)) if is_at_hand and len(self) > probes else own


def _positions(given: Any, count: int, name: str) -> NDArray[Any]:
    """Indices or a mask as positions from 0 up, in the smallest type that holds them."""
    try:
        chosen = np.asarray(given.cpu() if hasattr(given, "cpu") else given)
    except (TypeError, ValueError, RuntimeError):
        chosen = np.asarray(None)
    is_mask = chosen.dtype == bool
    # NumPy would read a True among numbers as the index 1.
    is_mixed = isinstance(given, list | tuple) and not {bool, np.bool_}.isdisjoint(map(type, given))
    are_indices = not is_mixed and (chosen.dtype.kind in "iu" or chosen.size == 0)
    if chosen.ndim != 1 or not (is_mask or are_indices):
        raise OptionTypeError(
            f"{name}: cannot select {given!r:.80}. Pass a flat list, range, array or tensor, "
            "either of whole numbers or of booleans."
        )
    if is_mask:
        if len(chosen) != count:
            raise OptionError(
                f"{name}: the mask has {len(chosen):,} values, but there are {count:,} samples. "
                "Give one for each sample."
            )
        chosen = np.flatnonzero(chosen)
    for index in (int(chosen.min()), int(chosen.max())) if chosen.size else ():
        if not -count <= index < count:
            raise IndexError(f"{name}: sample {index} requested, but there are {count}.")
    positions: NDArray[Any] = chosen.astype(np.int64) % max(count, 1)
    return positions.astype(np.min_scalar_type(count))


class SampleList(list[Sample]):
    """A slice of a dataset: a list that remembers the names of its labels.

    It forgets them when it is joined with a dataset or a slice whose classes differ.
    """

    def __init__(self, samples: Iterable[Sample] = (), classes: Iterable[str] = ()) -> None:
        super().__init__(samples)
        self.classes = list(classes)

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return SampleList(found, self.classes) if isinstance(key, slice) else found

    def copy(self) -> SampleList:
        return SampleList(self, self.classes)

    def extend(self, samples: Iterable[Sample]) -> None:
        if isinstance(samples, Dataset | SampleList):
            self.classes = self.classes if list(describe(samples).classes) == self.classes else []
        super().extend(samples)

    def __iadd__(self, samples: Iterable[Sample]) -> Self:  # type: ignore[override, misc]
        self.extend(samples)
        return self

    def __add__(self, samples: Any) -> Any:
        return self.copy().__iadd__(samples) if isinstance(samples, list) else NotImplemented
