"""What a video is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from framefeed.video.index.tables import VideoIndex


@dataclass(frozen=True, eq=False)
class VideoMetadata(Mapping[str, Any]):
    """Facts about a video stream, as attributes and as a read-only mapping.

    video.metadata.num_frames == video.metadata["num_frames"] == len(video)
    """

    width: int
    """The width of the upright first frame in pixels; `height` is its height."""
    height: int
    num_frames: int
    """The number of frames, which is counted and not taken from the header's claim."""
    duration_seconds: float
    """The time from the start of the first frame to the end of the last."""
    average_fps: float
    start_seconds: float
    """The first frame's time on the container's clock."""
    codec: str
    rotation: int
    """The clockwise degrees by which stored pictures are turned to stand upright."""
    pixel_format: str | None
    container: str
    stream_index: int
    has_audio: bool
    truncated: bool
    """Whether the file is known to end early."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


def describe(index: VideoIndex) -> VideoMetadata:
    """The metadata of an indexed stream."""
    info = index.info
    first, base = int(index.ticks[0]), info.time_base
    pixel_format = info.spec.pixel_format
    return VideoMetadata(
        width=info.geometry.width,
        height=info.geometry.height,
        num_frames=len(index),
        duration_seconds=(info.end_tick - first) * base.numerator / base.denominator,
        average_fps=float(info.average_rate),
        start_seconds=first * base.numerator / base.denominator,
        codec=info.spec.codec,
        rotation=info.geometry.rotation,
        pixel_format=pixel_format and pixel_format.replace("yuvj", "yuv"),  # "j" is a range
        container=info.container,
        stream_index=info.stream_index,
        has_audio=info.has_audio,
        truncated=info.truncated,
    )
