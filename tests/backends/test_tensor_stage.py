"""The accelerators' pixel stage, on CPU tensors, against the kernel."""

import av
import numpy as np
import pytest

from framefeed.pixels import FrameWriter
from framefeed.pixels.pixel_formats import planar_format
from framefeed.pixels.tensors import Planes, TensorWriter
from tests.pixels.random_cases import random_case
from tests.support import level_errors

# In 8-bit levels. The kernel has fixed-point weights, and rounds its bytes from a coarser sum.
TOLERANCES = {"uint8": 1, "uint16": 0.25, "float32": 0.25}


@pytest.mark.parametrize("format", ["yuv420p", "yuv420p10le", "gbrp"])
@pytest.mark.slow
def test_seeded_conversions(torch, format):
    planar = planar_format(format)
    for seed in range(120):
        case, noise = random_case(seed), np.random.default_rng(seed)
        pixels, (height, width) = case.pixels, case.stored
        frame = av.VideoFrame(width, height, format)
        frame.colorspace, frame.color_range = int(noise.choice([1, 2, 9])), int(noise.integers(3))
        tensors = []
        for plane in frame.planes:
            samples = np.frombuffer(plane, "u2" if planar.depth > 8 else "u1")
            samples[:] = noise.integers(0, 1 << planar.depth, len(samples))
            rows = samples.reshape(plane.height, -1)[:, : plane.width]
            tensors.append(torch.from_numpy(rows << -planar.depth % 8))
        expected = np.zeros(pixels.shape(2), pixels.dtype)
        out = torch.from_numpy(expected.copy())

        FrameWriter(pixels, case.geometry, expected).write(frame, 1)
        with torch.autocast("cpu"):
            planes = Planes(tuple(tensors), planar, frame.colorspace, frame.color_range == 2)
            TensorWriter(pixels, case.geometry, out).write(planes, 1)

        level = {"uint8": 1, "uint16": 257, "float32": 1 / 255 / pixels.std[0]}[pixels.dtype]
        worst = level_errors(out.numpy(), expected).max() / level
        assert worst <= TOLERANCES[pixels.dtype], case
