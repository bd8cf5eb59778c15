"""The saved index of a dataset: its samples, and the packet tables of its videos."""

from framefeed.datasets.saved.opening import open_saved
from framefeed.datasets.saved.places import INDEX_NAME
from framefeed.datasets.saved.writing import merge_parts, save_part

__all__ = ["INDEX_NAME", "merge_parts", "open_saved", "save_part"]
