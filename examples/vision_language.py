"""Samples frames for a vision-language model: by time, in whole patches, within a token budget.

python examples/vision_language.py framefeed-demo/videos
"""

import math
import sys

import framefeed as ff

if len(sys.argv) != 2:
    sys.exit(__doc__)

PATCH, TOKENS_PER_FRAME = 28, 64


def whole_patches(video: ff.VideoMetadata) -> tuple[int, int]:
    """The largest size within the budget that keeps the video's proportions."""
    scale = min(1, PATCH * math.sqrt(TOKENS_PER_FRAME / (video.height * video.width)))
    rows, columns = (max(int(side * scale / PATCH), 1) for side in (video.height, video.width))
    return rows * PATCH, columns * PATCH


with ff.Loader(
    ff.open_dataset(sys.argv[1]),
    ff.UniformFrames(32, fps=2),  # two frames a second, and at most 32
    transform=[ff.Resize(whole_patches, "bicubic"), ff.Normalize(mean=0.5, std=0.5)],
    layout="TCHW",
    collate="list",  # videos differ in length and shape
    batch_size=4,
    shuffle=False,
) as loader:
    for batch in loader:
        for key, frames, seconds in zip(batch.keys, batch.frames, batch.timestamps, strict=True):
            prompt = "".join(f"<{second:.2f} s><image>" for second in seconds)
            print(key, frames.shape, prompt)
