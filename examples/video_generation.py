"""Captioned clips and stills for a video generator: 4n+1 frames at 16 a second, in [-1, 1].

    python examples/video_generation.py CLIPS STILLS

Each is a folder in which NAME.txt holds the caption of NAME.mp4 or NAME.jpg. Two thirds of every
epoch are clips. A batch has one size and one length, and as many samples as fit its budget.
"""

import sys

import framefeed as ff

if len(sys.argv) != 3:
    sys.exit(__doc__)

clips, stills = ff.open_dataset(sys.argv[1]), ff.open_dataset(sys.argv[2], images=True)
buckets = ff.Buckets(
    [(240, 416), (320, 320), (416, 240)],
    frames=[4 * n + 1 for n in (0, 4, 8, 12)],  # what a causal autoencoder with stride 4 takes
    fps=16,
    pixels_per_batch=2 * 49 * 320 * 320,
)

with ff.Loader(
    ff.mix([clips, stills], weights=[2, 1]),
    buckets=buckets,
    transform=[ff.Normalize(mean=0.5, std=0.5)],
    layout="CTHW",
    dtype="float16",
) as loader:
    for batch in loader:
        frames, captions = batch.frames, [fields["txt"] for fields in batch.fields]
        print(
            frames.shape, frames.dtype, captions, f"from {frames.min():.1f} to {frames.max():.1f}"
        )
