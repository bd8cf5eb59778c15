"""A stream's packets in the form that hardware decoders take."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

from framefeed.bitstream import syntax_for
from framefeed.bitstream.nal import NalSyntax
from framefeed.errors import DamagedFrameError
from framefeed.sources import Source
from framefeed.video.decoding.feeds import open_feed
from framefeed.video.index.tables import VideoIndex


def access_units(source: Source, index: VideoIndex) -> Iterator[bytes]:
    """Every packet in decode order; H.264 and H.265 as Annex B, keyframes with their headers."""
    spec = index.info.spec
    syntax = syntax_for(spec.codec, spec.extradata)
    entries = set(index.entries.tolist())
    records = {at: record for at, kind, record in index.info.side_data if kind == "new_extradata"}
    with closing(open_feed(source, index)) as feed:
        for number, (data, start, end) in enumerate(feed.read(range(len(index.sizes)))):
            packet = data[start:end]
            if number in records:
                syntax.configure(records[number])
            if packet and isinstance(syntax, NalSyntax):
                packet = syntax.annex_b(packet, with_headers=number == 0 or number in entries)
            if not packet:
                raise DamagedFrameError(
                    f"{source.name}: packet {number} is damaged or missing. get_frames_at() can "
                    "still read the frames that do not depend on it."
                )
            yield packet
