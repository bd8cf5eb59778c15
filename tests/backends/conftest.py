"""Every test here ends by checking that its double saw no rule broken and nothing left over."""

import os
import warnings

import pytest

import framefeed as ff
from framefeed.backends import choice
from framefeed.backends.ascend import session
from tests.backends import doubles

REQUIRED = os.environ.get("FRAMEFEED_TEST_BACKEND", "").lower()


@pytest.fixture(autouse=True)
def _no_surprises(monkeypatch):
    """A fallback would let the CPU pass a device's test, so only a test that expects one may."""
    monkeypatch.setattr(choice, "_default", "CPU")
    with warnings.catch_warnings():
        warnings.simplefilter("error", ff.BackendWarning)
        yield


@pytest.fixture
def acl(monkeypatch):
    double = doubles.install_acl(monkeypatch)
    yield double
    doubles.assert_clean(double)


@pytest.fixture
def nvdec(monkeypatch):
    double = doubles.install_nvdec(monkeypatch)
    yield double
    doubles.assert_clean(double)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(session, "STALL_SECONDS", 0.05)


@pytest.fixture
def torch():
    """On one thread: on busy cores, its pool makes small operations a hundred times slower."""
    module = pytest.importorskip("torch")
    threads = module.get_num_threads()
    module.set_num_threads(1)
    yield module
    module.set_num_threads(threads)


@pytest.fixture
def devices(monkeypatch, torch, acl, nvdec):
    """PyTorch with two GPUs and two NPUs, which the doubles know of."""
    from tests.backends.fake_devices import FakeDevices
    from tests.backends.fake_npu import NpuMemory

    with FakeDevices(monkeypatch) as fake:
        fake.npu = NpuMemory(monkeypatch)
        acl.tensor_at = fake.npu.tensor_at
        yield fake


def _real(name):
    return pytest.param(name, marks=pytest.mark.hardware, id=f"{name}-hardware")


# With no device the hardware cases would be hundreds of skips, so they exist only when asked for.
_HARDWARE = [_real(name) for name in ("CUDA", "Ascend") if name.lower() == REQUIRED]


@pytest.fixture(params=["CPU", "CUDA-double", "Ascend-double", *_HARDWARE])
def backend(request):
    """The name of each back end in turn. FRAMEFEED_TEST_BACKEND adds a real device."""
    name, _, double = request.param.partition("-")
    if double:
        request.getfixturevalue("nvdec" if name == "CUDA" else "acl")
    return name


@pytest.fixture
def device(request, backend):
    """PyTorch's name of the back end's device; for the CPU, of some other."""
    if not request.node.get_closest_marker("hardware"):
        request.getfixturevalue("devices")
    return "npu:0" if backend == "Ascend" else "cuda:0"
