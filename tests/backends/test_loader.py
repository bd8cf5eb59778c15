"""`Loader` with a hardware back end."""

import dataclasses
import os
import sys
import threading

import av
import numpy as np
import pytest

import framefeed as ff
from tests.backends import doubles
from tests.backends.fake_acl import SYSTEM_ERROR
from tests.backends.helpers import made
from tests.support import CORPUS, level_errors, read_barcodes, render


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
        ({"on_error": "skip"}, False),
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


@pytest.fixture(
    params=[pytest.param(("CUDA", "cuda:1"), marks=pytest.mark.new_pyav), ("Ascend", "npu:1")],
    ids=["CUDA", "Ascend"],
)
def on_device(request, acl, nvdec, devices):
    """The options for a loader on threads. Nothing may have been downloaded in the end."""
    yield {"backend": request.param[0], "device": request.param[1], "workers": 2}
    assert nvdec.downloads + acl.copies[2] == 0
    assert not [each for each in threading.enumerate() if each.name == "framefeed-decode"]


def assert_like_the_cpus(batches, dataset, sampler, **options):
    options = {**options, "backend": "CPU", "device": None, "workers": 0}
    for batch, expected in zip(batches, ff.Loader(dataset, sampler, **options), strict=True):
        assert batch.sample_indices.cpu().tolist() == expected.sample_indices.tolist()
        assert len(batch.frames) == len(expected.frames)
        for clip, right in zip(batch.frames, expected.frames, strict=True):
            assert not clip.is_cpu and clip.shape == right.shape
            assert read_barcodes(clip.cpu()) == read_barcodes(right)
            assert level_errors(clip.cpu().numpy(), right).mean() < 1.5
        if not isinstance(batch.frames, list):
            assert not batch.frames.is_cpu and batch.frames.shape == expected.frames.shape


def samples(count, **options):
    return [ff.Sample(made(14, first=20 * number, **options)) for number in range(count)]


@pytest.mark.parametrize(
    "options",
    [{"on_error": "skip"}, {"on_error": "replace"}, {"on_error": "skip", "collate": "list"}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*(skipped|replaced|cannot be read|unreadable)")
@pytest.mark.slow
def test_threads_give_the_cpus_batches_whatever_fails(on_device, options):
    broken = ff.Sample(b"not a video")
    # It has another size, and fails only when its memory has been laid out.
    larger = made(14, size=(160, 288))
    at = larger.index(b"mdat") + 1000
    late = ff.Sample(larger[:at] + bytes(200) + larger[at + 200 :])
    a, b, c, d, e = samples(5)
    dataset = [a, broken, b, broken, broken, broken, c, late, d, e]
    options = {**on_device, **options, "batch_size": 3, "shuffle": False}
    with ff.Loader(dataset, ff.RandomClip(3), **options) as loader:
        assert_like_the_cpus(list(loader), dataset, ff.RandomClip(3), **options)

    assert {each.sample_index for each in loader.skipped} == {1, 3, 4, 5, 7}


@pytest.mark.slow
def test_threads_keep_to_buckets_and_resume(on_device):
    dataset = samples(4) + samples(3, size=(256, 256))
    buckets = ff.Buckets(sizes=[(72, 128), (128, 128)], frames=[5])
    options = {**on_device, "buckets": buckets, "batch_size": 2}
    with ff.Loader(dataset, **options) as loader:
        first = next(iter(loader))
        state = loader.state_dict()
        with ff.Loader(dataset, **options) as resumed:
            resumed.load_state_dict(state)
            assert_like_the_cpus([first, *resumed], dataset, None, **options)
        list(loader)
        loader.load_state_dict(state)  # with the next epoch under way
        assert_like_the_cpus([first, *loader], dataset, None, **options)


@pytest.mark.slow
def test_batches_stay_right_beside_other_work(backend, device, torch):
    """On real hardware, this shows whether the streams are ordered."""
    dataset, kept = samples(6), []
    options = {"backend": backend, "device": device, "batch_size": 2}
    load = torch.ones(1024, 1024, device=device)
    with ff.Loader(dataset, ff.RandomClip(3), workers=2 * (backend != "CPU"), **options) as loader:
        for batch in loader:
            load @ load
            kept.append(dataclasses.replace(batch, frames=batch.frames.clone()))

    assert_like_the_cpus(kept, dataset, ff.RandomClip(3), **options)


class Watched:
    """A dataset that cannot be pickled, and tells when and where it is read."""

    def __init__(self, samples):
        self.samples, self.threads = samples, set()
        self.asked = [threading.Event() for _ in samples]
        self.may_answer = threading.Event()
        self.may_answer.set()

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        if threading.current_thread() is not threading.main_thread():
            self.threads.add(threading.get_ident())
            self.asked[index].set()
            self.may_answer.wait()
        return self.samples[index]


def test_threads_read_ahead_and_never_wait_for_training(on_device, devices):
    dataset = Watched(samples(3))
    with ff.Loader(dataset, ff.RandomClip(2), shuffle=False, **on_device) as loader:
        batch = next(iter(loader))

        assert dataset.asked[2].wait(60)
    assert read_barcodes(batch.frames[0].cpu()) == batch.frame_indices[0].cpu().tolist()
    assert len(dataset.threads) == 1
    assert devices.synchronisations == devices.npu.default.synchronisations == 0
    assert devices.training not in [awaited for _, awaited in devices.waits]


def test_threads_raise_a_samples_error_and_keep_the_place(on_device):
    dataset = [*samples(1), ff.Sample(b"not a video")]
    with ff.Loader(dataset, ff.RandomClip(2), shuffle=False, **on_device) as loader:
        batches = iter(loader)
        next(batches)
        with pytest.raises(ff.VideoError, match="not a video"):
            next(batches)
        dataset[1] = samples(2)[1]

        assert [batch.sample_indices.cpu().tolist() for batch in loader] == [[1]]


def test_stalled_threads_are_an_error(on_device):
    dataset = Watched(samples(1))
    dataset.may_answer.clear()
    with pytest.raises(ff.WorkerError, match=r"stalled.*sample 0"):
        next(iter(ff.Loader(dataset, timeout=1, **on_device)))

    dataset.may_answer.set()
    for thread in threading.enumerate():
        if thread.name == "framefeed-decode":
            thread.join()


def test_stills_reach_the_device_too(on_device):
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width, encoder.pix_fmt = 144, 256, "rgb24"
    images = [bytes(encoder.encode(av.VideoFrame.from_ndarray(render(n)))[0]) for n in (4, 9)]
    with ff.Loader([ff.Sample(ff.ImageSequence(images))], **on_device) as loader:
        (batch,) = loader

    assert read_barcodes(batch.frames[0].cpu()) == [4, 9]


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
