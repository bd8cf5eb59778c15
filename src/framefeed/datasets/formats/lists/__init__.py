"""List files: text tables and JSON that name videos and their labels."""

from framefeed.datasets.formats.lists.list_dataset import ListDataset
