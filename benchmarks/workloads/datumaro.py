"""100,000 annotated frames, beside Datumaro. Each turn is a new process; imports are not timed."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import framefeed as ff
from benchmarks.inputs import CACHE, H264_360P
from benchmarks.results import Result
from benchmarks.timing import OURS, Rounds
from benchmarks.workloads import Bench, datumaro_jobs, workload

ITEMS, BOXES, FRAMES = 100_000, 5, 50
PEER = "Datumaro 1.10"  # it still reads encrypted sets
_KEY = "datum-" + "A" * 43 + "="  # guards nothing
_ENVIRONMENT = Path(__file__).parents[2] / "interop" / "environment.sh"
_MAX_MEAN_ERROR = 3  # levels; OpenCV ignores the stream's colour matrix

Turns = dict[str, list[dict[str, Any]]]


@workload
def datumaro(bench: Bench) -> Iterator[Result]:
    (video,) = bench.inputs.videos(H264_360P, count=1)
    pythons = {
        OURS: sys.executable,
        PEER: subprocess.check_output([_ENVIRONMENT, "1.10"], text=True).strip(),
    }
    for kind, key in (("plain", None), ("encrypted", _KEY)):
        path = _dataset(video, kind, key)
        chosen = [] if key else np.random.default_rng(0).choice(H264_360P.frames, FRAMES).tolist()
        turns: Turns = {name: [] for name in pythons}
        for _ in range(bench.rounds):
            for name, python in pythons.items():
                turns[name].append(_turn(python, name, path, key, chosen))
        _check_agreement(turns)
        content = f"{ITEMS:,} {kind} frame items with {BOXES} boxes each"
        yield _race(turns, "open", f"open {kind}", f"Open {content}", 10)
        task = f"Open {content}; read each box's label, a corner and an attribute"
        yield _race(turns, "visit", f"visit {kind}", task, 3)
        if chosen:
            task = f"{FRAMES} random frame items of 40 s of 360p H.264, as one `Loader` batch"
            result = _race(turns, "frames", "frames", task, 20)
            singly = 1000 * Rounds([turn["frames singly"] for turn in turns[OURS]])
            result.notes.append(
                f"with a new decoder for each frame, framefeed takes {singly:.0f} ms"
            )
            yield result
        peaks = _by_round(turns, "megabytes")
        yield Result(
            f"datumaro, memory {kind}",
            f"Peak memory of the process that opens {content}, over Datumaro's",
            peaks[OURS] / peaks[PEER],
            0.25,
            at_most=True,
            notes=[", ".join(f"{name} {peak:.0f} MB" for name, peak in peaks.items())],
        )


def _dataset(video: Path, kind: str, key: str | None) -> Path:
    path = CACHE / f"datumaro-{kind}-{video.stem}"
    if not path.exists():
        print(f"writing {path.name}", file=sys.stderr)
        with warnings.catch_warnings(action="ignore"):  # that the video stays plain
            samples = {"train": _samples(video)}
            ff.write_datumaro(samples, path, encryption_key=key, categories=["car", "person"])
    return path


def _samples(video: Path) -> Iterator[ff.Sample]:
    rng = np.random.default_rng(0)
    for number in range(ITEMS):
        boxes = []
        for box, corners in enumerate((rng.integers(4, 720, (BOXES, 4)) / 4).tolist()):
            track = number // 100 * BOXES + box
            attributes = {"track_id": track, "keyframe": number % 10 == 0, "occluded": False}
            boxes.append(ff.Bbox(*corners, label=box % 2, object_id=track, attributes=attributes))
        frame = number % H264_360P.frames
        options = {"key": f"{number:06}", "anchor": frame, "fields": {"frame": frame}}
        yield ff.Sample(video, annotations=boxes, **options)


def _turn(python: str, name: str, path: Path, key: str | None, chosen: list[int]) -> dict[str, Any]:
    job = {"library": name, "path": str(path), "key": key, "positions": chosen}
    # The other peers' libraries must not replace OpenCV's own.
    environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    environment["OPENCV_FFMPEG_THREADS"] = "1"
    command = [python, "-P", datumaro_jobs.__file__]
    return json.loads(
        subprocess.check_output(command, input=json.dumps(job), text=True, env=environment)
    )


def _check_agreement(turns: Turns) -> None:
    ours = turns[OURS][0]
    for name, (theirs, *_) in turns.items():
        errors = np.abs(np.subtract(ours.get("thumbnails", [0]), theirs.get("thumbnails", [0])))
        worst = errors.reshape(len(errors), -1).mean(axis=1).max()
        if (theirs["items"], theirs["total"]) != (ITEMS, ours["total"]) or worst > _MAX_MEAN_ERROR:
            raise SystemExit(f"framefeed and {name} read other items, boxes or frames.")


def _by_round(turns: Turns, figure: str) -> dict[str, Rounds]:
    return {name: Rounds([turn[figure] for turn in own]) for name, own in turns.items()}


def _race(turns: Turns, stage: str, name: str, task: str, target: float) -> Result:
    times = {name: 1000 * seconds for name, seconds in _by_round(turns, stage).items()}
    ratio = times[PEER] / times[OURS]
    return Result(f"datumaro, {name}", task, ratio, target, rival=PEER, milliseconds=times)
