"""What every dataset that `open_dataset` returns has in common."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import SupportsIndex, overload

from framefeed._support import warning
from framefeed.datasets.sample import Sample
from framefeed.sources import redact


def warn(message: str) -> None:
    """Warn about a dataset, at the line of the user's code that opened it."""
    warning.warn(redact(message))


class Dataset(Sequence[Sample]):
    """A picklable sequence of samples, each made when it is asked for."""

    name: str
    """What messages call it."""

    classes: list[str]
    """The name of each label, or empty where labels have no names."""

    listed_from: Sequence[str] | None = None
    """The files, folders and patterns on which the listing rests; None if that is unknown."""

    shares_videos = False
    """Whether several samples may name one video, and so gain from being read together."""

    encrypted = False
    """Whether its files are encrypted, and so must not be written anywhere unasked."""

    @abstractmethod
    def _sample(self, position: int) -> Sample:
        """The sample at a position from 0 to `len(self) - 1`."""

    @overload
    def __getitem__(self, key: SupportsIndex) -> Sample: ...
    @overload
    def __getitem__(self, key: slice) -> list[Sample]: ...
    def __getitem__(self, key: SupportsIndex | slice) -> Sample | list[Sample]:
        count = len(self)
        if isinstance(key, slice):
            return [self._sample(position) for position in range(count)[key]]
        position = operator.index(key)
        if not -count <= position < count:
            raise IndexError(f"{self.name}: sample {position} requested, but there are {count}.")
        return self._sample(position % count)

    def __iter__(self) -> Iterator[Sample]:
        return map(self._sample, range(len(self)))

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {len(self):,} samples, {len(self.classes):,} classes>"
