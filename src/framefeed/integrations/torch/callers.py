"""What frameworks tell no loader, read from the calls in progress."""

from __future__ import annotations

import inspect
from types import FrameType
from typing import Any


def is_accelerate_loading() -> bool:
    """Whether `Accelerator.load_state` is restoring a loader."""
    return _frame_in("accelerate.checkpointing") is not None


def is_trainer_running() -> bool:
    """Whether the call comes from Hugging Face's Trainer."""
    return _frame_in("transformers.trainer") is not None


def lightning_goes_on() -> bool | None:
    """Whether Lightning's next loop is the rest of a restored epoch; None outside its `fit`."""
    frame = _frame_in("pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
    if frame is None:
        return None
    fit_loop: Any = frame.f_locals["self"]
    progress = fit_loop.epoch_loop.batch_progress
    is_in_a_batch = progress.current.processed > progress.current.completed
    return not (progress.is_last_batch and is_in_a_batch)


def recount_in_lightning(steps: int) -> None:
    """Tell a running `fit` the steps of its next epoch, if it trains on the whole of one loader.

    Lightning asks only once. It would cut a longer epoch short, and not validate after a shorter.
    """
    frame = _frame_in("pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
    if frame is None:
        return
    fit_loop: Any = frame.f_locals["self"]
    trainer, loaders = fit_loop.trainer, vars(fit_loop).get("_combined_loader")
    fetcher, share = vars(fit_loop).get("_data_fetcher"), trainer.limit_train_batches
    if not trainer.training or loaders is None or fetcher is None:
        return
    if len(loaders.flattened) == 1 and isinstance(share, float) and share == 1:
        fit_loop.max_batches = fetcher.length = loaders.limits = steps
        if isinstance(trainer.val_check_interval, float):
            trainer.val_check_batch = max(int(steps * trainer.val_check_interval), 1)


def lightning_ranks() -> tuple[int, int] | None:
    """The rank and world size by which the running Trainer shares out data; None outside one.

    A Trainer with one device may run in what is left of a larger job, as when testing after `fit`.
    """
    frame = _frame_in("pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")
    if frame is None:
        return None
    shares = frame.f_locals["self"].distributed_sampler_kwargs
    return (shares["rank"], shares["num_replicas"]) if shares else (0, 1)


def _frame_in(*modules: str) -> FrameType | None:
    frame = inspect.currentframe()
    while frame is not None and not frame.f_globals.get("__name__", "").endswith(modules):
        frame = frame.f_back
    return frame
