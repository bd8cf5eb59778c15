"""WebDataset shards: tar archives in which adjacent members with one key form a sample."""

from framefeed.datasets.formats.shards.fields import MemberFields
from framefeed.datasets.formats.shards.shard_dataset import ShardDataset
