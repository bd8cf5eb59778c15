"""A few frames of a long video, with and without `snap`."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np

import framefeed as ff
from benchmarks import rivals
from benchmarks.agreement import Expected
from benchmarks.inputs import CACHE, Recipe
from benchmarks.reading import against_fastest, finalists, open_ours
from benchmarks.request import Request, serve
from benchmarks.results import Result
from benchmarks.timing import OURS, Job, race
from benchmarks.workloads import Bench, workload

ONE_GROUP = Recipe(720, 1280, 5, options=(("g", "150"), ("sc_threshold", "0")))
TEN_MINUTES = ONE_GROUP._replace(seconds=600)
# Rivals are chosen on this, since some of their configurations decode every frame.
HEAT = ONE_GROUP._replace(seconds=40)
_SNAP = 5


@workload
def long(bench: Bench) -> Iterator[Result]:
    pieces = bench.inputs.videos(ONE_GROUP, 2)
    indices = np.linspace(0, TEN_MINUTES.frames - 1, 32).round().astype(int).tolist()
    even = Request(_joined(pieces, TEN_MINUTES), TEN_MINUTES, indices)
    snapped = even._replace(indices=_read_snapped(even, bench.backend)[0].tolist())
    heat = _joined(pieces, HEAT)

    task = "10 min of 720p H.264, a keyframe every 5 s: open, 32 evenly spread frames, full size"
    times, notes = _race(bench, partial(_read_snapped, even, bench.backend), even, heat)
    yield against_fastest("long", f"{task}; only framefeed has `snap={_SNAP}`", times, 20, notes)

    task = "The same, where every reader is given the snapped indices"
    ours = partial(serve, partial(open_ours, backend=bench.backend), snapped)
    times, notes = _race(bench, ours, snapped, heat)
    yield against_fastest("long, same frames", task, times, 1.2, notes)


def _race(
    bench: Bench, ours: Job, request: Request, heat: Path
) -> tuple[dict[str, Any], list[str]]:
    """`ours` against the rivals that serve the start of the request fastest and rightly."""
    notes: list[str] = []
    start = Request(heat, HEAT, [index for index in request.indices if index < HEAT.frames])
    openers, expected = rivals.configurations(request), Expected(request)
    jobs = {OURS: [ours]}
    by_library = {name.partition(":")[0]: name for name in reversed(finalists([start], 1, notes))}
    for name in by_library.values():  # the fastest configuration of each
        jobs[name] = [partial(serve, openers[name], request)]
        expected.require(name, jobs[name][0]())
    return race(jobs, bench.rounds, time.process_time if bench.on_cpu else time.perf_counter), notes


def _read_snapped(request: Request, backend: str | None) -> tuple[Any, Any]:
    with ff.VideoDecoder(request.source, backend=backend, threads=1) as video:
        indices = video.indices_at(video.timestamps[request.indices], snap=_SNAP)
        return indices, video.get_frames_at(indices)


def _joined(pieces: list[Path], whole: Recipe) -> Path:
    """The pieces in turn, again and again. Their packets are copied, not encoded again."""
    path = CACHE / f"long-{whole.seconds}-{'-'.join(piece.stem for piece in pieces)}.mp4"
    if path.exists():
        return path
    unfinished = path.with_stem(f".{os.getpid()}")
    starts = range(0, whole.seconds, ONE_GROUP.seconds)
    with av.open(pieces[0]) as first, av.open(unfinished, "w") as joined:
        stream = joined.add_stream_from_template(first.streams.video[0])
        for start, piece in zip(starts, itertools.cycle(pieces)):
            with av.open(piece) as container:
                for packet in container.demux(video=0):
                    if packet.size:
                        ticks = int(start / packet.time_base)
                        packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks
                        packet.stream = stream
                        joined.mux(packet)
    return unfinished.replace(path)
