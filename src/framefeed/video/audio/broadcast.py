"""Time in MPEG-TS and MPEG-PS, which have no index, and whose clock may start again.

Where recordings were joined, the frames' times run on. The sound's must be moved to match.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, Self

import av
import numpy as np
from numpy.typing import NDArray

from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.index.display_order import NO_TIME
from framefeed.video.index.tables import VideoIndex

BROADCAST_FORMATS = ("mpegts", "mpeg")
_TICKS_PER_SECOND = 90_000  # for every stream
_INTERLEAVING_TICKS = 3 * _TICKS_PER_SECOND // 2  # how far sound may be stored from its picture


def running_on(packets: Iterable[av.Packet[Any]]) -> Iterator[av.Packet[Any]]:
    """A stream's packets from its start, with no frames to follow: each part after the last."""
    shift, ends = 0, deque[int](maxlen=2)  # two, because one may be corrupt
    for packet in packets:
        if packet.pts is not None:
            if ends and packet.pts + shift < min(ends) - _TICKS_PER_SECOND // 4:
                shift = ends[-1] - packet.pts
            packet.pts += shift
            ends.append(packet.pts + (packet.duration or 0))
        yield packet


class BroadcastClock:
    """Finds sound by the index of the frames, and keeps it on their clock."""

    @classmethod
    def of(cls, source: Source, index: VideoIndex | None) -> Self | None:
        """The clock of a file in one of these formats, or None."""
        if index is None or index.info.container not in BROADCAST_FORMATS or not index.demuxed:
            return None
        known = (index.offsets >= 0) & (index.seek_ticks != NO_TIME) & (index.packet_frames >= 0)
        return cls(source, index, known) if known.any() else None

    def __init__(self, source: Source, index: VideoIndex, known: NDArray[np.bool_]) -> None:
        self._offsets = index.offsets[known]
        ticks = index.ticks[index.packet_frames[known]]
        self._ticks = np.maximum.accumulate(ticks)
        restarts = np.flatnonzero(np.diff(index.seek_ticks[known]) < 0) + 1
        self._part_offsets = self._offsets[restarts]
        self._shifts = [0]  # by part: from its own clock to the running one
        if len(restarts):
            with Demuxer(source) as demuxer:
                video = demuxer.video_stream(index.info.stream_index)
                for at in restarts:
                    demuxer.seek(video, int(self._offsets[at]), in_bytes=True)
                    pts = getattr(next(demuxer.packets(video), None), "pts", None)
                    self._shifts.append(self._shifts[-1] if pts is None else int(ticks[at]) - pts)

    def offset_before(self, time: Fraction) -> int:
        """A byte offset from which the sound at `time` is still to come."""
        at = self._ticks.searchsorted(int(time * _TICKS_PER_SECOND) - _INTERLEAVING_TICKS)
        return int(self._offsets[max(int(at) - 1, 0)])

    def unbroken(self, packets: Iterable[av.Packet[Any]]) -> Iterator[av.Packet[Any]]:
        """The packets, with their times on the running clock."""
        shift = 0
        for packet in packets:
            if len(self._shifts) > 1 and packet.pts is not None:
                if packet.pos is not None and packet.pos >= 0:
                    shift = self._shift(packet.pos, packet.pts)
                packet.pts += shift
            yield packet

    def _shift(self, offset: int, pts: int) -> int:
        part = int(self._part_offsets.searchsorted(offset))
        expected = int(self._ticks[max(int(self._offsets.searchsorted(offset)) - 1, 0)]) - pts
        if abs(self._shifts[part] - expected) <= _INTERLEAVING_TICKS:
            return self._shifts[part]
        neighbours = self._shifts[max(part - 1, 0) : part + 2]
        return min(neighbours, key=lambda shift: abs(shift - expected))
