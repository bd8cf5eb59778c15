"""An order that framefeed knows nothing of, added through the seam alone."""

from dataclasses import dataclass, replace

from framefeed import DatasetError
from framefeed.loading.order.steps import Draw, Place, Step


@dataclass(frozen=True)
class Staircase:
    """Batches of 1, 2, 3... samples, counting down from `top`, which each epoch lowers by one.

    Odd epochs take only one step. A sample that cannot be read is replaced by sample `top`.
    """

    length: int
    seed: int
    top: int

    def step_positions(self, place):
        starts = [0] if place.epoch % 2 else [n * (n + 1) // 2 for n in range(self.length)]
        return [start for start in starts if place.position <= start < self.length]

    def step(self, place):
        epoch, position = place.epoch, place.position
        stop = [*self.step_positions(place), self.length][1]
        indices = [(self.top - epoch - each) % self.length for each in range(position, stop)]
        draws = [Draw(self.seed, epoch, index) for index in indices]
        return Step(draws, [False] * len(draws), Place(epoch, stop))

    def substitutes(self, draw):
        yield draw._replace(sample_index=self.top)

    def state(self):
        return {"stairs": self.length, "top": self.top}

    def restored(self, state):
        if state["stairs"] != self.length:
            raise DatasetError("These are other stairs.")
        return replace(self, top=state["top"])


class Stairs(list):
    """Samples that are read in a `Staircase`."""

    def __init__(self, samples, top):
        super().__init__(samples)
        self.top = top

    def framefeed_order(self, options):
        return Staircase(len(self), options.seed, self.top)
