"""The order of a loader with buckets.

The epoch's samples stand in a queue for each bucket, whatever the world size and the batch size.
A step takes the head of the queue whose first sample is the earliest, and deals it to all the
ranks. So a count for each queue says what is left, and the steps that follow depend on it alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.mixing.recipe import among, as_index
from framefeed.errors import DatasetError, OptionError
from framefeed.loading.order.bucket_table import BucketTable
from framefeed.loading.order.mixed import MixedOrder, substitutes_among
from framefeed.loading.order.steps import AFRESH, Draw, Place, Step
from framefeed.loading.order.uniform import UniformOrder


@dataclass(frozen=True)
class BucketedOrder:
    """Sorts the epochs of `mixed` into buckets. All ranks have the same bucket in every step."""

    mixed: MixedOrder
    table: BucketTable

    @property
    def length(self) -> int:
        return self.mixed.length

    @cached_property
    def _batch_sizes(self) -> list[int]:
        return self.table.buckets.batch_sizes(self.mixed.options.batch_size)

    def _heads(self, place: Place) -> list[NDArray[np.uint32]]:
        """For each bucket, where in the epoch the first sample of each remaining step stands."""
        options, heads = self.mixed.options, []
        for queue, taken, size in zip(
            self._queues(place), self._taken(place), self._batch_sizes, strict=True
        ):
            stride = size * options.world_size
            stop = max(len(queue) - stride + 1, 0) if options.drop_last else len(queue)
            heads.append(queue[taken:stop:stride])
        return heads

    def _queues(self, place: Place) -> list[NDArray[np.uint32]]:
        return self.table.queues(place.epoch, self.mixed.shuffling_seed)

    def _taken(self, place: Place) -> tuple[int, ...]:
        return place.taken or (0,) * len(self._batch_sizes)

    def step_positions(self, place: Place) -> StepPlaces:
        strides = [size * self.mixed.options.world_size for size in self._batch_sizes]
        ends = list(map(len, self._queues(place)))
        return StepPlaces(place.epoch, self._heads(place), self._taken(place), strides, ends)

    def step(self, place: Place) -> Step:
        heads = self._heads(place)
        _, bucket = min((own.item(0), bucket) for bucket, own in enumerate(heads) if len(own))
        queue, taken = self._queues(place)[bucket], list(self._taken(place))
        options = self.mixed.options._replace(shuffle=False, batch_size=self._batch_sizes[bucket])
        dealt = UniformOrder(len(queue), options).step(Place(place.epoch, taken[bucket]))
        taken[bucket] = dealt.after.position
        positions = (queue.item(draw.sample_index) for draw in dealt.draws)
        after = Place(place.epoch, sum(taken), tuple(taken))
        return Step(self.mixed.draws(place.epoch, positions), dealt.is_repeat, after)

    def substitutes(self, draw: Draw) -> Iterator[Draw]:
        """The other samples of the same source and bucket."""
        members, numbers = self.mixed.recipe.stream_of(draw.sample_index), self.table.numbers
        is_alike = numbers[as_index(members)] == numbers[draw.sample_index]
        return substitutes_among(among(members, is_alike), draw)

    def state(self) -> dict[str, Any]:
        buckets = self.table.buckets
        about = {
            "sizes": [list(size) for size in buckets.sizes],
            "frames": list(buckets.frames),
            "fps": buckets.fps,
            "num_samples": len(self.table.numbers),
            "members": self.table.checksum,
        }
        return {**self.mixed.state(), "buckets": about}

    def restored(self, state: Mapping[str, Any]) -> BucketedOrder:
        saved, own = state["buckets"], self.state()["buckets"]
        for name in ("sizes", "frames", "fps"):
            if saved.get(name) != own[name]:
                raise OptionError(
                    f"The state was saved for buckets with {name}={saved.get(name)}, but these "
                    f"have {name}={own[name]}. Use the same buckets, {AFRESH}"
                )
        if saved.get("num_samples") != own["num_samples"]:
            raise DatasetError(
                f"The state was saved for a dataset of {saved.get('num_samples')} samples, but "
                f"this one has {own['num_samples']}. Use the same dataset, {AFRESH}"
            )
        if saved.get("members") != own["members"]:
            raise DatasetError(
                "The samples fall into other buckets than when the state was saved: they have "
                "changed order, a video has changed or cannot be read, or a source has gained or "
                f"lost all its weight. Use the same datasets and weights, {AFRESH}"
            )
        return replace(self, mixed=self.mixed.restored(state))

    def can_reach(self, place: Place) -> bool:
        """Whether the counts of a loaded place fit its epoch."""
        taken, queues = self._taken(place), self._queues(place)
        return (len(taken), sum(taken)) == (len(queues), place.position) and all(
            0 <= count <= len(queue) for count, queue in zip(taken, queues, strict=True)
        )


@dataclass
class StepPlaces(Sequence[int]):
    """The positions of the remaining steps. They are counted at once, but sorted only if needed."""

    epoch: int
    heads: list[NDArray[np.uint32]]
    taken: tuple[int, ...]
    strides: list[int]
    ends: list[int]

    def __len__(self) -> int:
        return sum(map(len, self.heads))

    def __getitem__(self, step: int) -> int:  # type: ignore[override]
        return self.place(step).position

    def place(self, step: int) -> Place:
        """Where one of the steps begins."""
        head = self._sorted_heads[step]
        taken = tuple(
            min(start + stride * int(heads.searchsorted(head)), end)
            for heads, start, stride, end in zip(
                self.heads, self.taken, self.strides, self.ends, strict=True
            )
        )
        return Place(self.epoch, sum(taken), taken)

    @cached_property
    def _sorted_heads(self) -> NDArray[np.uint32]:
        return np.sort(np.concatenate(self.heads))
