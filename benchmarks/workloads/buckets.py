"""What mixing and buckets cost, beside a plain loader for each shape."""

from __future__ import annotations

import itertools
import math
import shutil
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import framefeed as ff
from benchmarks.inputs import FPS, H264_256P, Recipe
from benchmarks.loading import WORKERS, run_first_epoch, wait_for_idle_workers
from benchmarks.results import Result
from benchmarks.timing import Rounds, race
from benchmarks.workloads import Bench, workload

_PORTRAIT = Recipe(456, 256, 10)
_SIZES = {H264_256P: (192, 320), _PORTRAIT: (320, 192)}
_COVERS = {H264_256P: (192, 342), _PORTRAIT: (342, 192)}
_LENGTHS, _RATE = (17, 49), 16
_PER_BUCKET, _BATCH_SIZE = 32, 4
_SOURCES = (7_000_000, 3_000_000)


@workload
def buckets(bench: Bench) -> Iterator[Result]:
    options = {"batch_size": _BATCH_SIZE, "workers": WORKERS, "backend": bench.backend}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clips, stills, plain = [], [], []
        for recipe, size in _SIZES.items():
            videos = bench.inputs.videos(recipe, 4)
            groups = {frames: _clips(videos, frames) for frames in _LENGTHS}
            clips += itertools.chain(*groups.values())
            groups[1] = _stills(videos[0], folder)
            stills += groups[1]
            crop = [ff.Resize(_COVERS[recipe]), ff.CenterCrop(size)]
            plain += (
                ff.Loader(samples, ff.RandomClip(frames, fps=_RATE), transform=crop, **options)
                for frames, samples in groups.items()
            )
        shapes = ff.Buckets(list(_SIZES.values()), [1, *_LENGTHS], fps=_RATE)
        mixed = ff.Loader(ff.mix([clips, stills]), buckets=shapes, **options)
        sides = {"plain loaders": plain, "bucketed mix": [mixed]}
        for loader in (*plain, mixed):
            stack.enter_context(loader)
        _check_same_clips(plain, mixed)
        seconds: dict[str, list[float]] = {name: [] for name in sides}
        for turn in range(bench.rounds):
            for name in list(sides)[:: -1 if turn % 2 else 1]:
                seconds[name].append(sum(map(_seconds_for_epoch, sides[name])))
    times = {name: Rounds(each) * 1000 / len(mixed.dataset) for name, each in seconds.items()}
    task = (
        "Clips per second of a bucketed mix of clips and stills (2 sizes; 1, 17 and 49 frames), "
        "as a share of those of a plain `Loader` for each bucket, 2 workers"
    )
    share = times["plain loaders"] / times["bucketed mix"]
    yield Result("buckets", task, share, target=0.9, milliseconds=times)


@workload
def planning(bench: Bench) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        for video in bench.inputs.videos(H264_256P, 4) + bench.inputs.videos(_PORTRAIT, 4):
            shutil.copy(video, folder)
        ff.index(folder, workers=0)
        indexed = ff.open_dataset(folder)
        sources = [indexed.select(np.arange(count) % len(indexed)) for count in _SOURCES]
        shapes = ff.Buckets(list(_SIZES.values()), [1, *_LENGTHS], fps=_RATE)

        def first_batch(state: dict[str, Any] | None = None) -> dict[str, Any]:
            loader = ff.Loader(ff.mix(sources, [0.6, 0.4]), buckets=shapes, workers=0)
            if state is not None:
                loader.load_state_dict(state)
            next(iter(loader))
            return loader.state_dict()

        tracemalloc.start()
        state = first_batch()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        times = race({"resuming": [partial(first_batch, state)]}, bench.rounds)
    task = "a bucketed mix of 10,000,000 indexed samples"
    seconds = times["resuming"] / 1000
    yield Result("planning", f"CPU seconds to resume {task}", seconds, target=5, at_most=True)
    yield Result(
        "planning, memory", f"Peak MB to plan {task}", peak / 1e6, target=500, at_most=True
    )


def _clips(videos: list[Path], frames: int) -> list[ff.Sample]:
    """Ranges that are just long enough for one clip, so that both sides read the same frames."""
    span = math.floor((frames - 1) * FPS / _RATE) + 1
    starts = np.linspace(0, H264_256P.frames - span, _PER_BUCKET).astype(int).tolist()
    return [
        ff.Sample(video, key=f"{video.name} {frames} {start}", frame_range=(start, start + span))
        for video, start in zip(itertools.cycle(videos), starts)
    ]


def _stills(video: Path, folder: Path) -> list[ff.Sample]:
    from PIL import Image

    paths = [folder / f"{video.stem}-{number}.jpg" for number in range(_PER_BUCKET)]
    with ff.VideoDecoder(video) as decoder:
        for path, frame in zip(paths, decoder[:_PER_BUCKET], strict=True):
            Image.fromarray(frame).save(path, quality=90)
    return [ff.Sample(path, key=path.name) for path in paths]


def _check_same_clips(plain: list[ff.Loader], mixed: ff.Loader) -> None:
    """This also starts the workers."""

    def clips_of(loaders: list[ff.Loader]) -> dict[str | None, object]:
        return {
            key: (frames.shape, indices.tolist())
            for batch in itertools.chain(*loaders)
            for key, frames, indices in zip(
                batch.keys, batch.frames, batch.frame_indices, strict=True
            )
        }

    if clips_of(plain) != clips_of([mixed]):
        raise AssertionError("the bucketed mix and the plain loaders read different clips")


def _seconds_for_epoch(loader: ff.Loader) -> float:
    wait_for_idle_workers()
    started = time.perf_counter()
    run_first_epoch(loader)
    return time.perf_counter() - started
