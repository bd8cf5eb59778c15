"""Races `Loader` against `DataLoader` with the fastest rival, in wall time."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import psutil
import torch

import framefeed as ff
from benchmarks import rivals
from benchmarks.agreement import Expected
from benchmarks.floor import floor_in_threads, floor_jobs
from benchmarks.inputs import Recipe
from benchmarks.reading import FLOOR, against_fastest, finalists
from benchmarks.request import Opener, Request, serve
from benchmarks.results import Result
from benchmarks.timing import OURS, race
from benchmarks.workloads import Bench

WORKERS = 2
_BATCH_SIZE = 2  # small, so that a short epoch ends with both workers busy
_SHORT_SIDE, _CROP = 256, 224
_ROUNDS_PER_ROUND = 3  # for jobs as short as a batch from a pack
_HEAT_CLIPS, _HEAT_ROUNDS = 16, 3  # with a clip or two, luck would choose the rival
_IDLE_SECONDS = 0.015  # of CPU time in a tenth of a second


def open_loader(
    bench: Bench,
    dataset: Sequence[ff.Sample],
    workers: int = WORKERS,
    batch_size: int = _BATCH_SIZE,
    cache: ff.Cache | None = None,
) -> ff.Loader:
    """Random clips. The crop is the centre's, so that rivals can be asked for the same pixels."""
    return ff.Loader(
        dataset,
        ff.RandomClip(16, stride=4),
        transform=[ff.Resize(_SHORT_SIDE), ff.CenterCrop(_CROP)],
        batch_size=batch_size,
        workers=workers,
        backend=bench.backend,
        cache=cache,
    )


def run_first_epoch(loader: ff.Loader) -> None:
    """Going back to it also makes whatever was prefetched for the second epoch useless."""
    loader.set_epoch(0)
    _consume(loader)


def wait_for_idle_workers() -> None:
    """Let workers finish prefetching, which would take the cores from the next contender."""
    before = -1.0
    while (used := cpu_seconds_of_children()) - before > _IDLE_SECONDS:
        before = used
        time.sleep(0.1)


def compare_loaders(
    bench: Bench,
    name: str,
    task: str,
    dataset: Sequence[ff.Sample],
    videos: Sequence[tuple[Path | bytes, Recipe]],
    *,
    target: float,
    cache: ff.Cache | None = None,
) -> Result:
    """Both sides deliver the same clips, from warm workers with empty queues.

    `Loader` reads `dataset`; for its n-th sample the rival and the floor read `videos[n]`.
    """
    with open_loader(bench, dataset, cache=cache) as ours:
        # DataLoader deals batches in turn, so it gets an order that loads its workers equally.
        requests = sorted(
            record_requests(ours, videos), key=lambda each: (each.recipe, each.source)
        )
        wait_for_idle_workers()
        notes: list[str] = []
        rival = fastest_rival(requests, notes)
        theirs = rival_loader(rival, requests)
        _check_first_batch("DataLoader", next(iter(theirs)), requests)
        epochs = {OURS: [partial(run_first_epoch, ours)], rival: [partial(_consume, theirs)]}
        if bench.on_cpu and cache is None:
            epochs[FLOOR] = [floor_in_threads(requests[::-1], WORKERS)]  # the largest first
        per_epoch = race(epochs, bench.rounds, time.perf_counter, wait_for_idle_workers)
    per_clip = {contender: total / len(requests) for contender, total in per_epoch.items()}
    return against_fastest(name, task, per_clip, target, notes)


def fastest_rival(requests: Sequence[Request], notes: list[str]) -> str:
    """Judged by an even spread of requests that are sorted by recipe, so that it has their mix."""
    heat = requests[:: max(len(requests) // _HEAT_CLIPS, 1)]
    times = race(finalists(heat, len(heat), notes), _HEAT_ROUNDS)
    return min(times, key=times.__getitem__)


def rival_loader(rival: str, requests: list[Request]) -> torch.utils.data.DataLoader:
    return torch.utils.data.DataLoader(
        _Clips(rivals.configurations(requests[0])[rival], requests),
        batch_size=_BATCH_SIZE,
        num_workers=WORKERS,
        persistent_workers=True,
        multiprocessing_context="fork",
    )


def cpu_time_over_floor(
    bench: Bench, dataset: Sequence[ff.Sample], videos: Sequence[tuple[Path | bytes, Recipe]]
) -> float:
    """A loader without workers against the floor, batch by batch on one core."""
    size = 8
    with open_loader(bench, dataset, workers=0, batch_size=size) as loader:
        clips = floor_jobs(record_requests(loader, videos))
        floors = [clips[first : first + size] for first in range(0, len(clips), size)]
        loader.set_epoch(0)
        states = [loader.state_dict(), *(loader.state_dict() for _ in loader)][:-1]

        def read(state: dict[str, object]) -> None:
            loader.load_state_dict(state)
            next(iter(loader))

        contenders = {
            OURS: [partial(read, state) for state in states],
            FLOOR: [lambda jobs=jobs: [job() for job in jobs] for jobs in floors],
        }
        times = race(contenders, _ROUNDS_PER_ROUND * bench.rounds)
    return times[OURS] / times[FLOOR]


class _Clips(torch.utils.data.Dataset):
    def __init__(self, opener: Opener, requests: list[Request]) -> None:
        self._opener, self._requests = opener, requests

    def __len__(self) -> int:
        return len(self._requests)

    def __getitem__(self, number: int) -> torch.Tensor:
        return torch.as_tensor(serve(self._opener, self._requests[number]))


def record_requests(
    loader: ff.Loader, videos: Sequence[tuple[Path | bytes, Recipe]]
) -> list[Request]:
    requests: list[Request] = []
    for number, batch in enumerate(loader):
        for sample, indices in zip(batch.sample_indices, batch.frame_indices, strict=True):
            source, recipe = videos[sample]
            crop = _centre(recipe)
            requests.append(Request(source, recipe, indices.tolist(), crop, (_CROP, _CROP)))
        if number == 0:
            _check_first_batch("Loader", batch.frames, requests)
    return requests


def _check_first_batch(contender: str, clips: Iterable[object], requests: list[Request]) -> None:
    for clip, request in zip(clips, requests, strict=False):
        Expected(request).require(contender, clip)


def _centre(recipe: Recipe) -> tuple[int, int, int, int]:
    side = round(_CROP * recipe.height / _SHORT_SIDE)
    return (recipe.height - side) // 2, (recipe.width - side) // 2, side, side


def _consume(batches: Iterable[object]) -> None:
    for _ in batches:
        pass


def cpu_seconds_of_children() -> float:
    total = 0.0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total
