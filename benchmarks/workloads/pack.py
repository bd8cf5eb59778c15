"""The loader on transcoded packs, and what they cost."""

from __future__ import annotations

import math
import shutil
import tarfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

import framefeed as ff
from benchmarks.inputs import CACHE, H264_256P, H264_720P, Recipe
from benchmarks.loading import (
    WORKERS,
    compare_loaders,
    cpu_time_over_floor,
    open_loader,
    run_first_epoch,
    wait_for_idle_workers,
)
from benchmarks.reading import FLOOR
from benchmarks.results import Result
from benchmarks.timing import OURS, Rounds, race
from benchmarks.workloads import Bench, workload

_FOLDER = CACHE / "pack"
_PROFILES = "compact", "fast"
_SHORT_SIDE = 256
_MAX_PACKING_ROUNDS = 3
_EPOCHS_PER_ROUND = 4
_COPIES = 8  # clips are so quick that a shorter epoch would time its start
_PSNR_STRIDE = 5  # which meets every place in a group of pictures


class _Pack(NamedTuple):
    """The sources transcoded with one profile."""

    report: ff.PackReport
    videos: list[Path]
    dataset: ff.Dataset  # has each video several times, with its number as the label


@workload
def pack(bench: Bench) -> Iterator[Result]:
    sources = _sources(bench)
    originals = [video for video, _ in sources]
    samples = _samples(originals)
    before = time.process_time()
    _transcode(samples, "compact")
    packing_ms = 1000 * (time.process_time() - before) / len(samples)
    report, packed, dataset = _unpacked(samples, "compact")
    recipes = [_recipe(video, recipe) for video, (_, recipe) in zip(packed, sources, strict=True)]

    task = "The `loader` folder as a 256p pack, against `DataLoader` on "
    by_sample = [(packed[sample.label], recipes[sample.label]) for sample in dataset]
    same = compare_loaders(
        bench, "pack, same videos", task + "the packed videos", dataset, by_sample, target=2
    )
    on_one_core = cpu_time_over_floor(bench, dataset, by_sample) if bench.on_cpu else None
    by_sample = [sources[sample.label] for sample in dataset]
    headline = compare_loaders(bench, "pack", task + "the folder", dataset, by_sample, target=8)
    headline.milliseconds.pop(FLOOR, None)  # it is the folder's
    headline.over_floor = same.over_floor
    headline.notes.append(_payback(bench, packing_ms, samples, report, headline))
    yield headline
    yield same

    if on_one_core is not None and same.over_floor is not None:
        task = "The loader's time on the pack over the decode floor: "
        alone, shared = "CPU time, no workers, batches of 8", "wall time, 2 workers, batches of 2"
        yield Result("pack, floor", task + alone, on_one_core, target=1.3, at_most=True)
        yield Result("pack, floor", task + shared, same.over_floor, target=1.3, at_most=True)
    size = report.packed_bytes / report.source_bytes
    yield Result("pack, size", "Bytes of the shards over the source's", size, 1.25, at_most=True)
    errors = [_mean_square_error(*pair) for pair in zip(originals, packed, strict=True)]
    task = "PSNR in dB over the set, in YUV against the resized source"
    notes = [f"the worst video has {_decibels(max(errors)):.1f} dB"]
    yield Result("pack, quality", task, _decibels(np.mean(errors)), target=38, notes=notes)


@workload
def pack_fast(bench: Bench) -> Iterator[Result]:
    sources = _sources(bench)
    originals = [video for video, _ in sources]
    samples = _samples(originals)
    jobs = {profile: [partial(_transcode, samples, profile)] for profile in _PROFILES}
    jobs[FLOOR] = [partial(_decode, originals)]
    packing = race(jobs, min(bench.rounds, _MAX_PACKING_ROUNDS))
    compact, fast = (_unpacked(samples, profile) for profile in _PROFILES)

    task = "The `loader` folder as a fast 256p pack, against `DataLoader` on the folder"
    by_sample = [sources[sample.label] for sample in fast.dataset]
    headline = compare_loaders(bench, "pack, fast", task, fast.dataset, by_sample, target=26)
    headline.milliseconds.pop(FLOOR, None)  # it is the folder's
    headline.over_floor = None
    packing_ms = packing["fast"] / len(samples)
    headline.notes.append(_payback(bench, packing_ms, samples, fast.report, headline))
    yield headline

    task = "The loader's time on the compact pack over that on the fast one"
    times = _reading_times(bench, {"compact": compact.dataset, "fast": fast.dataset})
    gain = times["compact"] / times["fast"]
    yield Result("pack, fast, reading", task, gain, target=1.7, milliseconds=times)

    task = "CPU time to write the fast pack over the compact one, with decoding the sources"
    cost = packing["fast"] / packing["compact"]
    floor = packing[FLOOR] / packing["compact"]
    notes = [f"a bare decode of the sources, with no resizing or encoding, would give {floor:.2f}"]
    name = "pack, fast, writing"
    yield Result(name, task, cost, 0.25, at_most=True, milliseconds=packing, notes=notes)

    size = fast.report.packed_bytes / compact.report.packed_bytes
    task = "Bytes of the fast pack over the compact one's"
    yield Result("pack, fast, size", task, size, 2.5, at_most=True)

    errors = [_mean_square_error(*pair) for pair in zip(originals, fast.videos, strict=True)]
    task = "PSNR in dB of the worst video, in YUV against the resized source"
    yield Result("pack, fast, quality", task, _decibels(max(errors)), target=38)


def _sources(bench: Bench) -> list[tuple[Path, Recipe]]:
    return [
        (video, recipe)
        for recipe, count in ((H264_256P, 6), (H264_720P, 2))
        for video in bench.inputs.videos(recipe, count)
    ]


def _samples(videos: list[Path]) -> list[ff.Sample]:
    return [ff.Sample(video, key=f"{number}") for number, video in enumerate(videos)]


def _transcode(samples: list[ff.Sample], profile: str, *, again: bool = True) -> ff.PackReport:
    if again:
        shutil.rmtree(_FOLDER / profile, ignore_errors=True)
    out = _FOLDER / profile / "once"
    return ff.pack(samples, out, transcode=True, profile=profile, short_side=_SHORT_SIDE, workers=0)


def _decode(videos: list[Path]) -> None:
    for video in videos:
        with av.open(video) as container:
            container.streams.video[0].thread_count = 1
            for _ in container.decode(video=0):
                pass


def _unpacked(samples: list[ff.Sample], profile: str) -> _Pack:
    """What `_transcode` has made. Copying its videos into a larger pack changes no byte of them."""
    report = _transcode(samples, profile, again=False)
    videos = _extract(report, _FOLDER / profile / "videos")
    return _Pack(report, videos, _repeated(videos, _FOLDER / profile))


def _reading_times(bench: Bench, datasets: dict[str, ff.Dataset]) -> dict[str, Rounds]:
    """Wall time per clip, from warm workers."""
    with ExitStack() as stack:
        epochs = {}
        for name, dataset in datasets.items():
            loader = stack.enter_context(open_loader(bench, dataset))
            run_first_epoch(loader)
            epochs[name] = [partial(run_first_epoch, loader)] * _EPOCHS_PER_ROUND
        times = race(epochs, bench.rounds, time.perf_counter, wait_for_idle_workers)
    return {name: total / len(datasets[name]) for name, total in times.items()}


def _payback(
    bench: Bench, packing_ms: float, samples: list[ff.Sample], report: ff.PackReport, raced: Result
) -> str:
    datasets = {"folder": samples, "pack": ff.open_dataset(report.path)}
    with ExitStack() as stack:
        loaders = {
            name: stack.enter_context(open_loader(bench, dataset, workers=0))
            for name, dataset in datasets.items()
        }
        times = race({name: [partial(list, each)] for name, each in loaders.items()}, rounds=1)
    over_ours = (times["folder"] - times["pack"]) / len(samples)
    over_peer = WORKERS * (raced.milliseconds[raced.rival] - raced.milliseconds[OURS])
    return (
        f"packing takes {packing_ms / 1000:.1f} s of CPU for a video of 10 s; at one clip a video, "
        f"that pays after {packing_ms / over_peer:.0f} epochs against the peer, and after "
        f"{packing_ms / over_ours:.0f} against framefeed on the folder"
    )


def _extract(report: ff.PackReport, folder: Path) -> list[Path]:
    for shard in report.shards:
        with tarfile.open(report.path / shard) as archive:
            archive.extractall(folder, filter="data")
    return [folder / f"{number}.mp4" for number in range(report.num_samples)]


def _recipe(video: Path, source: Recipe) -> Recipe:
    with av.open(video) as container:
        stream = container.streams.video[0]
        return source._replace(height=stream.height, width=stream.width)


def _repeated(videos: list[Path], folder: Path) -> ff.Dataset:
    for label, video in enumerate(videos):
        (subfolder := folder / "copies" / f"class{label:02}").mkdir(parents=True)
        for copy in range(_COPIES):
            (subfolder / f"{copy}.mp4").hardlink_to(video)
    return ff.open_dataset(ff.pack(folder / "copies", folder / "repeated", workers=0).path)


def _mean_square_error(source: Path, packed: Path) -> float:
    """By plain PyAV, so that it checks the figure that `pack` reports."""
    errors = []
    with av.open(source) as before, av.open(packed) as after:
        pairs = zip(before.decode(video=0), after.decode(video=0), strict=True)
        for number, (original, frame) in enumerate(pairs):
            if number % _PSNR_STRIDE == 0:
                wanted = original.reformat(frame.width, frame.height, interpolation="BICUBIC")
                difference = frame.to_ndarray().astype(np.float32) - wanted.to_ndarray()
                errors.append(np.square(difference).mean())
    return float(np.mean(errors))


def _decibels(error: float) -> float:
    return 10 * math.log10(255**2 / error)
