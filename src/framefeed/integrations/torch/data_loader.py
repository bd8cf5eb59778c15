"""`DataLoader`: `Loader` with PyTorch's habits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import torch

from framefeed.datasets import Sample
from framefeed.errors import OptionTypeError
from framefeed.integrations.torch.feed import Feed
from framefeed.integrations.torch.parts import (
    FeedBatchSampler,
    FeedSampler,
    NoTorchWorkers,
    already_collated,
)
from framefeed.integrations.torch.renaming import Keys
from framefeed.loading.reading.result import Skipped
from framefeed.loading.samplers import SamplerLike

_TORCH_ARGUMENTS = {
    "num_workers": "Pass workers= instead, or leave it out to use this rank's share of the cores.",
    "persistent_workers": "Leave it out, because its workers always persist.",
    "pin_memory": "Leave it out, or pass device= to get the batches there.",
    "prefetch_factor": "Pass prefetch=, the number of batches that are read ahead in all.",
    "generator": "Pass seed= instead.",
    "collate_fn": 'Pass collate="list" or rename=, or give a ClipDataset to PyTorch\'s DataLoader.',
}


class _FeedLoader(torch.utils.data.DataLoader[Any]):
    """All of `DataLoader` but its arguments, so that Lightning can rebuild it from its parts."""

    _is_accelerate_prepared = True  # `prepare` must not share the batches out a second time
    use_stateful_dataloader = True  # so that Accelerate's `save_state` holds the place

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        # Lightning calls the class again with PyTorch's arguments. Python does not go on to
        # `DataLoader.__init__` with an instance of its base.
        if hasattr(batches := options.get("batch_sampler"), "feed"):
            return _FeedLoader(batches)
        return super().__new__(cls)

    def __init__(self, batches: Any) -> None:
        self._feed: Feed = batches.feed
        sampler = batches.sampler
        super().__init__(sampler.data_source, batch_sampler=batches, collate_fn=already_collated)
        vars(self).update(  # PyTorch refuses these beside a batch sampler
            sampler=sampler,
            batch_size=batches.batch_size,
            drop_last=batches.drop_last,
            num_workers=NoTorchWorkers(),
        )

    def __iter__(self) -> Iterator[dict[str, Any]]:  # type: ignore[override]
        tickets: Any = self.batch_sampler  # to predict, Lightning wraps it to record the indices
        if isinstance(tickets, FeedBatchSampler):
            tickets = self._feed.tickets(resume=True)
        for ticket in tickets:
            yield self._feed.read(ticket)

    def __len__(self) -> int:
        """The number of steps in a whole epoch, which is the same on every rank."""
        return len(self._feed)

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next if a loop has just run to its end."""
        return self._feed.epoch

    @property
    def skipped(self) -> list[Skipped]:
        """The `sample_index`, `key` and `error` of each sample skipped or replaced so far."""
        return self._feed.skipped

    @property
    def stats(self) -> dict[str, float]:
        """Totals over the delivered batches, as in `Loader.stats`."""
        return self._feed.stats

    def set_epoch(self, epoch: int) -> None:
        """Choose the next loop's epoch. Naming that of a state just loaded keeps its place."""
        self._feed.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The progress so far, as small JSON, which a `Loader` can load too."""
        return self._feed.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop give exactly the samples that were left of the saved epoch."""
        self._feed.load_state_dict(state)

    def close(self) -> None:
        """End the workers. Batches stay valid, and another loop would start new workers."""
        self._feed.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._feed).replace("Loader", "DataLoader", 1)


class DataLoader(_FeedLoader):
    """`Loader` as a PyTorch `DataLoader`, which Lightning, Trainer and Accelerate can drive.

        loader = DataLoader(dataset, RandomClip(16), transform=[CenterCrop(224)], batch_size=32)
        for batch in loader:
            train(batch["frames"], batch["label"])

    Every loop starts an epoch afresh, except the first after `load_state_dict`. Each rank gets its
    own share, whenever the loader was made. A loop without gradients gives every sample once over
    the ranks; under Accelerate, `gather_for_metrics` does.

    A batch is a dict with `ClipDataset`'s keys, and `is_repeat` if there are several ranks.
    That of a `mix` also has `dataset_index`.

    Args:
        rename: Keeps only these keys, under new names, such as `{"frames": "pixel_values"}`.
        extras: Add `fields` and `annotations`, as lists by sample.
        options: Those of `Loader`, with its defaults, so `shuffle` is True. Without `device`,
            tensors are on Accelerate's device if there is an `Accelerator`, or else on the CPU.
    """

    def __init__(
        self,
        dataset: Sequence[Sample],
        sampler: SamplerLike = None,
        *,
        rename: Mapping[str, str] | None = None,
        extras: bool = False,
        **options: Any,
    ) -> None:
        for name, advice in _TORCH_ARGUMENTS.items():
            if name in options:
                raise OptionTypeError(f"framefeed's DataLoader has no {name}. {advice}")
        feed = Feed(dataset, sampler, Keys(rename, extras, ["is_repeat"]), **options)
        order = feed.options
        super().__init__(FeedBatchSampler(FeedSampler(feed), order.batch_size, order.drop_last))
