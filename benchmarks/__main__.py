"""Runs workloads and prints their results against the targets."""

from __future__ import annotations

import argparse
import sys
import time
import warnings
from pathlib import Path

import framefeed as ff
from benchmarks import results
from benchmarks.inputs import Inputs
from benchmarks.tables import tables
from benchmarks.workloads import Bench, discover


def _arguments(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run.sh", description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="footage to make the inputs from (default: synthetic)")
    add("-w", "--workloads", nargs="+", choices=names, default=names, metavar="NAME",
        help=f"any of {', '.join(names)} (default: all)")  # fmt: skip
    add("-r", "--rounds", type=int, default=3, help="a figure is the median of the rounds")
    add("--backend", metavar="NAME",
        help="where framefeed decodes: CPU, CUDA or Ascend; the peers stay on the CPU")  # fmt: skip
    add("--save", nargs="?", type=Path, const=results.SAVED, metavar="FILE",
        help="update these workloads in FILE (default: benchmarks/results.json)")  # fmt: skip
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if arguments.folder and not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    if arguments.backend:
        with ff.Channel("h264", backend=arguments.backend) as channel:  # is the device there?
            if channel.backend != "CPU" and arguments.save == results.SAVED:
                parser.error("the saved results are the CPU's; give --save another file")
    return arguments


def main() -> None:
    workloads = discover()
    arguments = _arguments(list(workloads))
    bench = Bench(Inputs(arguments.folder), arguments.rounds, arguments.backend)
    conditions = results.describe_machine() | {
        "footage": bench.inputs.kind,
        "rounds": bench.rounds,
        "backend": bench.backend or "CPU",
    }
    measured = []
    for name in arguments.workloads:
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("error", ff.BackendWarning)  # the CPU's time would pass for it
            try:
                run = results.Run(conditions, list(workloads[name](bench)))
            except ff.BackendWarning as refusal:
                print(f"{name} is left out: {refusal}", file=sys.stderr)
                continue
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
        for result in run.results:
            for contender, milliseconds in result.milliseconds.items():
                print(f"  {milliseconds:9.2f} ms  {result.name}, {contender}", file=sys.stderr)
        measured += run.results
        if arguments.save:
            results.save(arguments.save, name, run)
    print(tables(measured, tasks=False))


if __name__ == "__main__":
    try:
        main()
    except ff.FramefeedError as error:
        sys.exit(str(error))
