"""This process's place in a distributed job."""

from __future__ import annotations

import os
from collections.abc import Callable

from framefeed._support.arguments import whole
from framefeed._support.cores import usable_cores
from framefeed.errors import OptionError
from framefeed.loading.order.meeting import running_job

_MAX_DEFAULT_WORKERS = 16


class Ranks:
    """Looks for the rank whenever it is asked, as frameworks start ranks after loaders are made.

    What is None comes from `host`, from `torch.distributed`, or else from RANK and WORLD_SIZE.
    A rank that was known at the start outlasts changes to those variables, and the job's end.
    """

    def __init__(
        self,
        rank: int | None,
        world_size: int | None,
        host: Callable[[], tuple[int, int] | None] | None = None,
    ) -> None:
        self._host = host
        self._rank = None if rank is None else whole("rank", rank, 0)
        self._world_size = None if world_size is None else whole("world_size", world_size)
        self._first_job: tuple[int | None, int] = None, 1
        if (job := self._look())[1] > 1:
            self._first_job = job
        if rank is not None and world_size is not None:
            self.find()

    def guess(self) -> tuple[int, int]:
        """The rank and the world size so far, which is enough to count an epoch's steps."""
        rank, world_size = self._look()
        return min(rank or 0, world_size - 1), world_size

    def find(self) -> tuple[int, int]:
        """The rank and the world size, or an error if they do not make a place in a job."""
        rank, world_size = self._look()
        if rank is None:
            raise OptionError(
                f"The world size is {world_size}, but the rank is unknown. Pass rank=, or call "
                "torch.distributed.init_process_group() before the first loop."
            )
        if whole("rank", rank, 0) >= world_size:
            raise OptionError(f"rank={rank} must be below world_size={world_size}.")
        return rank, world_size

    def _look(self) -> tuple[int | None, int]:
        rank, world_size = self._rank, self._world_size
        if world_size is None or (rank is None and world_size > 1):
            hosted = self._host() if self._host and world_size is None and rank is None else None
            named = _from_environment() if self._first_job[0] is None else self._first_job
            found_rank, found_size = hosted or _from_torch() or named
            if not hosted and found_size == 1 and (found_rank is None or world_size is None):
                found_rank, found_size = self._first_job
            rank = found_rank if rank is None else rank
            world_size = whole("world_size", world_size or found_size)
        return 0 if world_size == 1 and self._rank is None else rank, world_size


def default_workers() -> int:
    """This rank's share of the machine's cores."""
    share = usable_cores() // (_variable("LOCAL_WORLD_SIZE") or 1)
    return max(1, min(share, _MAX_DEFAULT_WORKERS))


def _from_torch() -> tuple[int, int] | None:
    if (distributed := running_job()) is None:
        return None
    return distributed.get_rank(), distributed.get_world_size()


def _from_environment() -> tuple[int | None, int]:
    rank = _variable("RANK")
    if rank is None and _variable("NODE_RANK") == 0:  # Lightning's launcher sets no RANK
        rank = _variable("LOCAL_RANK")
    return rank, _variable("WORLD_SIZE") or 1


def _variable(name: str) -> int | None:
    text = os.environ.get(name)
    try:
        return int(text) if text else None
    except ValueError:
        raise OptionError(f"The environment's {name}={text!r} must be a whole number.") from None
