"""The `Order` protocol, which says what each step of training reads, and the values it deals in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from framefeed.loading.order.randomness import hash_numbers

if TYPE_CHECKING:
    from framefeed.loading.order.bucket_table import BucketTable

AFRESH = "or start afresh with set_epoch()."
"""How the refusal of a state ends."""


class Place(NamedTuple):
    """A point in training: `position` samples of the epoch are delivered, over all ranks."""

    epoch: int
    position: int
    taken: tuple[int, ...] = ()
    """With buckets, how many of those each has given, since that depends on the batch sizes."""


class Draw(NamedTuple):
    """One reading of a sample. Its random choices depend on these three numbers alone."""

    seed: int
    epoch: int
    sample_index: int

    def rng(self) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(hash_numbers(*self)))


class Step(NamedTuple):
    """One rank's batch of one or more samples, and the place that all ranks reach with it."""

    draws: list[Draw]
    is_repeat: list[bool]
    after: Place


Dealing: TypeAlias = Literal["cards", "blocks", "once"]
"""How the samples of a step are shared out among the ranks.

"cards" deals them in turn, and evens out the last step with repeats. "blocks" gives each rank a
run of them, so that batches gathered by rank are in order and end with the repeats. "once" is
"cards" without the repeats, unless a rank would then have fewer samples than steps.
"""


class OrderOptions(NamedTuple):
    """The arguments of `Loader` that bear on the order, already checked."""

    seed: int
    shuffle: bool
    batch_size: int
    drop_last: bool = False
    rank: int = 0
    world_size: int = 1
    dealing: Dealing = "cards"
    buckets: BucketTable | None = None


class Order(Protocol):
    """Which samples a rank reads at each step of each epoch.

    An order never changes, and its answers depend only on the arguments: the loader asks ahead of
    training, asks again after a failure, and pickles the order for its workers.
    """

    @property
    def length(self) -> int:
        """The position at the end of an epoch."""

    def step_positions(self, place: Place) -> Sequence[int]:
        """Where each step that is left of the epoch begins, which is the same on all ranks.

        This is asked before every step, so it should be as cheap as a range or a slice.
        """

    def step(self, place: Place) -> Step:
        """The next batch from a place that has steps left. Batches may differ in size."""

    def substitutes(self, draw: Draw) -> Iterator[Draw]:
        """What `on_error="replace"` tries, in turn, in place of a sample that cannot be read."""

    def state(self) -> dict[str, Any]:
        """What a saved state holds of this order, as small JSON that is equal on all ranks.

        The keys "version", "epoch", "position", "taken" and "samples" are the loader's.
        """

    def restored(self, state: Mapping[str, Any]) -> Order:
        """The order that goes on from a state, or an error that says why this one cannot.

        `state` is known to have the keys of `state()`, with values of the same types.
        """
