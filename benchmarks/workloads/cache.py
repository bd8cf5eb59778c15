"""The loader with a `Cache`: once it is warm, and over a run that starts with it empty."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import framefeed as ff
from benchmarks.inputs import CACHE, H264_256P, H264_720P, Recipe
from benchmarks.loading import (
    compare_loaders,
    fastest_rival,
    open_loader,
    record_requests,
    rival_loader,
)
from benchmarks.reading import against_fastest
from benchmarks.results import Result
from benchmarks.timing import OURS, race
from benchmarks.workloads import Bench, workload

_SHORT_SIDE = 256
_EPOCHS = 10
_WARM_COPIES = 8  # clips are so quick that a shorter epoch would time its start
_COLD_COPIES = 2


@workload
def cache(bench: Bench) -> Iterator[Result]:
    dataset, by_sample = _loader_folder(bench, _WARM_COPIES)
    task = "The `loader` folder through a warm 256p `Cache`, against `DataLoader` on the folder"
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        copies = ff.Cache(folder, short_side=_SHORT_SIDE)
        with open_loader(bench, dataset, cache=copies) as loader:
            for _ in range(2):  # as a timed epoch reads ahead into the next
                list(map(len, loader))
        warm = compare_loaders(
            bench, "cache, warm", task, dataset, by_sample, target=24, cache=copies
        )
    yield warm
    yield _from_empty(bench, *_loader_folder(bench, _COLD_COPIES))


def _loader_folder(bench: Bench, copies: int) -> tuple[ff.Dataset, list[tuple[Path, Recipe]]]:
    videos = [
        (video, recipe)
        for recipe, count in ((H264_256P, 6), (H264_720P, 2))
        for video in bench.inputs.videos(recipe, count)
    ]
    dataset = ff.open_dataset(bench.inputs.folder([video for video, _ in videos], copies))
    return dataset, [videos[sample.label] for sample in dataset]


def _from_empty(bench: Bench, dataset: ff.Dataset, videos: list[tuple[Path, Recipe]]) -> Result:
    """Each side starts its workers, delivers the same clips, and ends the workers."""
    with open_loader(bench, dataset) as loader:
        requests = [each for _ in range(_EPOCHS) for each in record_requests(loader, videos)]
    requests.sort(key=lambda each: (each.recipe, each.source))
    notes: list[str] = []
    rival = fastest_rival(requests, notes)
    sizes = []

    def ours() -> None:
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            copies = ff.Cache(folder, short_side=_SHORT_SIDE)
            with open_loader(bench, dataset, cache=copies) as loader:
                for _ in range(_EPOCHS):
                    list(map(len, loader))
            sizes.append(sum(path.stat().st_size for path in Path(folder).rglob("*.ffc")))

    def theirs() -> None:
        list(map(len, rival_loader(rival, requests)))

    times = race({OURS: [ours], rival: [theirs]}, bench.rounds, _cpu_seconds)
    growth = sizes[0] / sum(video.stat().st_size for video, _ in videos)
    notes.append(f"the cache ends at {growth:.1f} times the bytes of the sources")
    task = f"{_EPOCHS} epochs of that folder from an empty `Cache`, CPU time of all processes"
    per_clip = {name: total / len(requests) for name, total in times.items()}
    return against_fastest(f"cache, {_EPOCHS} epochs", task, per_clip, 2.5, notes)


def _cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    return sum(os.times()[:4])
