"""Turns wanted frames into runs of packets. Pure: it reads and decodes nothing."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from framefeed.video.index import Evidence, VideoIndex

_TOLERATED_IMBALANCE = 1.15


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


def spread(runs: Sequence[Run], threads: int) -> list[list[Run]]:
    """Deal runs into as many lanes of about equal cost as they allow, at most `threads`."""
    longest_first = sorted(runs, key=lambda run: run.start - run.stop)
    for count in range(min(threads, len(runs)), 1, -1):
        lanes: list[list[Run]] = [[] for _ in range(count)]
        loads = [0] * count
        for run in longest_first:
            lightest = loads.index(min(loads))
            lanes[lightest].append(run)
            loads[lightest] += run.stop - run.start
        if max(loads) * count <= _TOLERATED_IMBALANCE * sum(loads):
            return [sorted(lane) for lane in lanes]
    return [list(runs)]
