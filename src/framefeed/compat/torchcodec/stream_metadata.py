"""A stream's facts, under TorchCodec's names and by its arithmetic."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.indexed_video import IndexedVideo
from framefeed.video.metadata import PRIMARIES, TRANSFERS, names_by_code
from framefeed.video.other_rates import scanned_start, scanned_timing

_MATRICES = names_by_code(
    "gbr bt709 - - fcc bt470bg smpte170m smpte240m ycgco bt2020nc bt2020c smpte2085"
)


@dataclass(init=False, repr=False)
class VideoStreamMetadata:
    """The size, length, rate and format of a stream. Times are on the container's clock."""

    media_type: str
    stream_index: int
    codec: str
    width: int
    height: int
    rotation: float | None
    time_base: Fraction
    num_frames: int
    num_frames_from_content: int
    average_fps: float
    duration_seconds: float
    begin_stream_seconds: float
    begin_stream_seconds_from_content: float
    end_stream_seconds: float
    end_stream_seconds_from_content: float
    # The header's claims, which are read when one of them is first used.
    num_frames_from_header: int | None
    average_fps_from_header: float | None
    duration_seconds_from_header: float | None
    begin_stream_seconds_from_header: float | None
    bit_rate: float | None
    pixel_aspect_ratio: Fraction
    pixel_format: str | None
    color_primaries: str | None
    color_space: str | None
    color_transfer_characteristic: str | None

    def __init__(self, video: IndexedVideo) -> None:
        about, info = video.metadata, video.index.info
        self._source = video.source.copy()
        self.media_type, self.stream_index, self.codec = "video", about.stream_index, about.codec
        self.width, self.height, self.time_base = about.width, about.height, info.time_base
        self.rotation = float((180 - about.rotation) % 360 - 180) or None  # anticlockwise
        self.num_frames = self.num_frames_from_content = about.num_frames
        end, self.duration_seconds, self.average_fps = scanned_timing(video)
        self.begin_stream_seconds = self.begin_stream_seconds_from_content = scanned_start(video)
        self.end_stream_seconds = self.end_stream_seconds_from_content = end

    def __getattr__(self, name: str) -> Any:
        if name not in VideoStreamMetadata.__annotations__:
            raise AttributeError(f"The metadata has no {name!r}.")
        vars(self).update(_read_header(self._source.copy(), self.stream_index))
        return vars(self)[name]

    def __repr__(self) -> str:
        facts = (f"{name}={value}" for name, value in vars(self).items() if name[0] != "_")
        return f"VideoStreamMetadata({', '.join(facts)})"


def _read_header(source: Source, stream_index: int) -> dict[str, Any]:
    try:
        with Demuxer(source) as demuxer:
            stream = demuxer.video_stream(stream_index)
            codec, base = stream.codec_context, stream.time_base or 0
            start, duration, rate = stream.start_time, stream.duration, stream.average_rate
            return {
                "num_frames_from_header": stream.frames or None,
                "average_fps_from_header": float(rate) if rate else None,
                "duration_seconds_from_header": float(duration * base) if duration else None,
                "begin_stream_seconds_from_header": None if start is None else float(start * base),
                "bit_rate": float(codec.bit_rate or 0),
                "pixel_aspect_ratio": stream.sample_aspect_ratio or Fraction(0),
                "pixel_format": codec.pix_fmt,
                "color_primaries": PRIMARIES.get(codec.color_primaries),
                "color_space": _MATRICES.get(codec.colorspace),
                "color_transfer_characteristic": TRANSFERS.get(codec.color_trc),
            }
    finally:
        source.close()
