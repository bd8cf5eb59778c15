"""Lists and tables that name videos: text tables, JSON, Parquet and tables in memory."""

from framefeed.datasets.formats.lists.list_formats import HMDB_SPLITS, LISTS, open_lists
