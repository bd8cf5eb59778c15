"""The one place where an order is chosen. Like the `Order` protocol, it is not public."""

from __future__ import annotations

from collections.abc import Sized
from typing import Protocol, runtime_checkable

from framefeed.loading.order.steps import Order, OrderOptions
from framefeed.loading.order.uniform import UniformOrder


@runtime_checkable
class HasOrder(Protocol):
    """A dataset that is to be read in an order of its own."""

    def framefeed_order(self, options: OrderOptions) -> Order: ...


def order_for(dataset: Sized, options: OrderOptions) -> Order:
    """The order in which `Loader` and `read_clips` read a dataset."""
    # Only the class is asked: a wrapper that forwards attributes may number its samples otherwise.
    if issubclass(type(dataset), HasOrder) and isinstance(dataset, HasOrder):
        return dataset.framefeed_order(options)
    return UniformOrder(len(dataset), options)
