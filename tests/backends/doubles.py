"""Puts the doubles in place, in a test or in a worker process."""

import gc
import sys

import av

from framefeed.backends import cuda
from framefeed.backends.ascend import runtime, session
from tests.backends.fake_acl import FakeAcl
from tests.backends.fake_nvdec import FakeNvdec


def install_acl(monkeypatch):
    acl = FakeAcl()
    monkeypatch.setitem(sys.modules, "acl", acl)
    monkeypatch.setattr(runtime, "_runtimes", {})
    monkeypatch.setattr(session, "_IDLE_SECONDS", 0.00001)
    return acl


def install_nvdec(monkeypatch):
    nvdec = FakeNvdec()
    monkeypatch.setattr(av, "CodecContext", nvdec)
    monkeypatch.setattr(cuda, "Gpu", nvdec.open_gpu)
    monkeypatch.setattr(cuda, "_state", cuda._CudaState())
    return nvdec


def held(acl):
    """The channels that are open, and the buffers that have not gone back to their pool."""
    pools = [pool for each in runtime._runtimes.values() for pool in each.memory.values()]
    return acl.channels, acl.memory.keys() - {address for pool in pools for address in pool.idle}


def assert_clean(double):
    """No rule was broken, and nothing is left but what is kept for reuse."""
    if isinstance(double, FakeAcl):
        assert held(double) == ({}, set())
    else:
        kept = {context for _, context, _ in cuda._state.idle._idle}
        if set(double.alive) != kept:
            gc.collect()  # a caught exception may hold a frame in its traceback
        assert set(double.alive) == kept
    assert double.violations == []
