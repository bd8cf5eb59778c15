"""The times of a transcoded video's frames, in a form that MP4 can store."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import av
import numpy as np

from framefeed.errors import VideoError
from framefeed.video.index.tables import VideoIndex

_MIN_TIMESCALE = 90_000
_MAX_OFFSET = 2**31 - 1  # between two of a frame's times; the tables hold 32 bits


class FrameTimes:
    """The times to write. They count from the first frame, and are exact wherever MP4 allows.

    Frames that share a time are set one tick apart, since in MP4 the times give the order.
    `reordering` is how many frames apart a frame's decoding and showing may be.
    """

    def __init__(self, name: str, index: VideoIndex, reordering: int) -> None:
        ticks = np.append(index.ticks, index.info.end_tick) - index.ticks[0]
        common = int(np.gcd.reduce(ticks)) or 1
        ticks, unit = ticks // common, index.info.time_base * common
        earlier = ticks[np.maximum(np.arange(len(ticks)) - reordering, 0)]
        longest = int((ticks - earlier).max()) * unit
        exact = unit.denominator * -(-_MIN_TIMESCALE // unit.denominator)
        for timescale in (exact, _MIN_TIMESCALE, 1000):
            if max(float(longest), 2) * timescale + len(ticks) < _MAX_OFFSET:
                break
        else:
            raise VideoError(
                f"{name}: its frames are up to {float(longest):,.0f} s apart, which MP4 cannot "
                "store. Pack it without transcoding."
            )
        self.time_base = Fraction(1, timescale)
        numbers = np.arange(len(ticks))
        scaled = np.rint(ticks * float(unit * timescale)).astype(np.int64)
        self._ticks = np.maximum.accumulate(scaled - numbers) + numbers

    def stamp(self, packet: av.Packet[Any], *, last: bool) -> None:
        """Replace the frame numbers that an encoder gave a packet as its times."""
        ticks = self._ticks
        assert packet.pts is not None and packet.dts is not None
        # Readers take the duration of the last packet for that of the last frame.
        lasting = len(ticks) - 2 if last else packet.pts
        packet.duration = int(ticks[lasting + 1] - ticks[lasting])
        packet.dts = int(ticks[packet.dts] if packet.dts >= 0 else packet.dts * ticks[1])
        packet.pts = int(ticks[packet.pts])
        packet.time_base = self.time_base

    def matches(self, index: VideoIndex) -> bool:
        """Whether a written file shows every frame at its time."""
        same_unit = index.info.time_base == self.time_base
        return same_unit and np.array_equal(index.ticks - index.ticks[0], self._ticks[:-1])
