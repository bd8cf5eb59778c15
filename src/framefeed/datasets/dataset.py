"""What all datasets have in common, and the parts that can be taken from one."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefeed._support import warning
from framefeed.datasets.sample import IndexTables, Sample
from framefeed.errors import OptionError, OptionTypeError
from framefeed.sources import redact
from framefeed.sources.member import MemberSource

_DETAILS = ("infos", "categories", "subsets", "media_type", "ann_types")


def warn(message: str) -> None:
    """Warn about a dataset, without the credentials that its URLs may hold."""
    warning.warn(redact(message))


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

    def _sample(self, position: int) -> Sample:
        return self._samples[int(self._positions[position])]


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
