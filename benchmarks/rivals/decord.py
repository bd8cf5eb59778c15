"""decord: resizing in the decoder or with torch afterwards, and no copy on the way out."""

from __future__ import annotations

import io
from pathlib import Path

import decord

from benchmarks.request import Opener, Read, Request, scaled_for_crop
from benchmarks.rivals.resizing import interpolate

NAME = "decord"

decord.bridge.set_bridge("torch")
decord.logging.set_level(decord.logging.QUIET)


def configurations(request: Request) -> dict[str, Opener]:
    if request.size:
        return {"own resize": _open_resizing, "interpolate": _open}
    return {"get_batch": _open}


def _reader(request: Request, height: int = -1, width: int = -1) -> decord.VideoReader:
    source = request.source
    uri = str(source) if isinstance(source, Path) else io.BytesIO(source)
    return decord.VideoReader(uri, height=height, width=width, num_threads=1)


def _open(request: Request) -> Read:
    reader = _reader(request)
    return lambda indices: interpolate(reader.get_batch(indices), request)


def _open_resizing(request: Request) -> Read:
    sides, window = scaled_for_crop(request)
    reader = _reader(request, *sides)
    return lambda indices: reader.get_batch(indices)[:, *window]
