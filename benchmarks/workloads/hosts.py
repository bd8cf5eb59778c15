"""qwen-vl-utils and transformers, with and without `install()`. Imports are not measured."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.inputs import Recipe
from benchmarks.results import Result
from benchmarks.timing import OURS, Rounds
from benchmarks.workloads import Bench, host_jobs, workload

LONG = Recipe(1080, 1920, 120, options=(("preset", "veryfast"),))
_WARM_UP = Recipe(144, 256, 1)
_PEER = "TorchCodec: the host's default"
_MAX_MEAN_ERROR = 2  # levels


@workload
def qwen(bench: Bench) -> Iterator[Result]:
    yield from _race(bench, "qwen", "`fetch_video` of qwen-vl-utils", speed=5, memory=8)


@workload
def transformers(bench: Bench) -> Iterator[Result]:
    yield from _race(bench, "transformers", "Qwen3-VL's video processor", speed=4, memory=3)


def _race(bench: Bench, host: str, call: str, *, speed: float, memory: float) -> Iterator[Result]:
    if not bench.on_cpu:
        return
    videos = [bench.inputs.videos(recipe, count=1)[0] for recipe in (_WARM_UP, LONG)]
    pairs = [[_turn(host, name, videos) for name in (OURS, _PEER)] for _ in range(bench.rounds)]
    ours, theirs = pairs[0]
    for fact in ("indices", "shape", "metadata"):
        if not np.array_equal(ours[fact], theirs[fact]):
            raise SystemExit(f"{host}: {fact} {ours[fact]}, but by default {theirs[fact]}.")
    error = np.abs(ours["levels"] - theirs["levels"]).mean()
    if error > _MAX_MEAN_ERROR:
        raise SystemExit(f"{host}: pixels differ from the default's by {error:.2f} levels.")

    task = f"{call} on {LONG.seconds} s of {LONG.height}p H.264, at 2 frames a second"
    seconds, megabytes = (
        np.array([[turn[figure] for turn in pair] for pair in pairs])
        for figure in ("seconds", "megabytes")
    )
    our_time, their_time = map(Rounds, 1000 * seconds.T)
    yield Result(
        host,
        task,
        their_time / our_time,
        speed,
        rival=_PEER,
        milliseconds={OURS: our_time, _PEER: their_time},
        notes=[
            f"indices, shapes and metadata are equal, and pixels differ by {error:.2f} levels on "
            "average"
        ],
    )
    our_peak, their_peak = map(Rounds, megabytes.T)
    yield Result(
        f"{host}, memory",
        f"Peak memory that the default adds, over framefeed's: {task}",
        their_peak / our_peak,
        memory,
        notes=[
            f"{OURS} adds {our_peak:.0f} MB and the default {their_peak:.0f} MB, of which the "
            f"result is {ours['result_megabytes']:.0f} MB"
        ],
    )


def _turn(host: str, contender: str, videos: list[Path]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "turn.npz")
        command = [sys.executable, "-m", host_jobs.__name__, host, contender, *videos, saved]
        subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
        with np.load(saved) as turn:
            return dict(turn)
