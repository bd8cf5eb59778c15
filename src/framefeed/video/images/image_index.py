"""The index of an image sequence, which rests on its first image alone."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from framefeed.backends import CodecSpec
from framefeed.errors import DamagedFrameError
from framefeed.sources import BufferSource, Source
from framefeed.video.images.image_movie import MovieTable, movie_table
from framefeed.video.images.image_sequence import ImageSequence
from framefeed.video.images.still import first_still
from framefeed.video.index.tables import Evidence, StreamInfo, VideoIndex

IMAGE_SEQUENCE = "image_sequence"
"""The container of a sequence, be it in separate files or stored as one."""


def images_of(source: Source, places: MovieTable | VideoIndex | None) -> Callable[[int], Source]:
    """A function from a frame to its image file, which the caller closes."""
    if isinstance(source, ImageSequence):
        return source.image
    assert places is not None
    return partial(_stored_image, source, places)


def _stored_image(source: Source, places: MovieTable | VideoIndex, frame: int) -> Source:
    name, size = f"{source.name}, image {frame}", int(places.sizes[frame])
    data = source.read(int(places.offsets[frame]), size)
    if len(data) < size:
        raise DamagedFrameError(f"{name}: the file is cut short. Fetch it again.")
    return BufferSource(data, name)


def index_of_images(source: Source) -> VideoIndex | None:
    """The index of an image sequence, or None for any other source.

    Separate files have no offsets, and each is taken to be as large as the first.
    """
    table = None
    if isinstance(source, ImageSequence):
        rate, count = source.rate, len(source)
    elif (table := movie_table(source)) is not None:
        rate, count = table.rate, len(table.sizes)
    else:
        return None
    picture, geometry, codec, size = first_still(source.name, images_of(source, table), count)
    spec = CodecSpec(codec, b"", picture.width, picture.height, picture.format.name)
    info = StreamInfo(
        container=IMAGE_SEQUENCE,
        stream_index=0,
        spec=spec._replace(colorspace=picture.colorspace, color_range=picture.color_range),
        geometry=geometry,
        time_base=1 / rate / rate.denominator,
        end_tick=count * rate.denominator,
        average_rate=rate,
        evidence=Evidence.PACKETS,
        audio_tracks=0,
        truncated=table is not None and int(table.offsets[-1] + table.sizes[-1]) > source.size,
        skippable=False,
    )
    frames = np.arange(count, dtype=np.int32)
    return VideoIndex(
        info,
        offsets=np.zeros(count, np.int64) if table is None else table.offsets,
        sizes=np.full(count, size, np.int32) if table is None else table.sizes,
        packet_frames=frames,
        frame_packets=frames,
        ticks=frames.astype(np.int64) * rate.denominator,
        entries=frames,
        entry_frames=frames,
    )
