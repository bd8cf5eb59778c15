"""The one place where an order is chosen, saved and restored. Like `Order`, it is not public."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from typing import Any, Protocol, runtime_checkable

from framefeed.errors import OptionError
from framefeed.loading.order.steps import Order, OrderOptions, Place
from framefeed.loading.order.uniform import UniformOrder

_STATE_VERSION = 1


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


def save_state(order: Order, place: Place) -> dict[str, Any]:
    return {"version": _STATE_VERSION, **order.state(), **place._asdict()}


def load_state(state: Any, order: Order) -> tuple[Order, Place]:
    """The order and the place with which a loader that has `order` goes on from `state`."""
    advice = "Pass what Loader.state_dict() returned."
    if not isinstance(state, Mapping) or "version" not in state:
        raise OptionError(f"This is not a loader's state: {state!r:.200}. {advice}")
    if state["version"] != _STATE_VERSION:
        raise OptionError(
            f"The loader's state has version {state['version']!r}, but this framefeed reads "
            f"version {_STATE_VERSION}. Upgrade framefeed."
        )
    for name, own in save_state(order, Place(0, 0)).items():
        if type(state.get(name)) is not type(own):
            raise OptionError(f"The loader's state has no valid {name!r}. {advice}")
    order, place = order.restored(state), Place(state["epoch"], state["position"])
    if place.epoch < 0 or not 0 <= place.position <= order.length:
        raise OptionError(f"The loader's state is at an impossible {place}. {advice}")
    return order, place
