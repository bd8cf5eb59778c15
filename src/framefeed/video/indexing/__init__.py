"""Builds an index from the cheapest evidence that the stream's content allows."""

from __future__ import annotations

from framefeed.sources import Source
from framefeed.video.index import Evidence, VideoIndex
from framefeed.video.indexing.from_header import index_from_header
from framefeed.video.indexing.from_packets import index_from_packets

__all__ = ["build_index"]


def build_index(
    source: Source, stream_index: int | None = None, at_least: Evidence = Evidence.HEADER
) -> VideoIndex:
    """Index a stream, or the one that a player would show."""
    index = index_from_header(source, stream_index) if at_least == Evidence.HEADER else None
    if index is None:
        index = index_from_packets(source, stream_index, decode=at_least == Evidence.DECODE)
    return index
