"""Runs under Lightning: in one process, with ddp_fork, and then with ddp, which runs this again."""

import logging
import os
import warnings

import lightning
import torch
from common import FOLDER, attempt, loader, note, note_batch, validation
from lightning.pytorch.callbacks import BasePredictionWriter, ModelCheckpoint

import framefeed as ff

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
init_process_group = torch.distributed.init_process_group
# The ranks meet in a file, since a TCP store would listen on every interface.
torch.distributed.init_process_group = lambda *arguments, **options: init_process_group(
    *arguments, **options, init_method=f"file://{os.environ['MEETING']}"
)


class Model(lightning.LightningModule):
    def __init__(self, run, make_train=None, make_val=None):
        super().__init__()
        self.run, self.layer = run, torch.nn.Linear(3, 1)
        if make_train:
            self.train_dataloader = make_train
        if make_val:
            self.val_dataloader = make_val

    def step(self, kind, batch):
        if isinstance(batch, ff.Batch):
            batch = {"sample_index": batch.sample_indices, "frames": batch.frames}
        note_batch(self.run, kind, batch["sample_index"], batch["frames"])
        return self.layer(batch["frames"]).mean()

    def training_step(self, batch):
        return self.step("train", batch)

    def validation_step(self, batch):
        loss = self.step("sanity" if self.trainer.sanity_checking else "val", batch)
        self.log("loss", loss, on_step=True, sync_dist=True, batch_size=1)  # needs equal steps

    def predict_step(self, batch):
        return self.step("predict", batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-3)


class Writer(BasePredictionWriter):
    def write_on_batch_end(self, trainer, model, prediction, batch_indices, *_):
        note(model.run, "written", batch_indices)


def trainer(run, strategy, **options):
    os.environ["MEETING"] = str(FOLDER / f"{run.replace('/', '-')}.store")
    ranks = {} if strategy == "one" else {"strategy": strategy, "devices": 2}
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"max_epochs": 3, "enable_checkpointing": "callbacks" in options, **options}
    return lightning.Trainer(accelerator="cpu", **ranks, **quiet, **options)


def unbroken(strategy, name="unbroken", **arguments):
    """The loaders are made, measured and even tried before the ranks start."""
    run, folder = f"{strategy}/{name}", FOLDER / strategy / name
    train = loader(workers=1, **arguments)
    val = loader(validation(9), shuffle=False, **arguments)
    len(train)
    if not arguments:
        next(iter(train))
    callbacks = [
        ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1),
        ModelCheckpoint(folder, "{epoch}", save_top_k=-1),
        ModelCheckpoint(
            folder, "val-{epoch}", "loss", save_top_k=-1, save_on_train_epoch_end=False
        ),
    ]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trainer(run, strategy, callbacks=callbacks).fit(Model(run), train, val)
    note(run, "warnings", [str(each.message) for each in caught])


def resumed(strategy, name, checkpoint, **options):
    """The loaders are made in hooks, after the ranks have started."""
    run = f"{strategy}/{name}"
    model = Model(run, loader, lambda: loader(validation(7)))
    path = FOLDER / strategy / "unbroken" / f"{checkpoint}.ckpt"
    trainer(run, strategy, **options).fit(model, ckpt_path=path)


def stopped(strategy, steps):
    run = f"{strategy}/stopped"
    checkpoint = ModelCheckpoint(FOLDER / strategy / "unbroken", "stopped")
    trainer(run, strategy, max_steps=steps, callbacks=[checkpoint]).fit(Model(run, loader))


def limited(strategy, name, make_train, **options):
    run = f"{strategy}/{name}"
    trainer(run, strategy, **options).fit(Model(run, make_train), None, loader(validation(9)))


def predicted(strategy):
    run, data = f"{strategy}/predicted", loader(validation(9), shuffle=False, drop_last=True)
    trainer(run, strategy, callbacks=[Writer()]).predict(Model(run), data, return_predictions=False)


def everything(strategy):
    steps = 6 if strategy == "one" else 3
    attempt(unbroken, strategy)
    attempt(resumed, strategy, "middle", f"step={steps + 1}")
    attempt(resumed, strategy, "last batch", f"step={2 * steps}")
    attempt(resumed, strategy, "end", "epoch=1")
    attempt(unbroken, strategy, "plain", kind=ff.Loader, device="cpu")
    if strategy != "ddp_fork":
        attempt(resumed, strategy, "validated", "val-epoch=1")
        by_steps = {"max_steps": 3 * steps, "max_epochs": -1}
        attempt(resumed, strategy, "end by steps", "epoch=1", **by_steps)
        attempt(resumed, strategy, "last batch by steps", f"step={2 * steps}", **by_steps)
        attempt(stopped, strategy, steps + 1)
        attempt(resumed, strategy, "middle of a stopped run", "stopped", **by_steps)
        attempt(limited, strategy, "limited", loader, limit_train_batches=2, limit_val_batches=2)
        attempt(limited, strategy, "overfit", loader, overfit_batches=2)
        attempt(predicted, strategy)


if "LOCAL_RANK" not in os.environ:
    everything("ddp_fork")
    everything("one")
    plain = loader(kind=ff.Loader, device="cpu")
    attempt(limited, "one", "plain overfit", lambda: plain, overfit_batches=2)
everything("ddp")
