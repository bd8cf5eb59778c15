"""The usual order: every sample once in each epoch, in batches of one size."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from framefeed.errors import DatasetError
from framefeed.loading.order.randomness import hash_numbers, permutation
from framefeed.loading.order.steps import AFRESH, Draw, OrderOptions, Place, Step


@dataclass(frozen=True)
class UniformOrder:
    """Deals an epoch out to the ranks like cards, so that a position alone says what is left."""

    length: int
    options: OrderOptions

    def step_positions(self, place: Place) -> range:
        stride = self.options.batch_size * self.options.world_size
        stop = self.length - stride + 1 if self.options.drop_last else self.length
        return range(place.position, stop, stride)

    def step(self, place: Place) -> Step:
        (epoch, position, _), (seed, shuffle, batch_size, *_) = place, self.options
        world_size = self.options.world_size
        size = min(batch_size, -(-(self.length - position) // world_size))
        stop = position + size * world_size
        positions = self._share(position, stop)
        indices = [each % self.length for each in positions]
        if shuffle:
            shuffled = permutation(self.length, seed, epoch)
            indices = [shuffled.item(each) for each in indices]
        return Step(
            [Draw(seed, epoch, index) for index in indices],
            [each >= self.length for each in positions],
            Place(epoch, min(stop, self.length)),
        )

    def _share(self, start: int, stop: int) -> range:
        """This rank's positions in the step that covers `start` to `stop`."""
        _, _, batch_size, drop_last, rank, world_size, dealing, _ = self.options
        if dealing == "blocks":
            size = (stop - start) // world_size
            return range(start + rank * size, start + (rank + 1) * size)
        cards = range(start + rank, stop, world_size)
        if dealing == "cards" or drop_last:
            return cards
        # A rank that the last step would leave empty keeps a sample back from the step before.
        if batch_size > 1 and stop < self.length <= stop + rank:
            return cards[:-1]
        if cards[0] < self.length:
            return range(cards[0], min(stop, self.length), world_size)
        if batch_size > 1 and start > 0:
            return range(cards[0] - world_size, start, world_size)
        return cards

    def substitutes(self, draw: Draw) -> Iterator[Draw]:
        """All the other samples, each once, in an order of this draw's own."""
        for distance in in_turn(self.length - 1, draw):
            yield draw._replace(sample_index=(draw.sample_index + 1 + distance) % self.length)

    def state(self) -> dict[str, Any]:
        options = self.options
        return {"dataset_length": self.length, "seed": options.seed, "shuffle": options.shuffle}

    def restored(self, state: Mapping[str, Any]) -> UniformOrder:
        if state["dataset_length"] != self.length:
            raise DatasetError(
                f"The state was saved for a dataset of {state['dataset_length']:,} samples, but "
                f"this one has {self.length:,}. Use the same dataset, {AFRESH}"
            )
        options = self.options._replace(seed=state["seed"], shuffle=state["shuffle"])
        return replace(self, options=options)


def in_turn(count: int, draw: Draw) -> Iterator[int]:
    """The numbers below `count`, in an order of this draw's own."""
    start, step = hash_numbers(*draw, 1), hash_numbers(*draw, 2) % (count + 1)
    while count and math.gcd(step, count) != 1:
        step += 1
    return ((start + turn * step) % count for turn in range(count))
