"""The floor: decoding only the packets that a request needs, and converting nothing.

It shares no code with framefeed. The packets are in memory and the decoder is open beforehand.
"""

from __future__ import annotations

import io
from bisect import bisect_right
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av

from benchmarks.request import Request
from benchmarks.timing import Job


def floor_jobs(requests: list[Request]) -> list[Job]:
    """For each request, a job that does the least decoding that yields its frames."""
    streams = {source: _Stream(source) for source in {request.source for request in requests}}
    return [streams[request.source].job(request.indices) for request in requests]


def floor_in_threads(requests: list[Request], threads: int) -> Job:
    """One job for all the requests, which threads with decoders of their own take in turn."""
    copies = [floor_jobs(requests) for _ in range(threads)]

    def decode() -> None:
        numbers = iter(range(len(requests)))
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda jobs: [jobs[number]() for number in numbers], copies))

    return decode


class _Stream:
    """A stream of closed groups in which each packet shows one frame, as all inputs are."""

    def __init__(self, source: Path | bytes) -> None:
        with av.open(source if isinstance(source, Path) else io.BytesIO(source)) as container:
            self._packets = [packet for packet in container.demux(video=0) if packet.size]
            described = container.streams.video[0].codec_context
            self._context = av.CodecContext.create(described.name, "r")
            self._context.extradata = described.extradata
        self._context.thread_count = 1
        self._keyframes = [n for n, packet in enumerate(self._packets) if packet.is_keyframe]
        self._shown = sorted(range(len(self._packets)), key=lambda n: self._packets[n].pts)
        self._references = {packet.pts for packet in self._packets}
        if self._context.name in ("h264", "hevc"):
            self._context.skip_frame = "NONREF"
            self._references = self._decode([self._packets])
            self._context.skip_frame = "DEFAULT"

    def job(self, indices: list[int]) -> Job:
        wanted = {self._shown[index] for index in indices}
        times = {self._packets[number].pts for number in wanted}
        lasts = {self._keyframes[bisect_right(self._keyframes, n) - 1]: n for n in sorted(wanted)}
        needed = times | self._references
        groups = [
            [packet for packet in self._packets[first : last + 1] if packet.pts in needed]
            for first, last in lasts.items()
        ]

        def decode() -> None:
            if not times <= self._decode(groups):
                raise RuntimeError(f"the floor does not yield all of the frames {indices}")

        return decode

    def _decode(self, groups: Iterable[list[av.Packet]]) -> set[int]:
        times = set()
        for group in groups:
            for packet in (*group, None):
                for frame in self._context.decode(packet):
                    times.add(frame.pts)
            self._context.flush_buffers()
        return times
