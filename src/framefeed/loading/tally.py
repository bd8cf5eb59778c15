"""What a loader records of the batches that it has delivered."""

from __future__ import annotations

from framefeed.loading.reading.result import Skipped
from framefeed.loading.workers.pending_batch import Delivery

_COUNTS = ("batches", "samples", "skipped", "cache_hits", "cache_misses")
_STAGES = ("wait", "dataset", "open", "sample", "decode", "audio", "transform")


class Tally:
    """The totals behind `Loader.stats` and `Loader.skipped`."""

    def __init__(self) -> None:
        self.skipped: dict[int, Skipped] = {}  # by sample index
        self.stats: dict[str, float] = dict.fromkeys(_COUNTS, 0)
        self.stats |= {f"{stage}_seconds": 0.0 for stage in _STAGES}

    def add(self, delivery: Delivery, wait_seconds: float) -> None:
        self.skipped |= {each.sample_index: each for each in delivery.skipped}
        self.stats["batches"] += 1
        self.stats["samples"] += len(delivery.batch)
        self.stats["skipped"] += len(delivery.skipped)
        for name, amount in {**delivery.seconds, "wait": wait_seconds}.items():
            if name in _COUNTS:
                self.stats[name] += int(amount)
            else:
                self.stats[f"{name}_seconds"] += amount
