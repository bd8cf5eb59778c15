"""Two things that frameworks tell no loader as they resume, read from the calls in progress."""

from __future__ import annotations

import inspect
from types import FrameType
from typing import Any


def is_accelerate_loading() -> bool:
    """Whether `Accelerator.load_state` is restoring a loader."""
    return _frame_in("accelerate.checkpointing") is not None


def lightning_goes_on() -> bool | None:
    """Whether Lightning's next loop is the rest of a restored epoch; None outside its `fit`."""
    frame = _frame_in("pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
    if frame is None:
        return None
    fit_loop: Any = frame.f_locals["self"]
    progress = fit_loop.epoch_loop.batch_progress
    is_in_a_batch = progress.current.processed > progress.current.completed
    return not (progress.is_last_batch and is_in_a_batch)


def _frame_in(*modules: str) -> FrameType | None:
    frame = inspect.currentframe()
    while frame is not None and not frame.f_globals.get("__name__", "").endswith(modules):
        frame = frame.f_back
    return frame
