"""Fast local copies of videos, made part by part as their frames are first needed."""

from framefeed.caching.copy_reader import CopyReader
from framefeed.caching.frame_cache import Cache
