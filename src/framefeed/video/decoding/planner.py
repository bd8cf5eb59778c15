"""Turns wanted frames into runs of packets. Pure: it reads and decodes nothing."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from framefeed.video.index.tables import Evidence, VideoIndex

_LEAST_SHARE = 0.35  # of the longest run; with less to do, a thread is of more use inside a decoder
_PIECES_PER_THREAD = 8


class Run(NamedTuple):
    """Decoding the packets from `start`, an entry, up to `stop` yields `frames`."""

    start: int
    stop: int
    frames: list[int]


def plan(index: VideoIndex, frames: Sequence[int]) -> list[Run]:
    """One run for each entry that `frames`, sorted and distinct, depend on.

    A frame shown before an entry belongs to the entry before, even if it is stored after.
    """
    # Memory views, because for a few frames each NumPy call costs more than this whole loop.
    packets, entries, firsts = index.frame_packets.data, index.entries.data, index.entry_frames.data
    may_have_fields = index.info.evidence == Evidence.DECODE
    runs: list[Run] = []
    for frame in frames:
        start, stop = entries[bisect_right(firsts, frame) - 1], packets[frame] + 1
        if may_have_fields and _shows_nothing(index, stop):
            stop += 1  # it may hold the frame's second field
        if runs and runs[-1].start == start:
            runs[-1].frames.append(frame)
            if stop > runs[-1].stop:
                runs[-1] = Run(start, stop, runs[-1].frames)
        else:
            runs.append(Run(start, stop, [frame]))
    return runs


def _shows_nothing(index: VideoIndex, packet: int) -> bool:
    return packet < len(index.sizes) and bool(index.packet_frames[packet] < 0)


def join(runs: Sequence[Run]) -> list[Run]:
    """Merge runs that touch or overlap, so that no packet is decoded twice."""
    joined: list[Run] = []
    for run in runs:
        if joined and run.start <= joined[-1].stop:
            last = joined[-1]
            last.frames.extend(run.frames)
            joined[-1] = Run(last.start, max(last.stop, run.stop), last.frames)
        else:
            joined.append(Run(run.start, run.stop, list(run.frames)))
    return joined


def cost(runs: Sequence[Run]) -> int:
    """The number of packets that the runs span."""
    return sum(run.stop - run.start for run in runs)


def useful_threads(runs: Sequence[Run], threads: int) -> int:
    """How many decoders, at most `threads`, the runs can keep busy side by side."""
    longest = max(run.stop - run.start for run in runs)
    return min(threads, math.ceil(cost(runs) / longest - _LEAST_SHARE))


def spread(runs: Sequence[Run], threads: int) -> list[list[Run]]:
    """Cut the runs into pieces for `threads` decoders to take in turn, the costliest first."""
    enough = cost(runs) / (_PIECES_PER_THREAD * threads)
    pieces: list[list[Run]] = [[]]
    packets = 0
    for run in runs:
        packets += run.stop - run.start
        if pieces[-1] and packets > enough:
            pieces.append([])
            packets = run.stop - run.start
        pieces[-1].append(run)
    return sorted(map(join, pieces), key=cost, reverse=True)
