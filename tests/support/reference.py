"""Right answers from other libraries: plain PyAV for frames, PyTorch for resizing."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import av
import numpy as np
import pytest

from framefeed._support.pyav import VERSION


class Decoded(NamedTuple):
    frames: list[np.ndarray]  # upright
    times: list[float]  # on the container's clock; NaN where it has none


def decode_frames(source, stream_index=None, *, skip_damage=False) -> Iterator[av.VideoFrame]:
    """PyAV's frames of a path or bytes, from start to end, with no seek."""
    file = io.BytesIO(source) if isinstance(source, bytes) else str(source)
    with av.open(file, metadata_errors="ignore") as container:
        streams = container.streams
        stream = streams.best("video") if stream_index is None else streams[stream_index]
        for packet in container.demux(stream):
            try:
                yield from stream.decode(packet)
            except av.InvalidDataError:
                if not skip_damage:
                    raise


def to_array(frame: av.VideoFrame, format="rgb24") -> np.ndarray:
    """As `to_ndarray`, which before PyAV 17 must be told to heed a frame's matrix and range."""
    if VERSION >= (17, 0) or not av.VideoFormat(format).is_rgb or frame.format.is_rgb:
        return frame.to_ndarray(format=format)
    is_full = frame.color_range == 2 or frame.format.name.startswith(("yuvj", "gray"))
    other_matrix = 6 if frame.colorspace == 5 else 5
    return frame.to_ndarray(format=format, dst_colorspace=other_matrix, src_color_range=1 + is_full)


def upright(frame: av.VideoFrame, format="rgb24") -> np.ndarray:
    return np.rot90(to_array(frame, format), round(frame.rotation / 90))


def decode_all(source, stream_index=None, *, format="rgb24", skip_damage=False) -> Decoded:
    """Every picture of a path or bytes, with its time."""
    decoded = Decoded([], [])
    for frame in decode_frames(source, stream_index, skip_damage=skip_damage):
        decoded.frames.append(upright(frame, format))
        decoded.times.append(float("nan") if frame.pts is None else frame.time)
    return decoded


def torch_resize(frames, size, mode="bilinear") -> np.ndarray:
    """PyTorch's antialiased resize of 8-bit (T, H, W, C) frames, clamped but not rounded."""
    torch = pytest.importorskip("torch")
    planar = torch.from_numpy(np.array(frames, dtype=np.float32)).permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(planar, size=size, mode=mode, antialias=True)
    return resized.clamp(0, 255).permute(0, 2, 3, 1).numpy()


def level_errors(actual, expected) -> np.ndarray:
    """The absolute differences between two arrays, which must have one shape."""
    actual, expected = np.asarray(actual, np.float32), np.asarray(expected, np.float32)
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    return np.abs(actual - expected)
