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
from benchmarks.inputs import CACHE, Recipe
from benchmarks.reading import against_fastest, compare_reads, finalists
from benchmarks.request import Request
from benchmarks.results import Result
from benchmarks.timing import OURS, race
from benchmarks.workloads import Bench, workload

ONE_GROUP = Recipe(720, 1280, 5, options=(("g", "150"), ("sc_threshold", "0")))
TEN_MINUTES = ONE_GROUP._replace(seconds=600)
_SNAP = 5
_HEAT_FRAMES = 4


@workload
def long(bench: Bench) -> Iterator[Result]:
    video = _joined(bench.inputs.videos(ONE_GROUP, 2))
    indices = np.linspace(0, TEN_MINUTES.frames - 1, 32).round().astype(int).tolist()
    even = Request(video, TEN_MINUTES, indices)
    task = "10 min of 720p H.264, a keyframe every 5 s: open, 32 evenly spread frames, full size"

    notes: list[str] = []
    rivals = finalists([even._replace(indices=indices[:_HEAT_FRAMES]), even], 1, notes)
    jobs = {name: whole for name, (_, *whole) in rivals.items()}
    ours = partial(_read_snapped, even, bench.backend)
    snapped = even._replace(indices=ours()[0].tolist())
    clock = time.process_time if bench.on_cpu else time.perf_counter
    times = race({OURS: [ours], **jobs}, bench.rounds, clock)
    notes.append(f"framefeed alone may move each frame by {_SNAP} s")
    yield against_fastest("long", f"{task}, `snap={_SNAP}`", times, 20, notes)

    task = "The same, where every reader is given the snapped indices"
    yield compare_reads(bench, "long, same frames", task, [snapped] * 2, target=1.2, heat=1)


def _read_snapped(request: Request, backend: str | None) -> tuple[Any, Any]:
    with ff.VideoDecoder(request.source, backend=backend, threads=1) as video:
        indices = video.indices_at(video.timestamps[request.indices], snap=_SNAP)
        return indices, video.get_frames_at(indices)


def _joined(pieces: list[Path]) -> Path:
    """Ten minutes of the pieces in turn. Their packets are copied, not encoded again."""
    path = CACHE / f"long-{'-'.join(piece.stem for piece in pieces)}.mp4"
    if path.exists():
        return path
    unfinished = path.with_stem(f".{os.getpid()}")
    starts = range(0, TEN_MINUTES.seconds, ONE_GROUP.seconds)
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
