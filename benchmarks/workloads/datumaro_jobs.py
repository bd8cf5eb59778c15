"""One library's turn in the `datumaro` workload, as a script, so that its memory is its own.

It reads a job as JSON from standard input, and prints CPU seconds by stage and peak memory.
"""

from __future__ import annotations

import json
import re
import sys
import time
from pathlib import Path
from typing import Any


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


class Ours:
    def __init__(self) -> None:
        import framefeed

        self._ff = framefeed

    def open(self, path: str, key: str | None) -> Any:
        return self._ff.open_dataset(path, encryption_key=key)

    def frames(self, dataset: Any, positions: list[int]) -> list[Any]:
        samples = [dataset[position] for position in positions]
        options = {"batch_size": len(samples), "workers": 0, "shuffle": False, "color": "bgr"}
        with self._ff.Loader(samples, **options) as loader:
            return list(next(iter(loader)).frames[:, 0])

    def frames_singly(self, dataset: Any, positions: list[int]) -> None:
        for sample in map(dataset.__getitem__, positions):
            with sample.open(threads=1) as video:
                video[sample.anchor]


class Theirs:
    def __init__(self) -> None:
        import datumaro

        self._dm = datumaro

    def open(self, path: str, key: str | None) -> Any:
        options = {"encryption_key": key} if key else {}
        return self._dm.Dataset.import_from(path, "datumaro_binary", **options)

    def frames(self, dataset: Any, positions: list[int]) -> list[Any]:
        return [dataset.get(f"{position:06}", "train").media.data for position in positions]


def run(library: str, path: str, key: str | None, positions: list[int]) -> dict[str, Any]:
    side = Ours() if library == "framefeed" else Theirs()
    start = time.process_time()
    dataset = side.open(path, key)
    found: dict[str, Any] = {"items": len(dataset), "open": time.process_time() - start}
    found["megabytes"] = _peak_megabytes()
    total = 0.0
    for item in dataset:
        for box in item.annotations:
            total += box.label + box.points[2] + box.attributes["track_id"]
    found |= {"total": total, "visit": time.process_time() - start}
    if positions:
        start = time.process_time()
        frames = side.frames(dataset, positions)
        found["frames"] = time.process_time() - start
        found["thumbnails"] = [frame[::40, ::40].tolist() for frame in frames]
    if positions and isinstance(side, Ours):
        start = time.process_time()
        side.frames_singly(dataset, positions)
        found["frames singly"] = time.process_time() - start
    return found


if __name__ == "__main__":
    print(json.dumps(run(**json.load(sys.stdin))))
