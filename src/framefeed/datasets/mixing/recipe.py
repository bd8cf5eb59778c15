"""`Recipe`: which samples each epoch of a mix has, as a pure function of the seed and the epoch.

Each source is an endless stream, which goes through its samples in one shuffled round after
another. An epoch takes the next stretch of every stream, and interleaves them.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.split_mix import hash_each, hash_numbers, numbers_in, pieces
from framefeed.errors import DatasetError

Members: TypeAlias = range | NDArray[np.uint32]
"""Ascending positions among all the samples of a mix."""

MAX_LENGTH = 2**32 - 1
KEPT_EPOCHS = 2  # a loader reads ahead into the next

_PERIOD = 1 << 16  # shares are exact to one sample in this many epochs
_GOLDEN_STEP = 40503  # _PERIOD over the golden ratio, which spreads the offsets most evenly
_HALF = np.uint64(32)
_AT_ONCE = 1 << 20


class Stream(NamedTuple):
    """The samples of a source that is not itself a mix, and its share of the whole mix."""

    members: Members
    share: Fraction


@dataclass(frozen=True, eq=False)
class Recipe:
    """Sources and their weights. None weighs them by length, and a None length is their sum."""

    sources: Sequence[Recipe | Members]
    names: Sequence[str]
    weights: Sequence[Fraction] | None = None
    given_length: int | None = None
    _epochs: dict[Any, NDArray[np.uint32]] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        if self.given_length is not None and any(map(len, self.sources)):
            return self.given_length
        return sum(map(len, self.sources))

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @cached_property
    def shares(self) -> list[Fraction]:
        """Each source's part of an epoch. They add up to 1, unless there are no samples."""
        weights = self.weights or [Fraction(len(source)) for source in self.sources]
        total = sum(weights) or 1
        return [weight / total for weight in weights]

    @cached_property
    def streams(self) -> list[Stream]:
        """The sources that are drawn from, with those of each nested mix in its place."""
        streams = []
        for source, share in zip(self.sources, self.shares, strict=True):
            inner = source.streams if isinstance(source, Recipe) else [Stream(source, Fraction(1))]
            streams += [Stream(each.members, each.share * share) for each in inner if share]
        return streams

    @cached_property
    def checksum(self) -> int:
        """Of which samples are in which stream."""
        value = 0
        for members, _ in self.streams:
            data = repr(members).encode() if isinstance(members, range) else members.data
            value = zlib.crc32(data, zlib.crc32(b"|", value))
        return value

    def shifted(self, offset: int) -> Recipe:
        """The same recipe for samples that come after `offset` others."""

        def shift(source: Recipe | Members) -> Recipe | Members:
            if isinstance(source, range):
                return range(source.start + offset, source.stop + offset)
            return source.shifted(offset) if isinstance(source, Recipe) else source + offset

        return replace(self, sources=list(map(shift, self.sources)))

    def keeping(self, is_kept: NDArray[np.bool_], problem: str) -> Recipe:
        """The same weights over fewer samples. `problem` ends the error if a source has none."""
        sources: list[Recipe | Members] = []
        for name, source, share in zip(self.names, self.sources, self.shares, strict=True):
            if share and isinstance(source, Recipe):
                source = source.keeping(is_kept, problem)
            elif share and not isinstance(source, Recipe):
                source = among(source, is_kept[as_index(source)])
            if share and not len(source) and self.weights is not None:
                raise DatasetError(f"{name} cannot have its share of the mix, as {problem}")
            sources.append(source)
        return replace(self, sources=sources)

    def sources_of(self, positions: Any) -> NDArray[np.int64]:
        """The number of the source that each of these samples belongs to."""
        return np.asarray(self._owners[positions], np.int64)

    @cached_property
    def _owners(self) -> NDArray[Any]:
        owned = [
            (number, members)
            for number, source in enumerate(self.sources)
            for members in _all_members(source)
            if len(members)
        ]
        count = max((int(members[-1]) + 1 for _, members in owned), default=0)
        owners = np.zeros(count, np.min_scalar_type(len(self.sources)))
        for number, members in owned:
            owners[as_index(members)] = number
        return owners

    def stream_of(self, position: int) -> Members:
        """The samples that are in one stream with this one."""
        for members, _ in self.streams:
            if position in members:
                return members
        return range(position, position + 1)

    @cached_property
    def bounds(self) -> list[int]:
        """The streams' shares laid end to end, in `_PERIOD`ths of a sample."""
        ends = accumulate((stream.share for stream in self.streams), initial=Fraction(0))
        whole = len(self) * _PERIOD
        return [math.floor(end * whole + Fraction(1, 2)) for end in ends]

    def _drawn_before(self, epoch: int) -> list[int]:
        """How many samples each stream has given in all the earlier epochs.

        An epoch lays a comb with a tooth for each sample over the `bounds`, and a stream gets the
        teeth within its own. So each count is within one of its share, as is the count of any
        nested mix. The comb's offset changes with the epoch, which evens the fractions out.
        """
        periods, rest = divmod(epoch, _PERIOD)
        offsets = np.sort((_PERIOD // 2 + np.arange(rest) * _GOLDEN_STEP) % _PERIOD)
        whole, fraction = np.divmod(self.bounds, _PERIOD)
        teeth = whole * epoch + fraction * periods + offsets.searchsorted(fraction)
        return list(map(int, np.diff(teeth)))

    def epoch(self, epoch: int, seed: int | None) -> NDArray[np.uint32]:
        """The samples of an epoch, in order. Without a seed nothing is shuffled."""
        if (found := self._epochs.get((epoch, seed))) is None:
            for old in list(self._epochs)[: 1 - KEPT_EPOCHS]:
                self._epochs.pop(old, None)
            found = self._epochs[epoch, seed] = self._plan(epoch, seed)
        return found

    def _plan(self, epoch: int, seed: int | None) -> NDArray[np.uint32]:
        starts, stops = self._drawn_before(epoch), self._drawn_before(epoch + 1)
        drawn, filled = np.empty(len(self), np.uint32), 0
        for number, (members, _) in enumerate(self.streams):
            own_seed = None if seed is None else hash_numbers(seed, number)
            for stretch in _stretches(len(members), starts[number], stops[number], own_seed):
                found = stretch + members.start if isinstance(members, range) else members[stretch]
                drawn[filled : filled + len(found)] = found
                filled += len(found)
        if len(self.streams) == 1:
            return drawn
        counts = [stop - start for start, stop in zip(starts, stops, strict=True)]
        return drawn[_interleaving(counts, None if seed is None else hash_numbers(seed, epoch, 0))]


def as_index(members: Members) -> Any:
    """What picks these members from an array, without listing a range."""
    return slice(members.start, members.stop) if isinstance(members, range) else members


def among(members: Members, is_kept: NDArray[np.bool_]) -> Members:
    """The members that a mask over them keeps."""
    if is_kept.all():
        return members
    if isinstance(members, range):
        members = np.arange(members.start, members.stop, dtype=np.uint32)
    return members[is_kept]


def _all_members(source: Recipe | Members) -> list[Members]:
    if not isinstance(source, Recipe):
        return [source]
    return [members for each in source.sources for members in _all_members(each)]


def _stretches(size: int, start: int, stop: int, seed: int | None) -> Iterator[NDArray[np.uint32]]:
    """From `start` to `stop` of an endless series of rounds through the numbers below `size`."""
    while start < stop:
        first = start - start % size
        rounds = min(-(-(stop - first) // size), max(_AT_ONCE // size, 1))
        yield _rounds(size, first, rounds, seed)[start - first : stop - first]
        start = first + rounds * size


def _rounds(size: int, first: int, count: int, seed: int | None) -> NDArray[np.uint32]:
    """`count` rounds, which begin at position `first` of the series.

    Here and below, the upper half of a key sorts it, and its lower half is what is sorted.
    """
    if seed is None:
        return np.tile(np.arange(size, dtype=np.uint32), count)
    keys = np.empty(count * size, np.uint64)
    for piece in pieces(len(keys)):
        turns = numbers_in(piece) + np.uint64(first)
        numbers = turns - turns // np.uint64(size) * np.uint64(size)  # quicker than %
        keys[piece] = hash_each(turns, seed) >> _HALF << _HALF | numbers
    keys.reshape(count, size).sort()
    return keys.astype(np.uint32)


def _interleaving(counts: list[int], seed: int | None) -> NDArray[np.uint32]:
    """Merges runs of these lengths so that each keeps its order and is spread over the whole."""
    keys = np.empty(sum(counts), np.uint64)
    for start, count in zip(accumulate(counts, initial=0), counts, strict=False):
        for piece in pieces(count):
            turns = numbers_in(piece)
            positions = turns + np.uint64(start)
            jitter = np.uint64(1 << 31) if seed is None else hash_each(positions, seed) >> _HALF
            times = (turns << _HALF | jitter) // np.uint64(count)
            keys[start:][piece] = times << _HALF | positions
    keys.sort()
    return keys.astype(np.uint32)
