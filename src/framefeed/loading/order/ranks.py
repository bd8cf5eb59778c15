"""This process's place in a distributed job."""

from __future__ import annotations

import os
import sys

from framefeed._support.arguments import whole
from framefeed._support.cores import usable_cores
from framefeed.errors import OptionError

_MAX_DEFAULT_WORKERS = 16


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Fill in what is None from `torch.distributed`, or else from RANK and WORLD_SIZE."""
    if rank is None and world_size == 1:
        rank = 0
    if rank is None or world_size is None:
        found_rank, found_size = _from_torch() or (_variable("RANK"), _variable("WORLD_SIZE"))
        if world_size is None:
            world_size = found_size or 1
        if rank is None:
            rank = 0 if world_size == 1 else found_rank
    if rank is None:
        raise OptionError(
            f"The world size is {world_size}, but the rank is unknown. Pass rank=, or call "
            "torch.distributed.init_process_group() before making the loader."
        )
    rank, world_size = whole("rank", rank, 0), whole("world_size", world_size)
    if rank >= world_size:
        raise OptionError(f"rank={rank} must be below world_size={world_size}.")
    return rank, world_size


def default_workers() -> int:
    """This rank's share of the machine's cores."""
    share = usable_cores() // (_variable("LOCAL_WORLD_SIZE") or 1)
    return max(1, min(share, _MAX_DEFAULT_WORKERS))


def _from_torch() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    return distributed.get_rank(), distributed.get_world_size()


def _variable(name: str) -> int | None:
    text = os.environ.get(name)
    try:
        return int(text) if text else None
    except ValueError:
        raise OptionError(f"The environment's {name}={text!r} must be a whole number.") from None
