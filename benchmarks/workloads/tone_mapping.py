"""What `tone_map=True` adds to reading a clip of HDR video."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import framefeed as ff
from benchmarks.inputs import Recipe
from benchmarks.results import Result
from benchmarks.timing import race
from benchmarks.workloads import Bench, workload

# H.264 in 8 bits is the cheapest HDR to decode, and so gives tone mapping its largest share.
_TAGS = ("color_trc", "arib-std-b67"), ("color_primaries", "bt2020"), ("colorspace", "bt2020nc")
_HLG_1080P = Recipe(1080, 1920, 1, options=(("preset", "veryfast"), *_TAGS))
_FRAMES, _CLIPS = 16, 8


@workload
def tone_map(bench: Bench) -> Iterator[Result]:
    (video,) = bench.inputs.videos(_HLG_1080P, 1)
    ways = {"as stored": partial(_read, video, False), "tone-mapped": partial(_read, video, True)}
    if np.array_equal(*(way() for way in ways.values())):
        raise SystemExit(f"{video} was not tone-mapped.")
    times = race({name: [way] * _CLIPS for name, way in ways.items()}, bench.rounds)
    task = f"Time with tone mapping over that without: {_FRAMES} frames of 1080p HLG at 224x224"
    ratio = times["tone-mapped"] / times["as stored"]
    yield Result("tone mapping", task, ratio, target=1.25, at_most=True, milliseconds=times)


def _read(path: Path, tone_map: bool) -> np.ndarray:
    with ff.VideoDecoder(path, threads=1, tone_map=tone_map) as video:
        return video.get_frames_at(range(_FRAMES), size=(224, 224))
