"""Runs under Accelerate and Trainer, in forks of this process: one rank, two, and three."""

import multiprocessing
import os
import warnings

import numpy as np
import torch
from accelerate import Accelerator, skip_first_batches
from common import CLIPS, FOLDER, TRAIN, attempt, loader, note, note_batch, validation
from transformers import Trainer, TrainingArguments

import framefeed as ff
from framefeed.integrations.torch import ClipDataset

RENAME = {"frames": "pixel_values", "label": "labels", "sample_index": "index"}
EARLY = loader(workers=1)  # made before there are ranks


class Model(torch.nn.Module):
    def __init__(self, run):
        super().__init__()
        self.run, self.layer = run, torch.nn.Linear(3, 1)

    def forward(self, pixel_values, index, labels=None):
        if self.training:
            note_batch(self.run, "train", index, pixel_values)
        return {"loss": self.layer(pixel_values).mean(), "logits": index}


def accelerated(size, name, data, saved=None, skip=None, set_epoch=False):
    """A loop by hand that saves after every batch, or resumes from `saved`, an epoch and batch."""
    run, accelerator = f"accelerate {size}/{name}", Accelerator(gradient_accumulation_steps=4)
    model, data = accelerator.prepare(Model(run), data)
    first = 0
    if saved:
        accelerator.load_state(FOLDER / f"accelerate {size}" / str(saved))
        first = saved[0] + (saved[1] >= len(data))
    for epoch in range(first, 3):
        if set_epoch:
            data.set_epoch(epoch)
        batches = skip_first_batches(data, skip) if skip is not None and epoch == first else data
        for number, batch in enumerate(batches, 1):
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["frames"], batch["sample_index"])["loss"])
                note(run, "synced", accelerator.sync_gradients)
            if not saved and epoch == 1:
                accelerator.save_state(FOLDER / f"accelerate {size}" / str((epoch, number)))
        if not saved and epoch == 1:
            accelerator.save_state(FOLDER / f"accelerate {size}" / str((epoch, 99)))
    accelerator.wait_for_everyone()


def gathered(size):
    run, accelerator = f"accelerate {size}/gathered", Accelerator()
    for count in (1, 7, 9, 12):
        data = accelerator.prepare(loader(validation(count), shuffle=False))
        next(iter(data))
        for batches in (data, skip_first_batches(data, 0)):
            parts = [accelerator.gather_for_metrics(batch["sample_index"]) for batch in batches]
            note(run, str(count), torch.cat(parts).tolist())
    note(run, "left running", accelerator.gradient_state.in_dataloader)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "The loader has replaced")  # the broken video
        list(accelerator.prepare(loader(kind=ff.Loader)))
    note(run, "warnings", [str(each.message) for each in caught])
    try:
        list(skip_first_batches(loader(kind=ff.Loader), 1))
    except ff.FramefeedError as error:
        note(run, "refusal", str(error))


class FedTrainer(Trainer):
    def get_train_dataloader(self):
        return loader(rename=RENAME)

    def get_eval_dataloader(self, eval_dataset=None):
        return loader(validation(9), rename=RENAME, shuffle=False)


def trained(size, data, name, step=None):
    run, folder = f"{data} {size}/{name}", FOLDER / f"{data} {size}"
    arguments = TrainingArguments(
        output_dir=folder / name,
        use_cpu=True,
        per_device_train_batch_size=2,
        per_device_eval_batch_size=2,
        num_train_epochs=3,
        eval_strategy="epoch",
        save_strategy="no" if step else "steps",
        save_steps=1,
        report_to="none",
        disable_tqdm=True,
        dataloader_num_workers=int(data == "unseeded"),
        dataloader_persistent_workers=data == "unseeded",
    )

    def clips(samples):
        seed = 0 if data == "seeded" else None
        return ClipDataset(samples, ff.RandomClip(2), seed=seed, rename=RENAME, **CLIPS)

    def metrics(result):
        note(run, "val", np.asarray(result.predictions).tolist())
        return {}

    trainer = (FedTrainer if data == "fed" else Trainer)(
        Model(run),
        arguments,
        train_dataset=clips(TRAIN),
        eval_dataset=clips(validation(9)),
        compute_metrics=metrics,
    )
    trainer.train(step and str(folder / "unbroken" / f"checkpoint-{step}"))
    trainer.accelerator.wait_for_everyone()


def everything(rank, size):
    if size > 1:
        numbers = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size}
        os.environ.update({name: str(value) for name, value in numbers.items()})
        meeting = f"file://{FOLDER}/{size}.store"
        torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=size)
    attempt(gathered, size)
    if size == 3:
        return
    steps = 6 // size
    attempt(accelerated, size, "unbroken", EARLY)
    attempt(accelerated, size, "middle", loader(), (1, 1))
    attempt(accelerated, size, "skipped", loader(), (1, 1), skip=1)
    attempt(accelerated, size, "skipped by epoch", loader(), (1, 1), skip=1, set_epoch=True)
    attempt(accelerated, size, "last batch", loader(), (1, steps))
    attempt(accelerated, size, "end", loader(), (1, 99), skip=0)
    EARLY.close()
    for data in ("fed", "seeded", "unseeded"):
        attempt(trained, size, data, "unbroken")
        attempt(trained, size, data, "middle", steps + 1)
        attempt(trained, size, data, "end", 2 * steps)


os.environ["ACCELERATE_USE_CPU"] = "true"
for size in (1, 2, 3):
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=everything, args=(rank, size)) for rank in range(size)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
        assert process.exitcode == 0
