"""A `Feed` as the dataset, sampler and batch sampler that frameworks take a loader apart into.

Whatever loader they build from these parts still reads through the feed and its workers.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torch.utils.data import Dataset, DistributedSampler, SequentialSampler

from framefeed.datasets import Sample
from framefeed.integrations.torch.feed import Feed, Ticket


class FeedDataset(Dataset[Sample]):
    """The user's dataset, with its attributes, from which a ticket fetches a finished batch."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed

    def __len__(self) -> int:
        return len(self.feed.dataset)

    def __getitem__(self, index: int) -> Sample:
        return self.feed.dataset[index]

    def __getitems__(self, indices: list[int]) -> Any:
        if isinstance(indices, Ticket):
            return self.feed.read(indices)
        return [self[index] for index in indices]

    def __getattr__(self, name: str) -> Any:
        if name == "feed" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.feed.dataset, name)


class FeedSampler(DistributedSampler[int]):
    """Takes the epoch. Its base class tells Lightning that the ranks have their shares already."""

    def __init__(self, feed: Feed) -> None:
        self.data_source = FeedDataset(feed)

    def set_epoch(self, epoch: int) -> None:
        self.data_source.feed.set_sampler_epoch(epoch)

    def __iter__(self) -> Iterator[int]:
        for ticket in self.data_source.feed.tickets(resume=False):
            yield from ticket

    def __len__(self) -> int:
        feed = self.data_source.feed
        steps, options = len(feed), feed.options
        if options.buckets is not None:
            return feed.count_samples()
        return min(steps * options.batch_size, -(-len(feed.dataset) // options.world_size))


class FeedBatchSampler:
    """Lists an epoch's tickets.

    Lightning makes another with these arguments: with a `SequentialSampler` for `overfit_batches`,
    and without `drop_last` to predict.
    """

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        feed = sampler.data_source.feed.changed(drop_last=drop_last)
        self.feed: Feed = (
            feed.changed(shuffle=False) if type(sampler) is SequentialSampler else feed
        )
        self.sampler = FeedSampler(self.feed)
        self.batch_size, self.drop_last = batch_size, drop_last

    def set_epoch(self, epoch: int) -> None:
        self.feed.set_epoch(epoch)

    def __iter__(self) -> Iterator[Ticket]:
        return self.feed.tickets(resume=False)

    def __len__(self) -> int:
        return len(self.feed)


class NoTorchWorkers(int):
    """Zero, so that PyTorch starts no workers, but not few, so that Lightning asks for none."""

    def __lt__(self, other: int) -> bool:
        return False


def already_collated(batch: Any) -> Any:
    return batch
