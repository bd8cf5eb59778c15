"""A loader's progress as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from framefeed.errors import OptionError
from framefeed.loading.order.steps import Order, Place

_VERSION = 1


def save_state(order: Order, place: Place) -> dict[str, Any]:
    return {"version": _VERSION, **order.state(), **place._asdict()}


def load_state(state: Any, order: Order) -> tuple[Order, Place]:
    """The order and the place with which a loader that has `order` goes on from `state`."""
    advice = "Pass what Loader.state_dict() returned."
    if not isinstance(state, Mapping) or "version" not in state:
        raise OptionError(f"This is not a loader's state: {state!r:.200}. {advice}")
    if state["version"] != _VERSION:
        raise OptionError(
            f"The loader's state has version {state['version']!r}, but this framefeed reads "
            f"version {_VERSION}. Upgrade framefeed."
        )
    for name, own in save_state(order, Place(0, 0)).items():
        if type(state.get(name)) is not type(own):
            raise OptionError(f"The loader's state has no valid {name!r}. {advice}")
    order, place = order.restored(state), Place(state["epoch"], state["position"])
    if place.epoch < 0 or not 0 <= place.position <= order.length:
        raise OptionError(f"The loader's state is at an impossible {place}. {advice}")
    return order, place
