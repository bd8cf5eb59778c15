"""List files: text tables and JSON that name videos and their labels."""

from framefeed.datasets.lists.dataset import ListDataset

__all__ = ["ListDataset"]
