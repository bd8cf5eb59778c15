"""Multi-view evaluation: five clips of a video, each in three crops."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import framefeed as ff
from benchmarks.agreement import Expected
from benchmarks.floor import floor_jobs
from benchmarks.inputs import H264_256P
from benchmarks.reading import FLOOR, against_fastest, finalists
from benchmarks.request import Request
from benchmarks.results import Result
from benchmarks.timing import OURS, Job, race
from benchmarks.workloads import Bench, workload

CLIPS, CROPS, FRAMES, STRIDE, SIDE = 5, 3, 16, 4, 224


@workload
def views(bench: Bench) -> Iterator[Result]:
    videos = bench.inputs.videos(H264_256P, 2)
    by_video = [_requests(video) for video in videos]
    ours = [partial(_all_views, video, bench.backend) for video in videos]
    for job, requests in zip(ours, by_video, strict=True):
        for request, frames in zip(requests, job(), strict=True):
            Expected(request).require("The loader", frames)

    notes: list[str] = []
    each_view = finalists([each for requests in by_video for each in requests], 2, notes)
    contenders: dict[str, list[Job]] = {OURS: ours}
    for name, jobs in each_view.items():
        starts = range(0, len(jobs), CLIPS * CROPS)
        contenders[name] = [partial(_in_turn, jobs[at : at + CLIPS * CROPS]) for at in starts]
    if bench.on_cpu:
        contenders[FLOOR] = floor_jobs([_union(requests) for requests in by_video])
    task = (
        f"10 s of 256p H.264: {CLIPS} clips of {FRAMES} frames at stride {STRIDE}, each in {CROPS} "
        f"crops of {SIDE}x{SIDE}; the peer decodes each view"
    )
    yield against_fastest("views", task, race(contenders, bench.rounds), 5, notes)


def _all_views(video: Path, backend: str | None) -> np.ndarray:
    """A new loader each time, so that the video is unseen, as it is for the peer."""
    with ff.Loader(
        [ff.Sample(video)],
        ff.EvenClips(FRAMES, STRIDE, views=CLIPS),
        transform=[ff.Resize(SIDE), ff.ThreeCrop(SIDE)],
        workers=0,
        backend=backend,
    ) as loader:
        return next(iter(loader)).frames[0]


def _requests(video: Path) -> list[Request]:
    """The same views, one request each: the left, middle and right square of each clip."""
    span, height = (FRAMES - 1) * STRIDE + 1, H264_256P.height
    starts = np.linspace(0, H264_256P.frames - span, CLIPS).round().astype(int).tolist()
    lefts = np.linspace(0, H264_256P.width - height, CROPS).astype(int).tolist()
    clips = [list(range(start, start + span, STRIDE)) for start in starts]
    return [
        Request(video, H264_256P, clip, (0, left, height, height), (SIDE, SIDE))
        for clip in clips
        for left in lefts
    ]


def _union(requests: list[Request]) -> Request:
    wanted = {index for request in requests for index in request.indices}
    return requests[0]._replace(indices=sorted(wanted))


def _in_turn(jobs: list[Job]) -> list[object]:
    return [job() for job in jobs]
