"""An index of a million samples."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import framefeed as ff
from benchmarks.inputs import CACHE, Recipe
from benchmarks.results import Result
from benchmarks.workloads import Bench, workload
from framefeed.datasets.saved.index_file import LISTING_RULES

_SAMPLES = 1_000_000
_VIDEOS = 1000
_VISITED = 100_000
_SMALL = Recipe(64, 64, 10)
_OPEN = """
import sys, time, framefeed
start = time.perf_counter()
framefeed.open_dataset(sys.argv[1])[-1].open()[0]
print(time.perf_counter() - start)
"""


@workload
def saved_index(bench: Bench) -> Iterator[Result]:
    large, small = (_indexed_list(bench, count) for count in (_SAMPLES, _VIDEOS))
    command = [sys.executable, "-W", "error::UserWarning", "-c", _OPEN, large]
    seconds = min(float(subprocess.check_output(command)) for _ in range(bench.rounds))
    sample_cost = _microseconds_to_open_a_sample(ff.open_dataset(large))
    task = (
        f"Seconds for a new process to open an indexed list of {_SAMPLES:,} samples of "
        f"{_VIDEOS:,} videos, and read a frame"
    )
    notes = [f"Making a sample and opening its video then takes {sample_cost:.0f} microseconds"]
    yield Result("saved_index, open", task, seconds, 1, at_most=True, notes=notes)

    seconds = min(_seconds_for_metadata(large) for _ in range(bench.rounds))
    task = "Seconds for `metadata()` of that list"
    yield Result("saved_index, metadata", task, seconds, 2, at_most=True)

    added = max(_worker_megabytes(large) - _worker_megabytes(small), 0)
    task = (
        f"Private MB that it adds to a loader's worker which has opened {_VISITED:,} of its "
        f"samples, over a list of {_VIDEOS:,}"
    )
    yield Result("saved_index, memory", task, added, 50, at_most=True)


def _indexed_list(bench: Bench, count: int) -> Path:
    """Indexed on first use, beside the list."""
    video = bench.inputs.videos(_SMALL, 1)[0]
    listing = CACHE / f"list-{video.stem}" / f"{count}.txt"
    done = listing.with_suffix(f".rules{LISTING_RULES}.done")
    if not done.exists():
        paths = [f"videos/class{number % 100:03}/{number:011}.mp4" for number in range(_VIDEOS)]
        for copy in (listing.parent / path for path in paths):
            copy.parent.mkdir(parents=True, exist_ok=True)
            if not copy.exists():
                shutil.copyfile(video, copy)
        listing.write_text("".join(f"{paths[n % _VIDEOS]} {n % 700}\n" for n in range(count)))
        print(f"indexing {count:,} samples", file=sys.stderr)
        ff.index(listing, beside=True)
        done.touch()
    return listing


def _seconds_for_metadata(listing: Path) -> float:
    dataset = ff.open_dataset(listing)
    start = time.perf_counter()
    columns = dataset.metadata()
    seconds = time.perf_counter() - start
    assert (columns["width"] == 64).sum() == _SAMPLES
    return seconds


def _visit(dataset: ff.Dataset, count: int) -> None:
    for position in np.random.default_rng(0).integers(len(dataset), size=count).tolist():
        dataset[position].open(threads=1).close()


def _microseconds_to_open_a_sample(dataset: ff.Dataset) -> float:
    start = time.process_time()
    _visit(dataset, 10_000)
    return (time.process_time() - start) * 1e6 / 10_000


def _worker_megabytes(listing: Path) -> float:
    dataset = ff.open_dataset(listing)
    measure = partial(_visit_and_measure, dataset)
    with ff.Loader(dataset, ff.RandomClip(1), transform=[measure], workers=1) as loader:
        return float(next(iter(loader)).frames.item())


def _visit_and_measure(dataset: ff.Dataset, *clip: object) -> np.ndarray:
    """Runs as a transform. Clean pages of the mapped file are the system's cache, and shared."""
    _visit(dataset, min(_VISITED, len(dataset)))
    kilobytes = re.findall(r"Private_Dirty: +(\d+)", Path("/proc/self/smaps_rollup").read_text())
    return np.array([int(kilobytes[0]) * 1024 / 1e6])
