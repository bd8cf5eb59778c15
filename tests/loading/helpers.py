"""What the loader's tests share."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

import framefeed as ff
from tests.support import ROOT, read_barcodes

AUGMENT = [ff.RandomResizedCrop(24), ff.RandomHorizontalFlip()]


def one(sample, sampler=None, **options):
    """The batch of a dataset of one sample."""
    samples = [sample if isinstance(sample, ff.Sample) else ff.Sample(sample)]
    return next(iter(ff.Loader(samples, sampler, **{"workers": 0, **options})))


def shown(frames):
    """The barcode of each frame, whatever axes come before (H, W, 3)."""
    codes = read_barcodes(frames.reshape(-1, *frames.shape[-3:]))
    return np.array(codes).reshape(frames.shape[:-3]).tolist()


def contents(batch):
    """All of a batch, as values that == compares."""

    def plain(value):
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, dict):
            return {name: plain(each) for name, each in value.items()}
        return [plain(each) for each in value] if isinstance(value, list) else value

    return plain(vars(batch))


def epochs(dataset, count=1, **options):
    """The contents of every batch of some epochs of small random clips."""
    options = {"transform": AUGMENT, "workers": 0, **options}
    with ff.Loader(dataset, ff.RandomClip(2), **options) as loader:
        return [contents(batch) for _ in range(count) for batch in loader]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def start_script(folder, code, *arguments, launcher=(), **environment):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(code))
    return subprocess.Popen(
        [sys.executable, *launcher, script, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONPATH": f"{ROOT / 'src'}{os.pathsep}{ROOT}", **environment},
    )


def run_script(folder, code, *arguments, **options):
    """What a script prints."""
    with start_script(folder, code, *arguments, **options) as process:
        try:
            output = process.communicate(timeout=200)[0]
        finally:
            process.terminate()
    assert process.returncode == 0
    return output


class Logged:
    """A dataset that notes in a file which process asks for which sample."""

    def __init__(self, samples, log):
        self.samples, self.log = samples, log
        log.touch()

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        with self.log.open("a") as file:
            file.write(f"{os.getpid()} {index}\n")
        return self.samples[index]

    def column(self, number):
        return [int(line.split()[number]) for line in self.log.read_text().splitlines()]
