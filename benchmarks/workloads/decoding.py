"""One video at a time, on one thread."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from benchmarks.inputs import H264_256P, H264_360P, H264_720P, Recipe
from benchmarks.reading import compare_reads
from benchmarks.request import Request, random_clip
from benchmarks.results import Result
from benchmarks.workloads import Bench, workload

VP9_240P = Recipe(240, 427, 4, "libvpx-vp9", "webm", (("crf", "32"), ("b", "0"), ("cpu-used", "4")))
AV1_480P = Recipe(480, 640, 4, "libsvtav1", "mp4", (("g", "2"), ("crf", "30"), ("preset", "10")))


def sparse_requests(bench: Bench) -> list[Request]:
    indices = np.linspace(0, H264_360P.frames - 1, 32).round().astype(int).tolist()
    videos = bench.inputs.videos(H264_360P, 3)
    return [Request(video, H264_360P, indices, size=(252, 448)) for video in videos]


def dense_requests(bench: Bench) -> list[Request]:
    videos = bench.inputs.videos(H264_720P, 2)
    return [Request(video, H264_720P, list(range(120))) for video in videos]


@workload
def clip(bench: Bench) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    videos = bench.inputs.videos(H264_256P, 6)
    requests = [random_clip(video, H264_256P, rng) for video in videos * 2]
    task = "10 s of 256p H.264: open, 16 frames at stride 4, random crop, 224x224"
    yield compare_reads(bench, "clip", task, requests, target=1.3, heat=4)


@workload
def sparse(bench: Bench) -> Iterator[Result]:
    task = "40 s of 360p H.264: open, 32 evenly spread frames, 252x448"
    yield compare_reads(bench, "sparse", task, sparse_requests(bench), target=1.3, heat=1)


@workload
def dense(bench: Bench) -> Iterator[Result]:
    task = "720p H.264: open, the first 120 frames, full size"
    yield compare_reads(bench, "dense", task, dense_requests(bench), target=1.8, heat=1)


@workload
def bytes_(bench: Bench) -> Iterator[Result]:
    indices = list(range(0, VP9_240P.frames, 3))
    videos = bench.inputs.videos(VP9_240P, 4)
    requests = [Request(video.read_bytes(), VP9_240P, indices, size=(224, 224)) for video in videos]
    task = "4 s of 427x240 VP9 WebM in memory: open, every third frame, 224x224"
    yield compare_reads(bench, "bytes", task, requests, target=1.0, heat=4)


@workload
def robot(bench: Bench) -> Iterator[Result]:
    videos = bench.inputs.videos(AV1_480P, 3)
    frames = np.random.default_rng(0).permutation(AV1_480P.frames)[:60].tolist()
    requests = [Request(videos[n % 3], AV1_480P, [frame]) for n, frame in enumerate(frames)]
    task = "640x480 AV1 with a keyframe every 2 frames: already open, one random frame"
    yield compare_reads(bench, "robot", task, requests, target=1.0, heat=6, keep_open=True)
