"""Epochs of one number of steps, for a host that counts them once and resumes by that count."""

from __future__ import annotations

from bisect import bisect_right

from framefeed.loading.order.ordering import step_places
from framefeed.loading.order.steps import Order, Place


class EvenEpochs:
    """The epochs of an order, end to end, cut into runs of as many steps as the first has.

    No batch is lost or changed: what one run has no room for begins the next.
    """

    def __init__(self, order: Order) -> None:
        self.order = order
        self.steps = self._count(0)
        self._starts = [0]  # the steps before each of the order's own epochs

    def _count(self, epoch: int) -> int:
        return len(self.order.step_positions(Place(epoch, 0)))

    def start(self, run: int) -> Place:
        """Where a run begins. Each earlier epoch is planned once, to count its steps."""
        step, starts = run * self.steps, self._starts
        if not step:
            return Place(0, 0)
        while starts[-1] <= step:
            starts.append(starts[-1] + self._count(len(starts) - 1))
        epoch = bisect_right(starts, step) - 1
        return step_places(self.order, epoch)(step - starts[epoch])
