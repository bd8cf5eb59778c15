"""Builds an index from the cheapest evidence that the stream's content allows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from framefeed.errors import NoVideoStreamError
from framefeed.sources import Source
from framefeed.video.images.animated_webp import index_of_animation
from framefeed.video.images.image_index import index_of_images
from framefeed.video.index.from_header import index_from_header
from framefeed.video.index.from_packets import index_from_packets
from framefeed.video.index.tables import Evidence, VideoIndex


def build_index(
    source: Source, stream_index: int | None = None, at_least: Evidence = Evidence.HEADER
) -> VideoIndex:
    """Index a stream, or the one that a player would show."""
    images = index_of_images(source)
    quick = None if images else index_from_header(source, stream_index)
    if quick is not None and at_least == Evidence.HEADER:
        return quick
    if (images := images or index_of_animation(source)) is not None:
        if stream_index not in (None, 0):
            raise NoVideoStreamError(
                f"{source.name}: a sequence of images has no stream {stream_index}. Leave "
                "stream_index out."
            )
        return images
    index = index_from_packets(source, stream_index, decode=at_least == Evidence.DECODE)
    if quick is None or not np.array_equal(quick.ticks, index.ticks):
        return index
    info = replace(  # what the header knows and the demuxer does not always pass on
        index.info,
        end_tick=quick.info.end_tick,
        average_rate=quick.info.average_rate,
        truncated=quick.info.truncated,
    )
    return replace(index, info=info)
