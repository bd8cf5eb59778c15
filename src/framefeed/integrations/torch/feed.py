"""`Feed`: the loader behind `DataLoader`, whose steps are listed first and read when asked for."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from framefeed._support.arguments import whole
from framefeed._support.warning import warn
from framefeed.datasets import Mix, Sample
from framefeed.integrations.torch.callers import (
    is_accelerate_loading,
    is_trainer_running,
    lightning_goes_on,
    lightning_ranks,
    recount_in_lightning,
)
from framefeed.integrations.torch.even_epochs import EvenEpochs
from framefeed.integrations.torch.renaming import Keys
from framefeed.loading.batch import Batch
from framefeed.loading.loader import Loader
from framefeed.loading.order.frameworks import accelerate_state
from framefeed.loading.order.ordering import order_for
from framefeed.loading.order.steps import OrderOptions, Place
from framefeed.loading.reading.result import PER_VIDEO
from framefeed.loading.samplers import SamplerLike


class Ticket(list[int]):
    """The sample indices of one step, as a batch sampler gives them, and where that step lies."""

    place: Place
    options: OrderOptions


@dataclass(eq=False)
class _Progress:
    """What Accelerate reads of the loader that is running."""

    end_of_dataloader: bool = False
    remainder: int = -1  # the samples of the last step over all ranks; 0 if it is full


class Feed(Loader):
    """A `Loader` whose loops each start an epoch, keep their own place, and give dicts."""

    _host_ranks = staticmethod(lightning_ranks)

    def __init__(
        self, dataset: Sequence[Sample], sampler: SamplerLike, keys: Keys, **options: Any
    ) -> None:
        self._follows_accelerate = options.get("device") is None
        if self._follows_accelerate:
            options["device"] = "cpu"
        self._gives_annotations = "annotations" in keys
        super().__init__(dataset, sampler, **options)
        self._keys = keys
        self._is_epoch_named = False  # since a state was loaded
        self._last_batch_ends_epoch = False
        self._ahead_by = self._ahead_since = 0
        self._even: EvenEpochs | None = None
        self._is_next_loop_even = False

    @property
    def options(self) -> OrderOptions:
        return self._options

    def changed(self, **changes: Any) -> Self:
        """This feed with other options of its order; a copy, if they do differ."""
        options = self._options._replace(**changes)
        if options == self._options:
            return self
        other = copy.copy(self)
        other._options = options
        other._job = replace(self._job, order=order_for(self.dataset, options))
        return other

    def __len__(self) -> int:
        steps = super().__len__()
        return self._even_epochs().steps if self._needs_even_epochs() else steps

    def _needs_even_epochs(self) -> bool:
        """Trainer takes all epochs to have as many steps, which those of a bucketed mix do not."""
        has_buckets = self._options.buckets is not None
        return has_buckets and isinstance(self.dataset, Mix) and is_trainer_running()

    def _even_epochs(self) -> EvenEpochs:
        if self._even is None or self._even.order is not self._job.order:
            self._even = EvenEpochs(self._job.order)
        return self._even

    def count_samples(self) -> int:
        """How many samples this rank reads in this epoch, found by going through its steps."""
        order, place, count = self._job.order, Place(self.epoch, 0), 0
        while self._steps_left(place):
            draws, _, place = order.step(place)
            count += len(draws)
        return count

    def set_epoch(self, epoch: int) -> None:
        if whole("epoch", epoch, 0) != self.epoch or not self._just_loaded:
            self._place, self._just_loaded = Place(int(epoch), 0), False
        self._is_epoch_named = True
        self._is_next_loop_even = not self._just_loaded and self._needs_even_epochs()

    def set_sampler_epoch(self, epoch: int) -> None:
        """`set_epoch` by a framework's count.

        With `max_steps`, Lightning may go on with a restored epoch under the next one's number, and
        it is one ahead from then on.
        """
        if epoch < self._ahead_since:  # another run
            self._ahead_by = self._ahead_since = 0
        is_restored = self._just_loaded and not self._is_epoch_named
        if is_restored and (goes_on := lightning_goes_on()) is not None:
            own = self.epoch + (self._place.position > 0 and not goes_on)
            self._ahead_by, self._ahead_since = max(epoch - own, 0), epoch
            if goes_on:
                epoch = own + self._ahead_by
        self.set_epoch(epoch - self._ahead_by)
        if self._options.buckets is not None:  # the epochs of a mix then differ in their steps
            recount_in_lightning(len(self))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._is_epoch_named, self._last_batch_ends_epoch = False, is_accelerate_loading()

    def tickets(self, *, resume: bool) -> Iterator[Ticket]:
        """One loop. Without `resume` it lists the whole epoch, for a caller that skips by count."""
        accelerate = accelerate_state()
        # Accelerate gathers batches of one size and cuts the repeats off their end.
        self._find_rank("blocks" if accelerate else "cards" if torch.is_grad_enabled() else "once")
        order, options = self._job.order, self._options
        if self._is_next_loop_even:
            even = self._even_epochs()
            place, count = even.start(self.epoch), even.steps
        else:
            place = self._first_place(resume)
            count = self._steps_left(place)
        self._place, self._just_loaded, self._is_next_loop_even = place, False, False
        with _announced(accelerate) as progress:
            for left in reversed(range(count)):
                while not order.step_positions(place):  # only an even loop goes into another epoch
                    place = Place(place.epoch + 1, 0)
                step = order.step(place)
                if not left:
                    size = options.batch_size if options.buckets is None else len(step.draws)
                    full = size * options.world_size
                    progress.end_of_dataloader = True
                    progress.remainder = (step.after.position - place.position) % full
                ticket = Ticket(draw.sample_index for draw in step.draws)
                ticket.place, ticket.options = place, options
                yield ticket
                place = step.after
        if not order.step_positions(place):
            self._place = Place(place.epoch + 1, 0)
        self._skip_limit.raise_error()

    def _first_place(self, resume: bool) -> Place:
        epoch, position, _ = self._place
        # A state from an epoch's last batch leaves an empty loop, but not by Accelerate's count.
        may_go_on = (self._last_batch_ends_epoch or not resume) and not self._is_epoch_named
        if position and (
            not self._just_loaded or (may_go_on and not self._steps_left(self._place))
        ):
            return Place(epoch + 1, 0)
        return self._place if resume else Place(epoch, 0)

    def read(self, ticket: Ticket) -> dict[str, Any]:
        self._reorder(**ticket.options._asdict())
        self._place = ticket.place
        batch = self._next_batch()
        if self._skip_limit.ranks_agree and not self._job.order.step_positions(self._place):
            self._skip_limit.raise_error()  # Lightning and Trainer ask for nothing after this batch
        if ticket.options.dealing == "once" and batch.is_repeat.any():
            warn(
                "This rank has fewer samples than steps, so it evaluates one that another rank "
                'has too. Leave out what batch["is_repeat"] marks, or use a larger batch_size.'
            )
        if self._follows_accelerate and (accelerate := accelerate_state()):
            batch = batch.to_torch(accelerate.PartialState().device)
        return self._keys.select(self._values(batch))

    def _values(self, batch: Batch) -> dict[str, Any]:
        has_sources = self._keys.are_chosen or isinstance(self.dataset, Mix)
        has_repeats = self._keys.are_chosen or self._options.world_size > 1
        return {name: getattr(batch, name) for name in (*PER_VIDEO, "fields", "annotations")} | {
            "label": _unless_absent(batch.labels),
            "key": _unless_absent(batch.keys),
            "sample_index": batch.sample_indices,
            "dataset_index": batch.dataset_indices if has_sources else None,
            "is_repeat": batch.is_repeat if has_repeats else None,
        }


def _unless_absent(column: Any) -> Any:
    is_absent = isinstance(column, list) and column and all(each is None for each in column)
    return None if is_absent else column


@contextmanager
def _announced(accelerate: Any) -> Iterator[_Progress]:
    """Make a loop Accelerate's innermost, for `accumulate` and `gather_for_metrics`."""
    progress = _Progress()
    if accelerate is None:
        yield progress
        return
    state = accelerate.GradientState()
    state.dataloader_references += [progress]
    try:
        yield progress
    finally:
        if state.initialized:
            loops = state.dataloader_references
            state.dataloader_references = [each for each in loops if each is not progress]
