"""A loader's progress as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from framefeed.errors import DatasetError, OptionError
from framefeed.loading.order.steps import Order, Place

_VERSION = 1
_TYPES = {"dataset_length": int, "seed": int, "shuffle": bool, "epoch": int, "position": int}


def save_state(order: Order, place: Place) -> dict[str, Any]:
    values = order.length, order.seed, order.shuffle, *place
    return {"version": _VERSION, **dict(zip(_TYPES, values, strict=True))}


def load_state(state: Any, order: Order) -> tuple[Order, Place]:
    """`order` with the saved seed and shuffling, and the place to go on from."""
    advice = "Pass what Loader.state_dict() returned."
    if not isinstance(state, Mapping) or "version" not in state:
        raise OptionError(f"This is not a loader's state: {state!r:.200}. {advice}")
    if state["version"] != _VERSION:
        raise OptionError(
            f"The loader's state has version {state['version']!r}, but this framefeed reads "
            f"version {_VERSION}. Upgrade framefeed."
        )
    for name, kind in _TYPES.items():
        if type(state.get(name)) is not kind:
            raise OptionError(f"The loader's state has no valid {name!r}. {advice}")
    if state["dataset_length"] != order.length:
        raise DatasetError(
            f"The state was saved for a dataset of {state['dataset_length']:,} samples, but this "
            f"one has {order.length:,}. Use the same dataset, or start afresh with set_epoch()."
        )
    place = Place(state["epoch"], state["position"])
    if place.epoch < 0 or not 0 <= place.position <= order.length:
        raise OptionError(f"The loader's state is at an impossible {place}. {advice}")
    return replace(order, seed=state["seed"], shuffle=state["shuffle"]), place
