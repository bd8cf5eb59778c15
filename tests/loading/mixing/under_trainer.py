"""Trains on a bucketed mix, and again from each step. Accelerate's state stays in this process."""

import json
import sys
from pathlib import Path

import torch
from transformers import Trainer, TrainingArguments

import framefeed as ff
from framefeed.integrations.torch import DataLoader

clips, stills, folder = map(Path, sys.argv[1:])
data = ff.mix([ff.open_dataset(clips), ff.open_dataset(stills, images=True)], length=5)
buckets = ff.Buckets([(36, 64), (48, 48), (64, 36)], frames=[1, 5, 13], fps=16)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def forward(self, index):
        self.seen.append(index.tolist())
        return {"loss": self.weight.sum()}


class MixTrainer(Trainer):
    def get_train_dataloader(self):
        rename = {"sample_index": "index"}
        return DataLoader(data, buckets=buckets, batch_size=4, workers=0, rename=rename)


def train(checkpoint=None):
    arguments = TrainingArguments(
        output_dir=folder,
        use_cpu=True,
        num_train_epochs=6,
        save_strategy="no" if checkpoint else "steps",
        save_steps=1,
        report_to="none",
        disable_tqdm=True,
    )
    MixTrainer(model := Model(), arguments).train(checkpoint)
    return model.seen


runs = [train()]
runs += [train(str(folder / f"checkpoint-{step}")) for step in range(1, len(runs[0]))]
(folder / "runs.json").write_text(json.dumps(runs))
