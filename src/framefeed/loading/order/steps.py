"""Which samples a rank reads at each step, and their random draws: pure functions of the seed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MASK = (1 << 64) - 1


class Place(NamedTuple):
    """A point in training: `position` samples of the epoch are delivered, over all ranks."""

    epoch: int
    position: int


class Draw(NamedTuple):
    """All that a sample's random choices depend on."""

    seed: int
    epoch: int
    sample_index: int

    def rng(self) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(_hash(*self)))

    def substitutes(self, length: int) -> Iterator[Draw]:
        """The other samples of the dataset, each once, in an order of this draw's own."""
        others = length - 1
        start, step = _hash(*self, 1), _hash(*self, 2) % length
        while others and math.gcd(step, others) != 1:
            step += 1
        for turn in range(others):
            index = (self.sample_index + 1 + (start + turn * step) % others) % length
            yield self._replace(sample_index=index)


class Step(NamedTuple):
    """One rank's batch."""

    draws: list[Draw]
    is_repeat: list[bool]
    after: Place


@dataclass(frozen=True)
class Order:
    """Deals each epoch's order out to the ranks like cards, so any prefix is a whole state."""

    length: int
    seed: int
    shuffle: bool
    batch_size: int
    drop_last: bool
    rank: int
    world_size: int

    def steps_left(self, position: int) -> int:
        steps, rest = divmod(self.length - position, self.batch_size * self.world_size)
        return steps + bool(rest and not self.drop_last)

    def step(self, place: Place) -> Step:
        """The batch at `place`, or the first of the next epoch if none is left there."""
        epoch, position = place if self.steps_left(place.position) else (place.epoch + 1, 0)
        size = min(self.batch_size, -(-(self.length - position) // self.world_size))
        stop = position + size * self.world_size
        positions = range(position + self.rank, stop, self.world_size)
        indices = [each % self.length for each in positions]
        if self.shuffle:
            shuffled = _shuffled(self.length, self.seed, epoch)
            indices = [shuffled.item(each) for each in indices]
        return Step(
            [Draw(self.seed, epoch, index) for index in indices],
            [each >= self.length for each in positions],
            Place(epoch, min(stop, self.length)),
        )


@lru_cache(maxsize=2)
def _shuffled(length: int, seed: int, epoch: int) -> NDArray[np.intp]:
    """Sorted hashes rather than NumPy's shuffle, which may change under a saved state."""
    keys = np.arange(length, dtype=np.uint64) * np.uint64(_GOLDEN) + np.uint64(_hash(seed, epoch))
    for shift, factor in _ROUNDS:  # a bijection, so there are no ties
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys.argsort()


# SplitMix64.
_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def _hash(*numbers: int) -> int:
    state = 0
    for number in numbers:
        state = (state + _GOLDEN + number) & _MASK
        for shift, factor in _ROUNDS:
            state = (state ^ state >> shift) * factor & _MASK
    return state
