"""Batches from WebDataset shards."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

import framefeed as ff
from benchmarks import rivals
from benchmarks.agreement import Expected
from benchmarks.floor import floor_in_threads
from benchmarks.loading import WORKERS, run_first_epoch, wait_for_idle_workers
from benchmarks.reading import FLOOR, against_fastest, finalists
from benchmarks.request import Opener, Request, serve
from benchmarks.results import Result
from benchmarks.timing import OURS, race
from benchmarks.workloads import Bench, workload
from benchmarks.workloads.decoding import VP9_240P
from framefeed.integrations.webdataset import ClipDecoder

_SIZE = 224, 224
_STRIDE = 3
_COPIES = 4  # of each video in each shard
_BATCH_SIZE = 2


@workload
def shards(bench: Bench) -> Iterator[Result]:
    indices = list(range(0, VP9_240P.frames, _STRIDE))
    videos = [video.read_bytes() for video in bench.inputs.videos(VP9_240P, 4)]
    requests = [Request(video, VP9_240P, indices, size=_SIZE) for video in videos]
    notes: list[str] = []
    heat = race(finalists(requests, len(requests), notes), rounds=1)
    peer = min(heat, key=heat.__getitem__)
    rival = f"{peer}, in webdataset"
    options = {"transform": [ff.Resize(_SIZE)], "backend": bench.backend}

    with TemporaryDirectory() as folder:
        urls = _write_shards(Path(folder), videos)
        decode = partial(_peer_clip, rivals.configurations(requests[0])[peer], requests[0])
        pipelines = {
            rival: _pipeline(urls, decode),
            "ClipDecoder": _pipeline(urls, ClipDecoder(_every_third, **options)),
        }
        # No index is kept, so that each epoch costs what the first of a large dataset does.
        with ff.Loader(
            ff.open_dataset(urls),
            _every_third,
            batch_size=_BATCH_SIZE,
            workers=WORKERS,
            index_cache_bytes=0,
            **options,
        ) as loader:
            count = _check(OURS, ((batch.frames, batch.labels) for batch in loader), requests)
            epochs = {OURS: [partial(run_first_epoch, loader)]}
            for name, batches in pipelines.items():
                if _check(name, batches, requests) != count:
                    raise SystemExit(f"{name} does not deliver the {count} clips of the shards.")
                epochs[name] = [partial(_consume, batches)]
            if bench.on_cpu:
                epochs[FLOOR] = [floor_in_threads(requests * (count // len(requests)), WORKERS)]
            times = race(epochs, bench.rounds, time.perf_counter, wait_for_idle_workers)

    per_clip = {name: total / count for name, total in times.items()}
    with_decoder = per_clip.pop("ClipDecoder")
    task = (
        "Shards of 4 s 427x240 VP9 WebM, every third frame, 224x224: `Loader` against `webdataset` "
        "in `DataLoader`, 2 workers, wall time per clip"
    )
    yield against_fastest("shards", task, per_clip, 1.0, notes)
    task = "The same, with `ClipDecoder` in the peer's place in that `webdataset` pipeline"
    yield against_fastest("shards-decoder", task, per_clip | {OURS: with_decoder}, 1.0, [])


def _write_shards(folder: Path, videos: list[bytes]) -> list[str]:
    """Equal shards, one for each worker, as `webdataset` divides the work by shard."""
    import webdataset

    urls = [str(folder / f"{number}.tar") for number in range(WORKERS)]
    for shard, url in enumerate(urls):
        with webdataset.TarWriter(url) as writer:
            for number, video in enumerate(videos * _COPIES):
                label = number % len(videos)
                writer.write({"__key__": f"{shard}-{number}", "webm": video, "cls": label})
    return urls


def _pipeline(urls: list[str], handler: Any) -> Iterable[Any]:
    import webdataset

    return torch.utils.data.DataLoader(
        webdataset.WebDataset(urls, shardshuffle=False).decode(handler).to_tuple("webm", "cls"),
        batch_size=_BATCH_SIZE,
        num_workers=WORKERS,
        persistent_workers=True,
        multiprocessing_context="fork",
    )


def _every_third(timestamps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.arange(0, len(timestamps), _STRIDE)


def _peer_clip(opener: Opener, request: Request, field: str, data: bytes) -> torch.Tensor | None:
    if field != ".webm":
        return None
    return torch.as_tensor(serve(opener, request._replace(source=data)))


def _check(contender: str, batches: Iterable[Any], requests: list[Request]) -> int:
    """Compare every clip of an epoch with what its label asks for, and count them."""
    expected, count = [Expected(request) for request in requests], 0
    for clips, labels in batches:
        for clip, label in zip(clips, labels, strict=True):
            expected[label].require(contender, clip)
            count += 1
    return count


def _consume(batches: Iterable[object]) -> None:
    for _ in batches:
        pass
