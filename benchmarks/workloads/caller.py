"""What a `Loader` costs the process that trains, against the release before."""

from __future__ import annotations

import io
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

import framefeed as ff
from benchmarks.inputs import CACHE, H264_256P
from benchmarks.results import Result
from benchmarks.timing import OURS, Rounds
from benchmarks.workloads import Bench, workload
from framefeed._support.atomic import replacing

_RELEASE = "fe5a942"
_ONE_SECOND = H264_256P._replace(seconds=1, options=(("g", "4"),))
_MEASURE = """
import sys, time, zlib
import framefeed as ff
assert ff.__file__.startswith(sys.argv[1])
dataset, crop = ff.open_dataset(sys.argv[2]), ff.RandomResizedCrop(224)
with ff.Loader(dataset, ff.RandomClip(1), transform=crop, batch_size=64, workers=2) as loader:
    checksum = 0
    for batch in loader:
        checksum = zlib.crc32(batch.frames, zlib.crc32(batch.frame_indices, checksum))
    start = time.process_time()
    samples = sum(len(batch) for _ in range(3) for batch in loader)
    print((time.process_time() - start) / samples * 1000, checksum)
"""


@workload
def caller(bench: Bench) -> Iterator[Result]:
    folder = bench.inputs.folder(bench.inputs.videos(_ONE_SECOND, 4), copies=256)
    sources = {OURS: Path(ff.__file__).parents[1], "release": _release()}
    times: dict[str, list[float]] = {name: [] for name in sources}
    checksums = set()
    for turn in range(bench.rounds):
        for name in sorted(sources, reverse=bool(turn % 2)):
            command = [sys.executable, "-P", "-c", _MEASURE, sources[name], folder]
            environment = {**os.environ, "PYTHONPATH": str(sources[name])}
            milliseconds, checksum = subprocess.check_output(command, env=environment).split()
            times[name].append(float(milliseconds))
            checksums.add(checksum)
    if len(checksums) > 1:
        raise SystemExit("caller: the release gives other batches.")
    rounds = {name: Rounds(values) for name, values in times.items()}
    task = (
        "One-frame samples in batches of 64, 2 workers: the calling process's CPU time in the "
        "release before, over its time now"
    )
    ratio = rounds["release"] / rounds[OURS]
    notes = [f"{rounds['release'] * 1000:.0f} and {rounds[OURS] * 1000:.0f} microseconds a sample"]
    yield Result("caller", task, ratio, target=4, milliseconds=rounds, notes=notes)


def _release() -> Path:
    """The folder to import the release from. It is taken from git and built on first use."""
    folder = CACHE / f"release-{_RELEASE}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", _RELEASE], cwd=CACHE.parent)
        with replacing(folder) as partial, tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(partial, filter="data")
            build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
            subprocess.run(build, cwd=partial, check=True)
    return folder / "src"
