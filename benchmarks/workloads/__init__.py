"""The workloads. To add one, put a module in this folder:

    @workload
    def example(bench: Bench) -> Iterator[Result]:
        videos = bench.inputs.videos(H264_256P, count=4)
        milliseconds = race({OURS: [...], "rival": [...]}, bench.rounds)
        yield against_fastest("example", "What is asked", milliseconds, target=2, notes=[])

The function's name selects it on the command line, and each result is a row in the tables.
`race` gives each time as `timing.Rounds`, so a ratio of two is paired and has a range. Wrap
figures that you measure in another way in `Rounds` too.
`reading.compare_reads` and `loading.compare_loaders` do all the rest for the usual races.
Import what only your workload needs inside its function: every run imports every module.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.inputs import Inputs
from benchmarks.results import Result


@dataclass(frozen=True)
class Bench:
    """What the command line asks of every workload."""

    inputs: Inputs
    rounds: int
    backend: str | None

    @property
    def on_cpu(self) -> bool:
        return (self.backend or "cpu").lower() == "cpu"


Workload = Callable[[Bench], Iterator[Result]]
_WORKLOADS: dict[str, Workload] = {}


def workload(function: Workload) -> Workload:
    """Register a workload under its function's name, less a trailing underscore."""
    name = function.__name__.removesuffix("_")
    if _WORKLOADS.setdefault(name, function) is not function:
        raise ValueError(f"two workloads are named {name!r}")
    return function


def discover() -> dict[str, Workload]:
    """The workloads of all modules in this folder."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return dict(_WORKLOADS)
