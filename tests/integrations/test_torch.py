"""Batches as tensors, and the map-style dataset."""

import runpy
import sys

import numpy as np
import pytest

import framefeed as ff
from tests.loading.helpers import AUGMENT, one, shown

torch = pytest.importorskip("torch")

from framefeed.integrations.torch import ClipDataset  # noqa: E402


@pytest.fixture
def dataset(class_folder):
    return ff.open_dataset(class_folder)


def test_tensors_share_the_batch_s_memory(dataset):
    batch = one(dataset[2], ff.EvenClips(2), workers=1)
    tensors = batch.to_torch()
    assert tensors.frames.data_ptr() == batch.frames.ctypes.data
    assert tensors.labels.tolist() == [1] and tensors.is_padding.dtype == torch.bool


@pytest.mark.slow
def test_a_tensor_alone_keeps_its_pixels(dataset):
    with ff.Loader(dataset, ff.EvenClips(2), workers=2, shuffle=False, device="cpu") as loader:
        held = [batch.frames[0, 1:] for _ in range(3) for batch in loader]
    assert [shown(tensor.numpy()) for tensor in held] == [[100 * n + 20] for n in range(6)] * 3


def test_device_moves_cameras_and_lists_too(video_path):
    batch = one(ff.Sample({"left": video_path}), ff.EvenClips(1), collate="list", device="meta")
    assert batch.frames["left"][0].device.type == batch.sample_indices.device.type == "meta"


def test_a_missing_device_is_refused_at_once(dataset):
    with pytest.raises(ff.BackendError, match="cuda:99"):
        ff.Loader(dataset, device="cuda:99")


@pytest.mark.slow
def test_workers_can_use_torch_after_the_caller_has(dataset):
    def product(clip, rng):
        return (torch.ones(300, 300) @ torch.ones(300, 300)).exp2().isinf().sum()

    expected = product(None, None)
    batch = one(dataset[0], ff.EvenClips(1), transform=product, workers=1, start_method="fork")
    assert batch.frames.tolist() == [expected]


def test_a_seeded_dataset_gives_the_loader_s_clips_through_persistent_workers(dataset):
    options = {"transform": AUGMENT, "seed": 4, "layout": "TCHW"}
    clips = ClipDataset(dataset, ff.RandomClip(3), **options)
    theirs = torch.utils.data.DataLoader(clips, 4, num_workers=1, persistent_workers=True)
    ours = ff.Loader(dataset, ff.RandomClip(3), batch_size=4, shuffle=False, workers=0, **options)
    for epoch in range(2):
        clips.set_epoch(epoch)
        for batch, expected in zip(theirs, list(ours), strict=True):
            np.testing.assert_array_equal(batch["frames"], expected.frames)
            assert batch["label"].tolist() == expected.labels.tolist()
            assert batch["key"] == expected.keys


def test_an_unseeded_dataset_follows_torch_s_generator(video_path):
    clips = ClipDataset([ff.Sample(video_path, fields={"a": 1})], ff.RandomClip(1), extras=True)

    def draws():
        torch.manual_seed(0)
        return [shown(clips[-1]["frames"].numpy())[0] for _ in range(8)]

    assert draws() == draws() and len(set(draws())) > 3
    (item,) = clips
    assert item["fields"] == {"a": 1} and "label" not in item


def test_an_unreadable_video_raises():
    with pytest.raises(ff.SourceError, match=r"missing\.mp4"):
        ClipDataset([ff.Sample("missing.mp4")])[0]


def test_without_pytorch_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"framefeed\[torch\]"):
        runpy.run_path(sys.modules[ClipDataset.__module__].__file__)


def test_fields_that_only_some_samples_have_collate(video_path):
    fields = [{"n": 1}, {"n": 2, "txt": "a cat"}, {"n": 3}]
    samples = [ff.Sample(video_path, fields=each) for each in fields]
    clips = ClipDataset(samples, ff.RandomClip(1), extras=True)

    (batch,) = torch.utils.data.DataLoader(clips, batch_size=3)

    assert batch["fields"]["txt"] == [None, "a cat", None]
    assert batch["fields"]["n"].tolist() == [1, 2, 3]
    assert clips[1]["fields"] == fields[1]
