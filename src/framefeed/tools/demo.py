"""`demo`: the main job from end to end, on videos that it makes."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path

from framefeed._support.arguments import whole
from framefeed.datasets import open_dataset
from framefeed.errors import OptionError
from framefeed.loading import Loader, RandomClip, RandomHorizontalFlip, RandomResizedCrop
from framefeed.tools.demo_videos import write_demo_videos
from framefeed.tools.progress import Progress, no_progress
from framefeed.tools.sheet import sheet


@dataclass(frozen=True)
class DemoReport:
    """What `demo` made and measured. `dataset` is the folder of videos."""

    dataset: Path
    num_videos: int
    classes: list[str]
    batch_shape: tuple[int, ...]
    num_clips: int
    seconds: float
    """Wall time for `num_clips`, once the workers are running."""
    clips_per_second: float
    picture: Path


def demo(
    out: str | os.PathLike[str] = "framefeed-demo",
    *,
    batches: int = 40,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> DemoReport:
    """Make a dataset in `out/videos`, time `batches` batches of it, and draw `out/batch.png`.

    The videos are drawings, so the rate on camera footage will differ.

        print(demo("demo-files").clips_per_second)

    Args:
        workers: As for `Loader`.
        progress: Called with the name of a stage, how much of it is done, and its total.
    """
    batches, out = whole("batches", batches), Path(out).expanduser()
    folder, picture = out / "videos", out / "batch.png"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OptionError(
            f"{out}: cannot be written to: {error.strerror}. Choose another folder."
        ) from error
    write_demo_videos(folder, progress)

    dataset = open_dataset(folder)
    with Loader(
        dataset,
        RandomClip(16, stride=4),
        transform=[RandomResizedCrop(224, scale=(0.5, 1.0)), RandomHorizontalFlip()],
        batch_size=4,
        workers=workers,
    ) as loader:
        stream = chain.from_iterable(repeat(loader))  # epoch after epoch
        first = next(stream)  # waits for the workers to start, so it is not timed
        clips, start = 0, time.perf_counter()
        for done in range(1, batches + 1):
            clips += len(next(stream).keys)
            progress("Streaming batches", done, batches)
        seconds = time.perf_counter() - start
        # Drawn last, or the workers would run ahead meanwhile and flatter the rate.
        sheet(first, picture, columns=8, size=128)
        return DemoReport(
            dataset=folder,
            num_videos=len(dataset),
            classes=dataset.classes,
            batch_shape=tuple(first.frames.shape),
            num_clips=clips,
            seconds=seconds,
            clips_per_second=clips / seconds,
            picture=picture,
        )
