"""What training frameworks see of a plain `Loader`, and what it sees of them. None is imported."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from framefeed.errors import OptionTypeError

ADVICE = "Use framefeed.integrations.torch.DataLoader, which takes the same arguments."


class EpochSetter:
    """Stands where PyTorch's loaders have a sampler, and passes the epoch on."""

    def __init__(self, start_epoch: Callable[[int], None]) -> None:
        self._start_epoch = weakref.WeakMethod(start_epoch)  # a dropped loader ends its workers

    def set_epoch(self, epoch: int) -> None:
        if start_epoch := self._start_epoch():
            start_epoch(epoch)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> NoReturn:
        raise OptionTypeError(
            f"A Loader cannot be rebuilt from its sampler, as skip_first_batches does. {ADVICE}"
        )

    __len__ = __iter__


def epoch_setter(start_epoch: Callable[[int], None]) -> Any:
    kind: Any = EpochSetter
    if data := sys.modules.get("torch.utils.data"):
        # With any other sampler, Lightning's overfit_batches would try to rebuild the loader.
        kind = type(kind.__name__, (kind, data.SequentialSampler), {})
    return kind(start_epoch)


def accelerate_state() -> Any:
    """The module `accelerate.state` if this process has made an `Accelerator`, or else None."""
    state = sys.modules.get("accelerate.state")
    return state if state is not None and state.is_initialized() else None


def accelerate_loops() -> list[Any]:
    """The loaders that Accelerate takes to be running, the innermost last."""
    state = accelerate_state()
    loops = state.GradientState().dataloader_references if state else []
    return [loop for loop in loops if loop is not None]


def accelerate_needs_last_batch() -> bool:
    """Whether Accelerate gathers or accumulates, for which it must know an epoch's last batch."""
    state = accelerate_state()
    return (
        bool(state) and max(state.PartialState().num_processes, state.GradientState().num_steps) > 1
    )
