"""video_reader-rs: seeking or reading through, with an FFmpeg filter or with torch afterwards."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

from video_reader import PyVideoReader

from benchmarks.request import Opener, Read, Request
from benchmarks.rivals.resizing import interpolate

NAME = "video_reader-rs"


def configurations(request: Request) -> dict[str, Opener]:
    ways = {", filter": True, ", interpolate": False} if request.size else {"": False}
    return {
        name + suffix: partial(_open, sequential=sequential, own_filter=own)
        for name, sequential in (("automatic", None), ("seeking", False), ("sequential", True))
        for suffix, own in ways.items()
    }


def _open(request: Request, *, sequential: bool | None, own_filter: bool) -> Read:
    options = {"threads": 1, "filter": _filter(request) if own_filter else None}
    if isinstance(request.source, Path):
        reader = PyVideoReader(str(request.source), **options)
    else:  # it takes only paths; a file in memory is the cheapest one
        with open(os.memfd_create("video"), "wb") as file:
            file.write(request.source)
            file.flush()
            reader = PyVideoReader(f"/proc/self/fd/{file.fileno()}", **options)

    def read(indices: list[int]) -> object:
        frames = reader.get_batch(indices, with_fallback=sequential)
        return frames if own_filter else interpolate(frames, request)

    return read


def _filter(request: Request) -> str:
    steps = ["format=yuv420p"]
    if request.crop:
        steps.append("crop=y={}:x={}:h={}:w={}".format(*request.crop))
    steps.append("scale=h={}:w={}:flags=bilinear".format(*request.size))
    return ",".join(steps)
