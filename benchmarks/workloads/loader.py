"""Batches from worker processes."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from functools import partial

import framefeed as ff
from benchmarks.inputs import H264_256P, H264_720P
from benchmarks.loading import compare_loaders, open_loader, run_first_epoch, wait_for_idle_workers
from benchmarks.results import Result
from benchmarks.timing import Job, race
from benchmarks.workloads import Bench, workload


@workload
def loader(bench: Bench) -> Iterator[Result]:
    videos = [
        (video, recipe)
        for recipe, count in ((H264_256P, 6), (H264_720P, 2))
        for video in bench.inputs.videos(recipe, count)
    ]
    dataset = ff.open_dataset(bench.inputs.folder([video for video, _ in videos], copies=4))
    by_sample = [videos[sample.label] for sample in dataset]
    task = (
        "A folder of 256p and 720p H.264, 3 to 1: `Loader` against `DataLoader`, 2 workers, "
        "wall time per clip"
    )
    yield compare_loaders(bench, "loader", task, dataset, by_sample, target=1.4)


@workload
def busy(bench: Bench) -> Iterator[Result]:
    dataset = ff.open_dataset(bench.inputs.folder(bench.inputs.videos(H264_256P, 6), copies=4))
    with open_loader(bench, dataset, workers=1) as batches:
        epoch = partial(run_first_epoch, batches)
        epoch()
        epochs = {"idle caller": [epoch], "busy caller": [partial(_while_spinning, epoch)]}
        times = race(epochs, bench.rounds, time.perf_counter, wait_for_idle_workers)
    task = "Share of its rate that a one-worker `Loader` keeps beside a busy Python loop"
    per_clip = {name: total / len(dataset) for name, total in times.items()}
    kept = times["idle caller"] / times["busy caller"]
    yield Result("busy", task, kept, target=0.85, milliseconds=per_clip)


def _while_spinning(job: Job) -> None:
    """Another thread of the caller competes for the GIL all the while."""
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        job()
    finally:
        done.set()
        thread.join()
