"""Lists in text, as rows: `path label` lines, CSV, TSV and JSON."""

from framefeed.datasets.formats.lists.list_formats import HMDB_SPLITS, LISTS, open_lists
