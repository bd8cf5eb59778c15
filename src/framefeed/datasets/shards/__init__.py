"""WebDataset shards: tar archives in which adjacent members with one key form a sample."""

from framefeed.datasets.shards.dataset import ShardDataset
from framefeed.datasets.shards.fields import MemberFields

__all__ = ["MemberFields", "ShardDataset"]
