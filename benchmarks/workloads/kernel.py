"""The pixel stage alone: decoded frames to a cropped, resized TCHW clip."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from benchmarks.agreement import Expected
from benchmarks.inputs import H264_256P, H264_720P
from benchmarks.request import Request, random_crop, scaled_for_crop
from benchmarks.results import Result
from benchmarks.timing import OURS, race
from benchmarks.workloads import Bench, workload
from framefeed.pixels import FrameWriter, Geometry, resolve_pixels

_FRAMES, _SIZE = 16, (224, 224)
_ROUNDS_PER_ROUND = 5  # these jobs are short

# Makes one frame (H, W, 3), with two swscale contexts that last from frame to frame.
Route = Callable[[av.VideoFrame, Request, VideoReformatter, VideoReformatter], np.ndarray]


@workload
def kernel(bench: Bench) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    for recipe in (H264_256P, H264_720P):
        (video,) = bench.inputs.videos(recipe, 1)
        with av.open(video) as container:
            frames = list(itertools.islice(container.decode(video=0), _FRAMES))
        indices = list(range(_FRAMES))
        crops = [random_crop(recipe, rng) for _ in range(6)]
        requests = [Request(video, recipe, indices, crop, _SIZE) for crop in crops]
        out = np.empty((_FRAMES, 3, *_SIZE), np.uint8)

        ways = {OURS: _with_kernel}
        ways |= {name: partial(_with_swscale, route) for name, route in _ROUTES.items()}
        expected = Expected(requests[0])
        for name, way in ways.items():
            out.fill(0)
            way(frames, requests[0], out)
            expected.require(name, out.transpose(0, 2, 3, 1))
        jobs = {
            name: [partial(way, frames, request, out) for request in requests]
            for name, way in ways.items()
        }
        times = race(jobs, _ROUNDS_PER_ROUND * bench.rounds)
        task = (
            f"Time of swscale plus NumPy over the kernel's: from {recipe.height}p, random crop, "
            "224x224, TCHW"
        )
        ratio = min(times[name] for name in _ROUTES) / times[OURS]
        yield Result(f"kernel, {recipe.height}p", task, ratio, target=3, milliseconds=times)


def _with_kernel(frames: list[av.VideoFrame], request: Request, out: np.ndarray) -> None:
    geometry = Geometry(request.recipe.height, request.recipe.width)
    pixels = resolve_pixels("clip", geometry, crop=request.crop, size=_SIZE, layout="TCHW")
    writer = FrameWriter(pixels, geometry, out)
    for position, frame in enumerate(frames):
        writer.write(frame, position)


def _with_swscale(
    route: Route, frames: list[av.VideoFrame], request: Request, out: np.ndarray
) -> None:
    contexts = VideoReformatter(), VideoReformatter()
    for frame, planes in zip(frames, out, strict=True):
        planes[...] = route(frame, request, *contexts).transpose(2, 0, 1)


def _rgb(context: VideoReformatter, frame: av.VideoFrame, height: int, width: int) -> np.ndarray:
    return context.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()


def _convert_first(
    frame: av.VideoFrame, request: Request, first: VideoReformatter, second: VideoReformatter
) -> np.ndarray:
    top, left, height, width = request.crop
    cropped = _rgb(first, frame, frame.height, frame.width)[top : top + height, left : left + width]
    return _rgb(second, av.VideoFrame.from_numpy_buffer(cropped, "rgb24"), *_SIZE)


def _resize_first(
    frame: av.VideoFrame, request: Request, first: VideoReformatter, _: VideoReformatter
) -> np.ndarray:
    sides, window = scaled_for_crop(request)
    return _rgb(first, frame, *sides)[window]


def _crop_first(
    frame: av.VideoFrame, request: Request, first: VideoReformatter, _: VideoReformatter
) -> np.ndarray:
    cropped = av.VideoFrame(request.crop[3], request.crop[2], "yuv420p")
    for source, target, shift in zip(frame.planes, cropped.planes, (0, 1, 1), strict=True):
        top, left, height, width = (value >> shift for value in request.crop)
        _rows(target)[:height, :width] = _rows(source)[top : top + height, left : left + width]
    return _rgb(first, cropped, *_SIZE)


def _rows(plane: av.video.plane.VideoPlane) -> np.ndarray:
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)


_ROUTES: dict[str, Route] = {
    "swscale: convert, crop, resize": _convert_first,
    "swscale: resize and convert, crop": _resize_first,
    "swscale: crop, resize and convert": _crop_first,
}
