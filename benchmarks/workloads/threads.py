"""One large read, spread over two threads."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

from benchmarks.floor import floor_in_threads, floor_jobs
from benchmarks.reading import open_ours
from benchmarks.request import serve
from benchmarks.results import Result
from benchmarks.timing import race
from benchmarks.workloads import Bench, workload
from benchmarks.workloads.decoding import dense_requests, sparse_requests


@workload
def threads(bench: Bench) -> Iterator[Result]:
    for name, requests in (("sparse", sparse_requests(bench)), ("dense", dense_requests(bench))):
        contenders = {}
        for count in (1, 2):
            opener = partial(open_ours, backend=bench.backend, threads=count)
            contenders[f"threads={count}"] = [partial(serve, opener, each) for each in requests]
        contenders["floor"] = floor_jobs(requests)
        contenders["two floors"] = [floor_in_threads([each, each], 2) for each in requests]
        times = race(contenders, bench.rounds, time.perf_counter)
        best = times["two floors"] / times["floor"] / 2
        notes = [f"two bare decoders that share nothing reach {best:.2f} on this machine"]
        task = f"Wall time of the `{name}` request with `threads=2` over `threads=1`"
        ratio = times["threads=2"] / times["threads=1"]
        yield Result(
            f"threads, {name}", task, ratio, 0.6, at_most=True, milliseconds=times, notes=notes
        )
