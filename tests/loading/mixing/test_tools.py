"""Mixes and buckets in the commands, PyTorch and Ray."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import framefeed as ff
from tests.support.commands import run_command

FLAGS = ["--bucket-sizes", "64x36,48x64", "--bucket-frames", "13", "--bucket-fps", "16"]
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def batches(data, **options):
    with ff.Loader(data, workers=0, **options) as loader:
        return list(loader)


def test_a_sheet_shows_a_sample_of_each_bucket(clips, stills, buckets, tmp_path):
    report = ff.sheet(ff.mix([clips, stills]), tmp_path / "sheet.png", buckets=buckets)

    assert [use.num_samples for use in report.buckets.buckets] == [2, 1, 3, 1, 0, 1, 1, 0, 1]
    assert list(map(len, report.frame_indices)) == [1, 5, 6, 1, 6, 1, 6]
    assert report.titles[1] == "64x36, 5 frames"
    assert report.captions[1].startswith("1 of 10 samples, 0% cropped: cat/wide_short")


@pytest.mark.slow
def test_the_commands_print_the_counts_and_the_crop(clips, tmp_path):
    sheet = run_command("sheet", clips.name, tmp_path / "sheet.png", *FLAGS).stdout
    timing = ["--seconds", "0.1", "--workers", "0", "--pack-videos", "1"]
    bench = json.loads(run_command("bench", clips.name, *FLAGS, *timing, "--json").stdout)

    assert "48x64, 13 frames: 2 samples, 25.0% of the picture cropped away" in sheet
    assert "1 sample in no bucket" in sheet
    assert [use["num_samples"] for use in bench["buckets"]["buckets"]] == [3, 2]
    assert bench["buckets"]["too_short"] == [2] and bench["caching"] and bench["packing"]
    assert not any("cannot be read" in note for note in bench["notes"])
    assert "--bucket-frames" in run_command("bench", clips.name, *FLAGS[:2]).stderr


@pytest.mark.slow
def test_the_data_loader_gives_the_loaders_batches_and_resumes(clips, stills, buckets):
    pytest.importorskip("torch")
    from framefeed.integrations.torch import DataLoader

    data, options = ff.mix([clips, stills], [1, 2]), {"buckets": buckets, "batch_size": 2}
    first, second = (DataLoader(data, workers=0, **options) for _ in range(2))
    found = [next(iter(first))]
    second.load_state_dict(first.state_dict())
    found += second

    assert len(first) == len(found) and len(first.sampler) == len(data)
    for own, batch in zip(found, batches(data, **options), strict=True):
        assert (own["frames"].numpy() == batch.frames).all()
        assert own["dataset_index"].tolist() == batch.dataset_indices.tolist()


@pytest.mark.slow
def test_a_clip_dataset_follows_the_epochs_of_a_mix(clips, stills):
    pytest.importorskip("torch")
    from framefeed.integrations.torch import ClipDataset

    data = ff.mix([clips, stills], length=4)
    items, loader = (
        ClipDataset(data, ff.RandomClip(1), seed=2),
        ff.Loader(data, ff.RandomClip(1), seed=2, workers=0),
    )
    for epoch in range(2):
        items.set_epoch(epoch)
        for number, batch in enumerate(loader):
            assert (items[number]["frames"].numpy() == batch.frames[0]).all()
            assert items[number]["dataset_index"] == batch.dataset_indices[0]


@pytest.mark.slow
def test_ray_gives_the_loaders_clips(clips, stills, buckets, monkeypatch):
    pytest.importorskip("ray")
    from framefeed.integrations.ray import RayExecutor, read_clips

    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    data = ff.mix([clips, stills], [1, 2])
    with RayExecutor(num_cpus=1, object_store_memory=100 << 20):
        rows = read_clips(data, buckets=buckets, shuffle=True, block_size=2).take_all()

    assert sorted(
        (row["key"], row["dataset_index"], row["frames"].tobytes()) for row in rows
    ) == sorted(
        (batch.keys[0], batch.dataset_indices[0], batch.frames.tobytes())
        for batch in batches(data, buckets=buckets)
    )
    shapes = {(row["bucket"], row["frames"].shape) for row in rows}
    assert len(shapes) == len(dict(shapes)) == len({shape for _, shape in shapes}) > 2


@pytest.mark.slow
def test_lightning_runs_and_validates_epochs_of_different_lengths(clips, stills, buckets, tmp_path):
    lightning, torch = pytest.importorskip("lightning"), pytest.importorskip("torch")
    from framefeed.integrations.torch import DataLoader

    data, options = ff.mix([clips, stills], length=5), {"buckets": buckets, "batch_size": 4}
    with ff.Loader(data, workers=0, **options) as loader:
        epochs = [[batch.keys for batch in loader] for _ in range(6)]
    events = []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch):
            events.append(batch["key"])
            return self.weight.sum()

        def validation_step(self, batch):
            events.append("validated")

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(checkpoint=None, **limits):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            enable_checkpointing=False, num_sanity_val_steps=0, accelerator="cpu", **quiet, **limits
        )
        loaders = DataLoader(data, workers=0, **options), DataLoader(stills[:1], workers=0)
        trainer.fit(Model(), *loaders, ckpt_path=checkpoint)
        return trainer

    fit(max_epochs=2).save_checkpoint(tmp_path / "saved.ckpt")
    fit(tmp_path / "saved.ckpt", max_epochs=6)

    assert min(map(len, epochs)) < len(epochs[0]) < max(map(len, epochs))
    assert events == [event for epoch in epochs for event in (*epoch, "validated")]


@pytest.mark.slow
def test_trainer_gets_every_batch_in_turn_and_resumes_exactly(clips, stills, buckets, tmp_path):
    pytest.importorskip("transformers"), pytest.importorskip("accelerate")
    script = Path(__file__).with_name("under_trainer.py")
    folders = clips.name, stills.name, tmp_path
    subprocess.run([sys.executable, script, *folders], check=True, env=os.environ | OFFLINE)
    runs = json.loads((tmp_path / "runs.json").read_text())

    data, options = ff.mix([clips, stills], length=5), {"buckets": buckets, "batch_size": 4}
    with ff.Loader(data, workers=0, **options) as loader:
        epochs = [[batch.sample_indices.tolist() for batch in loader] for _ in range(9)]
    wanted = [batch for epoch in epochs for batch in epoch][: 6 * len(epochs[0])]
    assert min(map(len, epochs[:6])) < len(epochs[0]) < max(map(len, epochs[:6]))
    assert runs == [wanted[start:] for start in range(len(wanted))]
