"""Videos of a test chart, made in memory. Each frame shows its number, and six known colours."""

from __future__ import annotations

import io
from functools import cache
from typing import Any, NamedTuple, cast

import av
import numpy as np
from numpy.typing import NDArray

_BITS = 6
_COLOURS = np.array(
    [(200, 40, 40), (40, 200, 40), (40, 40, 200), (200, 200, 40), (32, 32, 32), (224, 224, 224)]
)
# By ITU-T H.273's numbers: the shares of red and of blue in luma.
_MATRICES = {1: (0.2126, 0.0722), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}
_GROUPS = "keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0"
_X265 = f"{_GROUPS}:pools=none:frame-threads=1:log-level=none"
_FINE = {"qmax": "2", "b": "4M"}
_VPX = {"deadline": "realtime", "cpu-used": "8", "keyint_min": "12", **_FINE, "qmax": "12"}
_ENCODERS = {
    "h264": ("libx264", {"preset": "veryfast", "crf": "18", "x264-params": _GROUPS}),
    "hevc": ("libx265", {"preset": "ultrafast", "crf": "18", "x265-params": _X265}),
    "av1": ("libsvtav1", {"preset": "8", "crf": "20", "svtav1-params": "lp=1"}),
    "vp8": ("libvpx", _VPX),
    "vp9": ("libvpx-vp9", _VPX),
    "mpeg1video": ("mpeg1video", {**_FINE, "bf": "2"}),
    "mpeg2video": ("mpeg2video", {**_FINE, "bf": "2"}),
    "mpeg4": ("mpeg4", {**_FINE, "bf": "2"}),
    "mjpeg": ("mjpeg", _FINE),
}


class Chart(NamedTuple):
    """How to encode the chart. It has a keyframe every 12 frames, and B-frames if it can."""

    codec: str = "h264"
    frames: int = 36  # at most 64; with fewer than 3, x265 writes broken times
    height: int = 192
    width: int = 320
    depth: int = 8
    matrix: int = 6
    full_range: bool = False
    open_groups: bool = False


@cache
def encoded(chart: Chart) -> bytes:
    """The chart as a video file."""
    encoder, options = _ENCODERS[chart.codec]
    options = {
        key: f"{value}:open-gop={chart.open_groups:d}" if _GROUPS in value else value
        for key, value in options.items()
    }
    pixel_format = "yuv420p" if chart.depth == 8 else f"yuv420p{chart.depth}le"
    file = io.BytesIO()
    with av.open(file, "w", "webm" if chart.codec == "vp8" else "mp4") as output:
        stream = cast(av.VideoStream, output.add_stream(encoder, 25, {**options, "g": "12"}))
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = chart.height, chart.width, pixel_format
        context.colorspace, context.color_range = chart.matrix, 1 + chart.full_range
        for number in range(chart.frames):
            frame = av.VideoFrame(chart.width, chart.height, pixel_format)
            for plane, values in zip(frame.planes, _planes(chart, number), strict=True):
                rows = np.frombuffer(cast(Any, plane), values.dtype).reshape(plane.height, -1)
                rows[:, : plane.width] = values
            frame.colorspace, frame.color_range = context.colorspace, context.color_range
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def _planes(chart: Chart, number: int) -> list[NDArray[Any]]:
    """Four rows of cells: the number's bits, their opposites, the colours and a moving wave."""
    bits = np.array([number >> shift & 1 for shift in range(_BITS)])
    cells = np.full((4, _BITS, 3), 128.0)
    cells[0], cells[1], cells[2] = 32 + 192 * bits[:, None], 224 - 192 * bits[:, None], _COLOURS
    red, blue = _MATRICES[chart.matrix]
    luma = cells @ (red, 1 - red - blue, blue)
    chroma = [(cells[..., 2] - luma) / (2 - 2 * blue), (cells[..., 0] - luma) / (2 - 2 * red)]
    if not chart.full_range:
        luma, chroma = 16 + luma * 219 / 255, [each * 224 / 255 for each in chroma]

    def spread(values: NDArray[Any], height: int, width: int) -> NDArray[Any]:
        levels = np.rint(values * (1 << chart.depth - 8)).astype("u1" if chart.depth == 8 else "u2")
        rows, columns = np.arange(height) * 4 // height, np.arange(width) * _BITS // width
        return np.asarray(levels[:, columns][rows])

    picture = spread(luma, chart.height, chart.width)
    wave = 128 + 60 * np.sin(np.arange(chart.width) / 9 + number / 4)
    picture[-(chart.height // 4) :] = wave * (1 << chart.depth - 8)
    return [picture, *(spread(128 + each, chart.height // 2, chart.width // 2) for each in chroma)]


def gray_rows(chart: Chart) -> NDArray[np.bool_]:
    """Which rows of pixels lie well away from the colours."""
    rows = np.arange(chart.height)
    return (rows < chart.height // 2 - 8) | (rows >= 3 * chart.height // 4 + 8)


def _centres(frame: NDArray[np.uint8]) -> NDArray[np.float64]:
    height, width, _ = frame.shape
    rows = (2 * np.arange(4) + 1) * height // 8
    columns = (2 * np.arange(_BITS) + 1) * width // (2 * _BITS)
    return np.asarray(frame[rows][:, columns], np.float64)


def number_in(frame: NDArray[np.uint8]) -> int | None:
    """The number that an RGB frame (H, W, 3) of any size shows, or None if it is garbled."""
    bits, opposites = _centres(frame)[:2].mean(axis=2)
    if np.abs(bits - opposites).min() < 96:
        return None
    return sum(int(bit) << shift for shift, bit in enumerate(bits > opposites))


def colour_error_in(frame: NDArray[np.uint8]) -> float:
    """How far an RGB frame's colours are from those that were drawn, in 8-bit levels."""
    return float(np.abs(_centres(frame)[2] - _COLOURS).max())
