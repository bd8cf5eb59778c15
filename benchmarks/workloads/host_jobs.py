"""One turn of `qwen` or `transformers`, in a process of its own. It saves what it measured."""

from __future__ import annotations

import importlib
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_KEPT_VALUES = 2_000_000  # of the result, to compare its pixels

Answer = tuple[Any, list[int], list[float]]  # pixels, frame indices, the other metadata


def _qwen() -> tuple[Callable[[str], Answer], float]:
    from qwen_vl_utils import fetch_video

    def job(path: str) -> Answer:
        video, about = fetch_video({"video": path, "fps": 2}, return_video_metadata=True)
        return video, about["frames_indices"], [about["fps"], about["total_num_frames"]]

    return job, 1


def _transformers() -> tuple[Callable[[str], Answer], float]:
    from transformers import Qwen3VLVideoProcessor

    processor = Qwen3VLVideoProcessor(cap_pixels_per_frame=False)

    def job(path: str) -> Answer:
        result = processor(path, fps=2, return_metadata=True, return_tensors="pt")
        (about,), (grid,) = result["video_metadata"], result["video_grid_thw"].tolist()
        facts = [about.fps, about.total_num_frames, about.duration, about.height, about.width]
        return result["pixel_values_videos"], about.frames_indices, facts + grid

    return job, 255 * processor.image_std[0]


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def main(host: str, contender: str, short: str, path: str, saved: str) -> None:
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    job, levels_per_unit = {"qwen": _qwen, "transformers": _transformers}[host]()
    if contender == "framefeed":
        importlib.import_module(f"framefeed.integrations.{host}").install()
    job(short)  # both sides import more on first use
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = _megabytes("VmRSS"), time.process_time()
    pixels, indices, facts = job(path)
    seconds, megabytes = time.process_time() - start, _megabytes("VmHWM") - before
    places = np.random.default_rng(0).integers(pixels.numel(), size=_KEPT_VALUES)
    np.savez(
        saved,
        seconds=seconds,
        megabytes=megabytes,
        result_megabytes=pixels.nbytes / 1e6,
        shape=pixels.shape,
        indices=indices,
        metadata=facts,
        levels=pixels.numpy()[np.unravel_index(places, pixels.shape)] * levels_per_unit,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
