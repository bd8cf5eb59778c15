"""The saved index of a dataset: its samples, and the packet tables of its videos."""

from framefeed.datasets.saved.index_paths import INDEX_NAME
from framefeed.datasets.saved.index_writing import merge_parts, save_part
from framefeed.datasets.saved.lookup import open_saved
