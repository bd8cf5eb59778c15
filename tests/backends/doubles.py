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
    monkeypatch.setattr(cuda, "_state", cuda._CudaState())
    return nvdec


def assert_clean(double):
    """No rule was broken, and nothing is left but the decoders that are kept for reuse."""
    if isinstance(double, FakeAcl):
        assert (double.channels, list(double.memory)) == ({}, [])
    else:
        kept = {context for _, context, _ in cuda._state.idle._idle}
        if set(double.alive) != kept:
            gc.collect()  # a caught exception may hold a frame in its traceback
        assert set(double.alive) == kept
        assert len(kept) <= 4
    assert double.violations == []
