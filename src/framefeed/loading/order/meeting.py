"""Lets the ranks of a `torch.distributed` job tell each other a small fact.

It goes through the job's key-value store. A collective would wait for ever for a rank that does
not run the loop, and could be taken for one of the model's.
"""

from __future__ import annotations

import json
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_LATE_SECONDS = 5.0  # how long a process that has not begun the loop is waited for
_TIMEOUT_SECONDS = 300.0  # and one that has
_LONGEST_PAUSE_SECONDS = 0.2
_PIECE_BYTES = 4 << 20  # PyTorch's store refuses a message of 8 MiB

_times_held: Counter[str] = Counter()  # by name, since a loop may be run again


def running_job() -> Any:
    """The module `torch.distributed` if this process has joined a job, or else None."""
    distributed = sys.modules.get("torch.distributed")
    is_running = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if is_running else None


def first_offer(distributed: Any, name: str, offer: bytes) -> bytes:
    """What the first process to come here with this name has offered. None waits for a later."""
    store, name = distributed.distributed_c10d._get_default_store(), f"framefeed/{name}"
    _times_held[name] += 1
    name += f"/{_times_held[name]}"
    process, checksum = distributed.get_rank(), zlib.crc32(offer)
    first = json.loads(store.compare_set(name, "", json.dumps([process, checksum])))
    if first[0] == process:
        data = zlib.compress(offer, 1)
        for at in range(0, len(data), _PIECE_BYTES):
            store.append(f"{name}/offer", data[at : at + _PIECE_BYTES])
        store.set(f"{name}/whole", "")
    if first[1] == checksum:
        return offer
    store.wait([f"{name}/whole"])
    return zlib.decompress(store.get(f"{name}/offer"))


class Meeting:
    """The processes that run one loop, which is known by a name that is the same in all."""

    def __init__(self, distributed: Any, name: str) -> None:
        self._store = distributed.distributed_c10d._get_default_store()
        self._process, self._processes = distributed.get_rank(), distributed.get_world_size()
        self._name = f"framefeed/{name}"
        with suppress(RuntimeError):
            self._write(self._name, None)

    @classmethod
    def join(cls, name: str, world_size: int) -> Meeting | None:
        """Say that this process has begun the loop, if each process of a job is one of its ranks.

        Otherwise there is no meeting: the stages of a pipeline reach a step one after another.
        """
        distributed = running_job()
        if distributed is None or distributed.get_world_size() != world_size:
            return None
        return cls(distributed, name)

    def exchange(self, point: int, fact: Any) -> list[Any]:
        """The JSON facts of all who reach this point of the loop within the timeout."""
        name = f"{self._name}/{point}"
        _times_held[name] += 1
        name += f"/{_times_held[name]}"
        facts = {self._process: fact}

        def have_all_come(waited: float) -> bool:
            facts.update(self._read(name))
            if len(facts) == self._processes:
                return True
            return waited > _LATE_SECONDS and self._read(self._name).keys() <= facts.keys()

        def have_all_heard(waited: float) -> bool:
            return facts.keys() <= self._read(f"{name}/heard").keys() or waited > _LATE_SECONDS

        with suppress(RuntimeError):  # the process that serves the store has ended
            self._write(name, fact)
            self._wait_until(have_all_come)
            self._write(f"{name}/heard", None)
            if self._process == 0:  # the store may end with it
                self._wait_until(have_all_heard)
        return [facts[process] for process in sorted(facts)]

    def _wait_until(self, condition: Callable[[float], bool]) -> None:
        started = time.monotonic()
        while not condition(waited := time.monotonic() - started) and waited < _TIMEOUT_SECONDS:
            time.sleep(min(0.001 + waited / 4, _LONGEST_PAUSE_SECONDS))

    def _write(self, key: str, value: Any) -> None:
        self._store.append(key, json.dumps([self._process, value]) + "\n")

    def _read(self, key: str) -> dict[int, Any]:
        return dict(map(json.loads, self._store.get(key).splitlines()))
