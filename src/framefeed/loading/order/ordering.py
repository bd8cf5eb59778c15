"""The one place where an order is chosen, saved and restored. Like `Order`, it is not public."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, Protocol, runtime_checkable

from framefeed.datasets import Dataset, Sample
from framefeed.datasets.dataset import Mix, SampleList, samples_of, with_methods
from framefeed.datasets.fingerprints import PROBES, Fingerprint, agree
from framefeed.errors import DatasetError, OptionError
from framefeed.loading.order.bucketed import BucketedOrder, StepPlaces
from framefeed.loading.order.mixed import MixedOrder
from framefeed.loading.order.steps import AFRESH, Order, OrderOptions, Place
from framefeed.loading.order.uniform import UniformOrder

_PLAIN_VERSION = 1
_MIXED_VERSION = 2  # with a mix or buckets, which a reader of version 1 must refuse
_ADVICE = "Pass what Loader.state_dict() returned."


@runtime_checkable
class HasOrder(Protocol):
    """A dataset that is to be read in an order of its own."""

    def framefeed_order(self, options: OrderOptions) -> Order: ...


def order_for(dataset: Sized, options: OrderOptions) -> Order:
    """The order in which `Loader` and `read_clips` read `samples_of(dataset)`."""
    if (table := options.buckets) is not None:
        return BucketedOrder(MixedOrder(table.recipe, options), table)
    if isinstance(dataset, Mix):
        return MixedOrder(dataset.recipe, options)
    # Only the class is asked: a wrapper that forwards attributes may number its samples otherwise.
    if issubclass(type(dataset), HasOrder) and isinstance(dataset, HasOrder):
        return dataset.framefeed_order(options)
    return UniformOrder(len(dataset), options)


def step_places(order: Order, epoch: int) -> Callable[[int], Place]:
    """A function that says where a step of an epoch begins, given its number."""
    positions = order.step_positions(Place(epoch, 0))
    if isinstance(positions, StepPlaces):
        return positions.place
    return lambda step: Place(epoch, positions[step])


class Checkpoints:
    """Saves and loads the states of a loader of one dataset."""

    def __init__(self, dataset: Sequence[Sample]) -> None:
        self._samples = samples_of(dataset)
        self._fingerprints: dict[int, Fingerprint] = {}  # by epoch, as a list may change between
        self._unmarked: Place | None = None  # of a loaded state that had no fingerprint

    def save(self, order: Order, place: Place) -> dict[str, Any]:
        own = order.state()
        state = {"version": _version(own), **own, "epoch": place.epoch, "position": place.position}
        if place.taken:
            state["taken"] = list(place.taken)
        if place != self._unmarked and self._rests_on_samples(own, place):
            if place.epoch not in self._fingerprints:
                self._fingerprints = {place.epoch: self._fingerprint()}
            state["samples"] = dict(self._fingerprints[place.epoch])
        return state

    def _rests_on_samples(self, state: Mapping[str, Any], place: Place) -> bool:
        """Whether a state is to hold a fingerprint.

        Between epochs, a plain loader has nothing left that depends on the samples' order. Nor
        does it ask a user's own class for samples, which may be slow or random.
        """
        is_known = isinstance(self._samples, Dataset) or self._is_list
        return _version(state) == _MIXED_VERSION or (is_known and place.position > 0)

    @property
    def _is_list(self) -> bool:
        return type(self._samples) in (list, tuple, SampleList)

    def _fingerprint(self) -> Fingerprint:
        return with_methods(self._samples).fingerprint(PROBES)

    def load(self, state: Any, order: Order) -> tuple[Order, Place]:
        """The order and the place with which a loader that has `order` goes on from `state`."""
        own = order.state()
        _check_form(state, own)
        order = order.restored(state)
        place = Place(state["epoch"], state["position"], tuple(state.get("taken", ())))
        is_possible = place.epoch >= 0 and 0 <= place.position <= order.length
        if not is_possible or (isinstance(order, BucketedOrder) and not order.can_reach(place)):
            raise OptionError(f"The loader's state is at an impossible {place}. {_ADVICE}")
        if "samples" in state and self._rests_on_samples(own, place):
            found = self._fingerprint()
            if not agree(state["samples"], found):
                raise DatasetError(
                    "The dataset's samples have changed order, or are others, since the state was "
                    f"saved, so some would come twice and some never. Use the same dataset, "
                    f"{AFRESH} If they were only renamed, delete the state's entry 'samples'."
                )
            self._fingerprints = {place.epoch: found}
        self._unmarked = None if "samples" in state else place
        return order, place


def _version(state: Mapping[str, Any]) -> int:
    return _MIXED_VERSION if "mix" in state else _PLAIN_VERSION


def _kind(state: Mapping[str, Any]) -> str:
    if "buckets" in state:
        return "buckets"
    return "a mix, without buckets" if "mix" in state else "neither a mix nor buckets"


def _check_form(state: Any, own: Mapping[str, Any]) -> None:
    """Refuse a state that lacks what an order with the state `own` needs."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise OptionError(f"This is not a loader's state: {state!r:.200}. {_ADVICE}")
    if state["version"] != _version(state):
        raise OptionError(
            f"The loader's state has version {state['version']!r}, but this framefeed reads "
            f"version {_PLAIN_VERSION}, and {_MIXED_VERSION} for mixes and buckets. Upgrade "
            "framefeed."
        )
    if _kind(state) != _kind(own):
        raise OptionError(
            f"The state was saved by a loader with {_kind(state)}, but this one has {_kind(own)}. "
            f"Make the loader as it was, {AFRESH}"
        )
    optional: dict[str, Any] = {"taken": [], "samples": {}}
    for name, value in {**own, **optional, "epoch": 0, "position": 0}.items():
        found: Any = state.get(name, optional.get(name))
        if type(found) is not type(value) or (name == "taken" and {*map(type, found)} - {int}):
            raise OptionError(f"The loader's state has no valid {name!r}. {_ADVICE}")
