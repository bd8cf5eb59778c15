"""The loader on a transcoded pack, and what the pack costs."""

from __future__ import annotations

import math
import shutil
import tarfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import av
import numpy as np

import framefeed as ff
from benchmarks.inputs import CACHE, H264_256P, H264_720P, Recipe
from benchmarks.loading import WORKERS, compare_loaders, cpu_time_over_floor, open_loader
from benchmarks.reading import FLOOR
from benchmarks.results import Result
from benchmarks.timing import OURS, race
from benchmarks.workloads import Bench, workload

_SHORT_SIDE = 256
_COPIES = 8  # clips are so quick that a shorter epoch would time its start
_PSNR_STRIDE = 5  # which meets every place in a group of pictures


@workload
def pack(bench: Bench) -> Iterator[Result]:
    sources = [
        (video, recipe)
        for recipe, count in ((H264_256P, 6), (H264_720P, 2))
        for video in bench.inputs.videos(recipe, count)
    ]
    originals = [video for video, _ in sources]
    folder = CACHE / "pack"
    shutil.rmtree(folder, ignore_errors=True)

    # Each video is transcoded once. Copying the results into a larger pack changes no byte of them.
    before = time.process_time()
    samples = [ff.Sample(video, key=f"{number}") for number, video in enumerate(originals)]
    report = ff.pack(samples, folder / "once", transcode=True, short_side=_SHORT_SIDE, workers=0)
    packing_ms = 1000 * (time.process_time() - before) / len(samples)
    packed = _extract(report, folder / "videos")
    recipes = [_recipe(video, recipe) for video, (_, recipe) in zip(packed, sources, strict=True)]
    dataset = _repeated(packed, folder)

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
