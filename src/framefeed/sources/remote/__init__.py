"""Files behind URLs, through fsspec, which is imported at the first request."""

from framefeed.sources.remote.listing import glob_urls
from framefeed.sources.remote.remote_source import RemoteSource
from framefeed.sources.remote.urls import is_url, redact
