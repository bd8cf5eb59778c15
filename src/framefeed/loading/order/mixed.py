"""The order of a mix: its recipe's epochs, dealt out as a dataset's are."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from framefeed.datasets.mixing.recipe import Members, Recipe
from framefeed.errors import DatasetError, OptionError
from framefeed.loading.order.randomness import hash_numbers
from framefeed.loading.order.steps import AFRESH, Draw, OrderOptions, Place, Step
from framefeed.loading.order.uniform import UniformOrder, in_turn

_SHOWN_WEIGHTS = 8


@dataclass(frozen=True)
class MixedOrder:
    """Its draws count in `Mix.samples`, and each position of an epoch has a seed of its own."""

    recipe: Recipe
    options: OrderOptions

    @property
    def length(self) -> int:
        return len(self.recipe)

    @property
    def shuffling_seed(self) -> int | None:
        return self.options.seed if self.options.shuffle else None

    @property
    def _positions(self) -> UniformOrder:
        """An order whose samples are the positions in the recipe's epoch."""
        return UniformOrder(self.length, self.options._replace(shuffle=False))

    def step_positions(self, place: Place) -> range:
        return self._positions.step_positions(place)

    def step(self, place: Place) -> Step:
        step = self._positions.step(place)
        positions = (draw.sample_index for draw in step.draws)
        return step._replace(draws=self.draws(place.epoch, positions))

    def draws(self, epoch: int, positions: Iterable[int]) -> list[Draw]:
        """What is read at some positions of an epoch."""
        samples, seed = self.recipe.epoch(epoch, self.shuffling_seed), self.options.seed
        return [Draw(hash_numbers(seed, at), epoch, samples.item(at)) for at in positions]

    def substitutes(self, draw: Draw) -> Iterator[Draw]:
        """The other samples of the same source."""
        return substitutes_among(self.recipe.stream_of(draw.sample_index), draw)

    def state(self) -> dict[str, Any]:
        recipe = self.recipe
        mix = {
            "length": self.length,
            "num_samples": sum(len(stream.members) for stream in recipe.streams),
            "weights": [round(float(share), 6) for share in recipe.shares[:_SHOWN_WEIGHTS]],
            "shares": zlib.crc32(repr(recipe.bounds).encode()),
            "members": recipe.checksum,
        }
        return {"mix": mix, "seed": self.options.seed, "shuffle": self.options.shuffle}

    def restored(self, state: Mapping[str, Any]) -> MixedOrder:
        saved, own = state["mix"], self.state()["mix"]

        def differs(name: str) -> bool:
            return bool(saved.get(name) != own[name])

        if differs("num_samples"):
            raise DatasetError(
                f"The state was saved for sources of {saved.get('num_samples')} samples in all, "
                f"but these have {own['num_samples']}. Use the same datasets and weights, {AFRESH}"
            )
        if differs("weights"):
            raise OptionError(
                f"The state was saved for a mix with the weights {saved.get('weights')}, but this "
                f"one has {own['weights']}. Use the same weights, {AFRESH}"
            )
        if differs("length"):
            raise OptionError(
                f"The state was saved for a mix with length={saved.get('length')}, but this one "
                f"has length={own['length']}. Use the same length, {AFRESH}"
            )
        if differs("shares"):
            raise OptionError(
                "The state was saved for other weights, of a nested mix or of one of the later "
                f"sources. Use the same weights, {AFRESH}"
            )
        if differs("members"):
            raise DatasetError(
                "The state was saved for sources or classes with other samples, or in another "
                f"order. Use the same datasets, {AFRESH}"
            )
        options = self.options._replace(seed=state["seed"], shuffle=state["shuffle"])
        return replace(self, options=options)


def substitutes_among(members: Members, draw: Draw) -> Iterator[Draw]:
    for at in in_turn(len(members), draw):
        if (index := int(members[at])) != draw.sample_index:
            yield draw._replace(sample_index=index)
