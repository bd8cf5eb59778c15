"""Cropping and resizing after a rival has returned full-size frames."""

from __future__ import annotations

from typing import Any

import torch

from benchmarks.request import Request

torch.set_num_threads(1)


def interpolate(frames: Any, request: Request) -> torch.Tensor:
    """(T, H, W, 3) in and out. Channels-last uint8 is torch's fastest antialiased path."""
    frames = torch.as_tensor(frames)
    if request.crop:
        top, left, height, width = request.crop
        frames = frames[:, top : top + height, left : left + width]
    if request.size:
        frames = torch.nn.functional.interpolate(
            frames.permute(0, 3, 1, 2), request.size, mode="bilinear", antialias=True
        ).permute(0, 2, 3, 1)
    return frames
