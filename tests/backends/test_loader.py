"""`Loader` with a hardware back end."""

import os
import sys

import numpy as np
import pytest

import framefeed as ff
from tests.backends import doubles
from tests.backends.fake_acl import SYSTEM_ERROR
from tests.support import CORPUS, read_barcodes


class Doubled(list):
    """A dataset that brings a double into a spawned worker, and reports from there."""

    def __init__(self, samples, backend):
        super().__init__(samples)
        self.backend, self.home = backend, os.getpid()

    def __getitem__(self, index):
        if os.getpid() != self.home and not hasattr(self, "double"):
            assert "acl" not in sys.modules, "the worker was forked"
            install = doubles.install_nvdec if self.backend == "CUDA" else doubles.install_acl
            self.double = install(pytest.MonkeyPatch())
        used = sorted(self.double.used_devices)
        fields = {"default": ff.get_video_backend(), "used": used, "bad": self.double.violations}
        return ff.Sample(super().__getitem__(index).video, fields=fields)


def assert_right(batch, frames):
    for sample, indices, clip in zip(
        batch.sample_indices, batch.frame_indices, frames, strict=True
    ):
        assert read_barcodes(clip) == [100 * int(sample) + int(index) for index in indices]


@pytest.mark.parametrize("name", ["CUDA", "Ascend"])
@pytest.mark.slow
def test_workers_are_spawned_and_inherit_the_choice(acl, nvdec, class_folder, name):
    ff.set_video_backend(f"{name}:1")
    dataset = Doubled(ff.open_dataset(class_folder), name)
    with ff.Loader(dataset, ff.RandomClip(4, stride=3), batch_size=2, workers=1) as loader:
        batches = list(loader)

    for batch in batches:
        assert_right(batch, batch.frames)
    assert batches[-1].fields[-1] == {"default": f"{name}:1", "used": [1], "bad": []}
    assert (acl.shown, nvdec.frames) == (0, 0)


@pytest.mark.parametrize(
    ("options", "through_the_host"),
    [
        ({}, False),
        ({"collate": "list"}, False),
        ({"on_error": "skip"}, True),
        ({"transform": [lambda clip, rng: np.ascontiguousarray(clip)]}, True),
    ],
    ids=["stacked", "listed", "skipping", "with a function"],
)
@pytest.mark.parametrize(
    ("name", "device"),
    [pytest.param("CUDA", "cuda:1", marks=pytest.mark.new_pyav), ("Ascend", "npu:1")],
)
def test_batches_on_the_device(
    acl, nvdec, devices, class_folder, name, device, options, through_the_host
):
    options = {"transform": [ff.Resize(72)], "backend": name, "device": device, **options}
    dataset = ff.open_dataset(class_folder)
    with ff.Loader(dataset, ff.RandomClip(2), batch_size=4, workers=0, **options) as loader:
        batches = list(loader)

    for batch in batches:
        assert {batch.frames[0].device, batch.labels.device} == {device}
        assert_right(batch, [clip.cpu() for clip in batch.frames])
    assert nvdec.used_devices | acl.used_devices == {1}
    assert nvdec.downloads + acl.copies[2] == 12 * through_the_host


def test_a_dataset_gives_one_warning_for_each_reason(acl):
    files = ["vp9_alt_ref.webm", "odd_427x240.webm", "av1.mp4", "h264_b_pyramid.mp4"]
    dataset = [ff.Sample(CORPUS[file].path) for file in files]
    loader = ff.Loader(dataset, ff.EvenClips(1), workers=0, shuffle=False, backend="Ascend")
    with pytest.warns(ff.BackendWarning) as warned:
        assert len([*loader, *loader]) == 8

    assert [str(each.message).split(": ")[0] for each in warned] == [
        str(CORPUS[file].path) for file in ("vp9_alt_ref.webm", "av1.mp4")
    ]
    assert acl.shown == 2


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_failing_device_is_not_blamed_on_the_samples(acl, class_folder, on_error):
    acl.failures = {"vdec_send_stream": SYSTEM_ERROR}
    loader = ff.Loader(
        ff.open_dataset(class_folder), workers=0, backend="Ascend", on_error=on_error
    )

    with pytest.raises(ff.BackendError, match="vdec_send_stream"):
        next(iter(loader))
    assert loader.skipped == []


def test_a_fork_is_refused(nvdec, class_folder):
    with pytest.raises(ff.OptionError, match="does not survive a fork"):
        ff.Loader(ff.open_dataset(class_folder), backend="CUDA", start_method="fork")
