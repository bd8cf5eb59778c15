"""Signals that go to a whole job, as a scheduler sends them."""

import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import framefeed as ff
from tests.loading.helpers import eventually, is_running
from tests.support import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc"),
    pytest.mark.parametrize("method", ["fork", "spawn"]),
]

CHECKPOINTING = """
    import os, signal, sys, time
    import numpy as np
    import framefeed as ff
    from framefeed.loading.workers.processes import WorkerProcess

    assert os.getsid(0) == os.getpid()
    caller, seen = os.getpid(), []

    def handle(number, frame):
        if os.getpid() != caller:
            os._exit(1)
        seen.append(number)

    def signalled_at_once(start):
        def started(*arguments):
            process = start(*arguments)
            os.killpg(caller, signal.SIGALRM)
            return process
        return started

    signal.signal(signal.SIGALRM, handle)
    setattr(WorkerProcess, sys.argv[2], signalled_at_once(getattr(WorkerProcess, sys.argv[2])))
    loader = ff.Loader(
        ff.open_dataset(sys.argv[1]), ff.EvenClips(1), workers=1, start_method=sys.argv[2],
        transform=lambda clip, rng: np.array([os.getpid()]),
    )
    workers = {batch.frames.item() for batch in loader}
    for number in (signal.SIGUSR1, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, handle)
        os.killpg(caller, number)
        workers |= {batch.frames.item() for _ in range(2) for batch in loader}
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    print(len(seen), *workers, flush=True)
    time.sleep(600)
"""


def test_workers_outlive_handled_signals_and_end_with_the_caller(class_folder, method):
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(CHECKPOINTING), class_folder, method],
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": str(ROOT / "src")},
        start_new_session=True,
    ) as caller:
        try:
            handled, worker = map(int, caller.stdout.readline().split())
            assert handled == 4 and is_running(worker)
            os.killpg(caller.pid, signal.SIGTERM)
            assert caller.wait(60) == -signal.SIGTERM
        finally:
            caller.kill()
    assert eventually(lambda: not is_running(worker))


@pytest.mark.parametrize("handler", [lambda *_: None, signal.SIG_IGN], ids=["handled", "ignored"])
def test_a_transform_can_run_and_end_programs_whatever_the_caller_handles(samples, method, handler):
    def run_programs(clip, rng):
        with subprocess.Popen(["sleep", "20"]) as sleeper:
            sleeper.terminate()
        return np.array([subprocess.run(["false"], check=False).returncode, sleeper.returncode])

    before = signal.signal(signal.SIGCHLD, handler)
    try:
        options = {"transform": run_programs, "workers": 1, "start_method": method}
        with ff.Loader(samples[:1], ff.EvenClips(1), **options) as loader:
            (batch,) = loader
    finally:
        signal.signal(signal.SIGCHLD, before)
    assert batch.frames.tolist() == [[1, -signal.SIGTERM]]
