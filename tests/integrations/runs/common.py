"""What the scripts that run inside real frameworks share. Each takes a folder to work in."""

import json
import sys
import traceback
import zlib
from pathlib import Path

import torch

import framefeed as ff
from framefeed.integrations.torch import DataLoader

FOLDER = Path(sys.argv[1])
VIDEOS = sorted(FOLDER.glob("videos/*.mp4"))
TRAIN = [ff.Sample(path, label=number % 2) for number, path in enumerate(VIDEOS * 2)][:11]
TRAIN[4] = ff.Sample(FOLDER / "broken.mp4", label=0)
CLIPS = {"transform": [ff.RandomResizedCrop(8)], "dtype": "float32", "on_error": "replace"}

torch.set_num_threads(1)


def validation(count):
    return [ff.Sample(VIDEOS[number % len(VIDEOS)], label=number % 2) for number in range(count)]


def loader(samples=TRAIN, kind=DataLoader, **options):
    return kind(samples, ff.RandomClip(2), **{**CLIPS, "batch_size": 2, "workers": 0, **options})


def rank():
    return torch.distributed.get_rank() if torch.distributed.is_initialized() else 0


def note(run, kind, value):
    """Add a value to this rank's record of a run."""
    with (FOLDER / f"{rank()}.jsonl").open("a") as file:
        print(json.dumps([run, kind, value]), file=file)


def note_batch(run, kind, indices, frames):
    checksums = [zlib.crc32(clip.numpy().tobytes()) for clip in frames]
    note(run, kind, list(zip(indices.tolist(), checksums, strict=True)))


def attempt(function, *arguments, **options):
    """A run that fails must not take the records of the later ones with it."""
    try:
        function(*arguments, **options)
    except Exception:
        traceback.print_exc()
        note("all", "failed", traceback.format_exc())
