"""Opening a long CSV, without pyarrow."""

from __future__ import annotations

import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import CACHE
from benchmarks.results import Result
from benchmarks.timing import Rounds
from benchmarks.workloads import Bench, workload

_ROWS = 3_000_000
_MEASURE = """
import csv, re, sys, time
sys.modules["pyarrow"] = None
import framefeed
start = time.process_time()
with open(sys.argv[1], newline="") as file:
    rows = sum(1 for _ in csv.reader(file)) - 1
middle = time.process_time()
dataset = framefeed.open_dataset(sys.argv[1])
end = time.process_time()
assert len(dataset) == rows and dataset[-1].key.endswith(str(rows - 1))
kilobytes = re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]
print(middle - start, end - middle, int(kilobytes) * 1024 / 1e6)
"""


@workload
def list_(bench: Bench) -> Iterator[Result]:
    command = [sys.executable, "-W", "error::UserWarning", "-c", _MEASURE, _listing(_ROWS)]
    runs = [[*map(float, subprocess.check_output(command).split())] for _ in range(bench.rounds)]
    ratios = [ours / bare for bare, ours, _ in runs]
    task = f"CPU time to open a CSV of {_ROWS:,} rows, over one bare pass of `csv.reader`"
    seconds = statistics.median(ours for _, ours, _ in runs)
    notes = [f"opening takes {seconds:.1f} s"]
    yield Result("list", task, Rounds(ratios), 5, at_most=True, notes=notes)
    task = "Peak MB of the process that opens it"
    yield Result("list, memory", task, max(run[2] for run in runs), 400, at_most=True)


def _listing(rows: int) -> Path:
    """Written on first use. Opening reads no video, so one empty file stands for them all."""
    listing = CACHE / "list" / f"{rows}.csv"
    if not listing.exists():
        (listing.parent / "videos/000").mkdir(parents=True, exist_ok=True)
        (listing.parent / f"videos/000/{0:011}.mp4").touch()
        with (partial := listing.with_suffix(".partial")).open("w") as file:
            file.write("path,label,split,caption\n")
            file.writelines(
                f'videos/{n % 700:03}/{n:011}.mp4,class {n % 700},train,"a clip, number {n}"\n'
                for n in range(rows)
            )
        partial.rename(listing)
    return listing
