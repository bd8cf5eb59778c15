"""Reads every fifth frame of the WebM videos in WebDataset shards, with their captions.

    python examples/webm_shards.py 'shards/{000..099}.tar'

Each sample is KEY.webm and KEY.txt. The tars are read in place, in a shuffled order.
"""

import sys

import numpy as np

import framefeed as ff

if len(sys.argv) != 2:
    sys.exit(__doc__)


def every_fifth(timestamps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.arange(0, len(timestamps), 5)


with ff.Loader(
    ff.open_dataset(sys.argv[1]),
    every_fifth,
    transform=[ff.Resize((224, 224))],
    collate="list",  # videos differ in length
    batch_size=4,
) as loader:
    for batch in loader:
        for key, frames, fields in zip(batch.keys, batch.frames, batch.fields, strict=True):
            print(key, frames.shape, fields["txt"])
