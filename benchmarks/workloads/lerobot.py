"""Batches for robot policies, beside `LeRobotDataset` with TorchCodec.

LeRobot cannot share an environment with the other peers, so it gets one of its own on first use.
Both give shuffled batches of float32 tensors on one core.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import framefeed as ff
from benchmarks.inputs import CACHE, Recipe
from benchmarks.results import Result
from benchmarks.timing import OURS, Rounds
from benchmarks.workloads import Bench, workload
from benchmarks.workloads import lerobot_jobs as jobs

_ROOT = Path(__file__).parents[2]
_ROWS = jobs.EPISODES * jobs.LENGTH
_FOOTAGE = Recipe(jobs.HEIGHT, jobs.WIDTH, _ROWS // jobs.FPS, options=(("preset", "veryfast"),))
_QUIET = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "SVT_LOG": "1"}
_PEER, _TUNED = "LeRobot", "LeRobot, allocator tuned"
# glibc then keeps freed pictures for the next, instead of returning their pages to the system.
_ALLOCATORS = {
    _PEER: {},
    _TUNED: {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)},
}
_DIFFUSION = "Diffusion: two frames of each camera at 224x224, and 16 actions"
# The policy, whether there is a cache, the task, the target, and the most mean error in levels.
_RACES = {
    "lerobot, ACT": ("ACT", False, "ACT: a frame of two 640x480 cameras, and 50 actions", 3, 2),
    "lerobot, diffusion": ("diffusion", False, _DIFFUSION, 5, 2),
    "lerobot, cache": ("diffusion", True, f"{_DIFFUSION}, with a warm cache", 20, 4),
}


@workload
def lerobot(bench: Bench) -> Iterator[Result]:
    if not bench.on_cpu:
        return
    script = _ROOT / "interop" / "lerobot_environment.sh"
    python = subprocess.check_output([script, "0.4.4", sys.executable], text=True).strip()
    root = _recorded(python, bench.inputs.videos(_FOOTAGE, count=2))
    rows = np.random.default_rng(0).permutation(_ROWS)
    dataset = ff.open_dataset(root).select(rows)
    rounds: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/rows.npy", rows)
        cache = ff.Cache(f"{folder}/cache", short_side=jobs.SIDE)
        for _ in _batches(dataset, "diffusion", cache):
            pass
        for _ in range(bench.rounds):
            turn = {_PEER: _read_with_lerobot(python, root, folder, _PEER)}
            for name, (policy, is_cached, *_) in _RACES.items():
                turn[name] = jobs.measure(_batches(dataset, policy, cache if is_cached else None))
            rounds.append(turn | {_TUNED: _read_with_lerobot(python, root, folder, _TUNED)})
    for name in _RACES:
        yield _result(name, rounds)


def _result(name: str, rounds: list[dict[str, Any]]) -> Result:
    policy, _, task, target, max_error = _RACES[name]
    error = 0.0
    for key, own in rounds[0][name].items():
        expected = rounds[0][_PEER][f"{policy}/{key}"]
        if key in jobs.CAMERAS:
            error = max(error, 255 * np.abs(own - expected).mean())
        elif key != "milliseconds" and not np.array_equal(own, expected):
            raise SystemExit(f"{name}: {key} differs from LeRobot's.")
    if error > max_error:
        raise SystemExit(f"{name}: pixels differ from LeRobot's by {error:.2f} levels.")
    times = {OURS: Rounds([turn[name]["milliseconds"] for turn in rounds])}
    for peer in _ALLOCATORS:
        times[peer] = Rounds([turn[peer][f"{policy}/milliseconds"] for turn in rounds])
    notes = [
        f"{times[_TUNED] / times[OURS]:.1f} times as fast as LeRobot with glibc's allocator tuned",
        f"tables are equal, and pixels differ by {error:.2f} levels on average",
    ]
    ratio = times[_PEER] / times[OURS]
    return Result(name, task, ratio, target, rival=_PEER, milliseconds=times, notes=notes)


def _batches(dataset: ff.Dataset, policy: str, cache: ff.Cache | None) -> Iterator[dict[str, Any]]:
    with ff.Loader(
        dataset,
        ff.Window(jobs.OFFSETS[policy]),
        transform=ff.Resize((jobs.SIDE, jobs.SIDE)) if policy == "diffusion" else None,
        batch_size=jobs.BATCH_SIZE,
        workers=0,
        shuffle=False,
        layout="TCHW",
        dtype="float32",
        device="cpu",
        cache=cache,
    ) as loader:
        for batch in loader:
            yield batch.to_dict()


def _run(python: str, *arguments: object, **variables: str) -> None:
    command = [python, "-P", jobs.__file__, *map(str, arguments)]
    subprocess.run(command, check=True, env=os.environ | _QUIET | variables, stdout=sys.stderr)


def _recorded(python: str, videos: list[Path]) -> Path:
    root = CACHE / f"lerobot-{'-'.join(video.stem for video in videos)}"
    if not root.exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            _run(python, "record", f"{folder}/dataset", *videos)
            os.rename(f"{folder}/dataset", root)
    return root


def _read_with_lerobot(python: str, root: Path, folder: str, peer: str) -> dict[str, Any]:
    _run(python, "read", root, f"{folder}/rows.npy", f"{folder}/turn.npz", **_ALLOCATORS[peer])
    with np.load(f"{folder}/turn.npz") as turn:
        return dict(turn)
