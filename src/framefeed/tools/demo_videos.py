"""Draws the demo's dataset: shapes that drift over a pattern, each showing its frame number."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from framefeed._support.atomic import replacing
from framefeed.tools.progress import Progress

_SIDES = {"circle": 48, "square": 4, "triangle": 3}
_VIDEOS_PER_CLASS = 4
_FRAMES, _RATE = 90, 30
_HEIGHT, _WIDTH = 256, 340
_RADIUS = 62


def write_demo_videos(folder: Path, progress: Progress) -> None:
    """Write a subfolder for each shape. Files that exist are kept."""
    paths = [
        folder / shape / f"{shape}_{number}.mp4"
        for shape in _SIDES
        for number in range(_VIDEOS_PER_CLASS)
    ]
    for seed, path in enumerate(paths):
        if not path.exists():
            progress("Making videos", seed, len(paths))
            _encode(path, _drawings(_SIDES[path.parent.name], np.random.default_rng(seed)))
    progress("Making videos", len(paths), len(paths))


def _encode(path: Path, frames: Iterator[av.VideoFrame]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file, av.open(file, "w", "mp4") as output:
        stream = output.add_stream("libx264", _RATE, {"preset": "veryfast", "g": "30"})
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = _HEIGHT, _WIDTH
        for frame in frames:
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


def _drawings(sides: int, rng: np.random.Generator) -> Iterator[av.VideoFrame]:
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.load_default(36)
    patches = rng.integers(20, 170, (5, 9, 3), dtype=np.uint8)
    backdrop = Image.fromarray(patches).resize(
        (_WIDTH + 2 * _FRAMES, _HEIGHT), Image.Resampling.BICUBIC
    )
    colour = tuple(rng.permutation([255, 225, 130]).tolist())
    phases = rng.uniform(0, 2 * np.pi, 2)
    for number in range(_FRAMES):
        picture = backdrop.crop((2 * number, 0, 2 * number + _WIDTH, _HEIGHT))
        swing = np.sin(phases + number / np.array([14, 9]))
        x, y = _WIDTH / 2 + 60 * swing[0], _HEIGHT / 2 + 35 * swing[1]
        draw = ImageDraw.Draw(picture)
        draw.regular_polygon((x, y, _RADIUS), sides, rotation=2 * number, fill=colour)
        draw.text((x, y), str(number), "black", font, anchor="mm")
        yield av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")
