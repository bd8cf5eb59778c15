"""Choosing a back end, and what a missing device says."""

import sys
from types import SimpleNamespace

import pytest

import framefeed as ff
from framefeed.backends import cuda
from tests.support import read_barcodes

NO_SUCH_DEVICE = 99  # so that these tests also hold on a machine that has accelerators


@pytest.fixture(params=["set_video_backend", "VideoDecoder", "Channel", "Loader"])
def choose(request, video_path):
    return {
        "set_video_backend": ff.set_video_backend,
        "VideoDecoder": lambda name: ff.VideoDecoder(video_path, backend=name),
        "Channel": lambda name: ff.Channel("h264", backend=name),
        "Loader": lambda name: ff.Loader([ff.Sample(video_path)], backend=name, on_error="skip"),
    }[request.param]


@pytest.mark.new_pyav
def test_the_real_error_of_a_missing_gpu_says_what_to_install(choose, monkeypatch):
    monkeypatch.setattr(cuda, "_state", cuda._CudaState())

    with pytest.raises(ff.BackendError, match=r"CUDA device 99 .* install the NVIDIA driver"):
        choose(f"cuda:{NO_SUCH_DEVICE}")
    assert ff.get_video_backend() == "CPU"


@pytest.mark.parametrize("module", [None, SimpleNamespace()], ids=["missing", "another acl"])
def test_without_pyacl(choose, monkeypatch, module):
    monkeypatch.setitem(sys.modules, "acl", module)

    with pytest.raises(ff.BackendError, match=r"pyACL.* Install the Ascend driver and the CANN"):
        choose("Ascend")


@pytest.mark.parametrize("call", ["init", "set_device", "sys_init"])
def test_an_npu_that_does_not_start_may_start_later(acl, call, video_path):
    acl.failures = {(call, 1): 507008}
    with pytest.raises(ff.BackendError, match=f"{call} gave code 507008.* Install"):
        ff.set_video_backend("Ascend")

    with ff.VideoDecoder(video_path, backend="Ascend") as video:
        assert read_barcodes(video[:1]) == [0]


@pytest.mark.parametrize("name", ["gpu", "", "cpu:0", "cuda:", "cuda:-1", "npu", " CPU"])
def test_unknown_names(choose, name):
    with pytest.raises(ValueError, match='Use "CPU", "CUDA" or "Ascend"'):
        choose(name)


@pytest.mark.parametrize("name", [None, 0, b"CPU"])
def test_a_name_is_a_string(name):
    with pytest.raises(TypeError, match="is not a name"):
        ff.set_video_backend(name)


def test_a_video_keeps_the_back_end_that_it_was_opened_with(acl, video_path):
    before = ff.VideoDecoder(video_path)
    ff.set_video_backend("ASCEND:01")
    overriding, after = ff.VideoDecoder(video_path, backend="cpu"), ff.VideoDecoder(video_path)

    assert read_barcodes([before[1], overriding[2], after[3]]) == [1, 2, 3]
    assert (before.backend, overriding.backend, after.backend) == ("CPU", "CPU", "Ascend")
    assert (ff.get_video_backend(), acl.used_devices, acl.shown) == ("Ascend:1", {1}, 1)


@pytest.mark.parametrize("device", [f"cuda:{NO_SUCH_DEVICE}", f"npu:{NO_SUCH_DEVICE}", "abacus"])
def test_a_device_that_pytorch_lacks(torch, video_path, device):
    with ff.VideoDecoder(video_path) as video, pytest.raises(ff.BackendError) as caught:
        video.get_frames_at([0], device=device)

    assert all(part in str(caught.value) for part in ("barcodes.mp4", device, "Install"))


def test_a_device_without_pytorch(monkeypatch, video_path):
    monkeypatch.setitem(sys.modules, "torch", None)

    with pytest.raises(ff.BackendError, match="needs torch"):
        ff.VideoDecoder(video_path).get_frames_at([0], device="cuda:0")


@pytest.mark.parametrize(("name", "kind"), [("CUDA", "cuda"), ("Ascend", "npu")])
def test_a_fork_after_pytorch_alone_used_the_device(
    devices, torch, monkeypatch, choose, name, kind
):
    monkeypatch.setattr(getattr(torch, kind), "_is_in_bad_fork", lambda: True, raising=False)

    with pytest.raises(ff.BackendError, match='"spawn"'):
        choose(name)
