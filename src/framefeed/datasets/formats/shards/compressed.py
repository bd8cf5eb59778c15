from framefeed.datasets.formats.shards.tar import is_archive

__all__ = ["is_archive"]
