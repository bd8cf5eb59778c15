"""Samples frames for a vision-language model: by time, in whole patches, within a token budget.

python examples/vision_language.py framefeed-demo/videos
"""

import sys

import framefeed as ff

if len(sys.argv) != 2:
    sys.exit(__doc__)

PATCH, TOKENS_PER_FRAME, TOKENS_PER_VIDEO = 28, 64, 1024

budget = ff.PixelBudget(
    TOKENS_PER_VIDEO * PATCH**2,
    multiple_of=PATCH,
    per_frame=TOKENS_PER_FRAME * PATCH**2,
    interpolation="bicubic",
)
with ff.Loader(
    ff.open_dataset(sys.argv[1]),
    ff.UniformFrames(32, fps=2, multiple_of=2),  # two frames a second, in pairs, and at most 32
    transform=[budget, ff.Normalize(mean=0.5, std=0.5)],
    layout="TCHW",
    dtype="float16",
    collate="list",  # videos differ in length and shape
    batch_size=4,
    shuffle=False,
) as loader:
    for batch in loader:
        for key, frames, seconds in zip(batch.keys, batch.frames, batch.timestamps, strict=True):
            prompt = "".join(f"<{second:.2f} s><image>" for second in seconds)
            print(key, frames.shape, prompt)
