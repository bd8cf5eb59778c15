"""What a video is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from av import VideoFormat

from framefeed.video.display import AS_STORED, Display, is_hdr
from framefeed.video.index.tables import VideoIndex


def names_by_code(names: str) -> dict[int, str]:
    """A table from a list of the names of codes 0, 1 and so on. A dash says nothing."""
    return {code: name for code, name in enumerate(names.split()) if name != "-"}


# FFmpeg's names for the codes of ITU-T H.273.
PRIMARIES = names_by_code(
    "- bt709 - - bt470m bt470bg smpte170m smpte240m film bt2020 smpte428 smpte431 smpte432"
) | {22: "ebu3213"}
TRANSFERS = names_by_code(
    "- bt709 - - bt470m bt470bg smpte170m smpte240m linear log100 log316 iec61966-2-4 bt1361e "
    "iec61966-2-1 bt2020-10 bt2020-12 smpte2084 smpte428 arib-std-b67"
)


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
    bit_depth: int = 8
    """The bits of each stored sample."""
    color_transfer: str | None = None
    """FFmpeg's name of the curve, such as "bt709", "smpte2084" (PQ) or "arib-std-b67" (HLG)."""
    color_primaries: str | None = None
    """FFmpeg's name, such as "bt709" or "bt2020". Both are None if the file does not say."""
    is_hdr: bool = False
    """Whether the file's curve is PQ or HLG. `tone_map` does not change this."""
    pixel_aspect: float = 1.0
    """The width of an upright frame's pixel over its height. `square_pixels` makes it 1."""
    audio_tracks: int = 0
    """The number of sound tracks, which `get_audio(track=)` counts from 0."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


def describe(index: VideoIndex, display: Display = AS_STORED) -> VideoMetadata:
    """The metadata of an indexed stream."""
    info = index.info
    first, base = int(index.ticks[0]), info.time_base
    appearance, geometry = info.appearance, display.geometry(info)
    pixel_format = appearance.pixel_format or info.spec.pixel_format
    aspect = 1 if display.square_pixels else appearance.pixel_aspect or 1
    return VideoMetadata(
        width=geometry.width,
        height=geometry.height,
        num_frames=len(index),
        duration_seconds=(info.end_tick - first) * base.numerator / base.denominator,
        average_fps=float(info.average_rate),
        start_seconds=(first + info.edit_lead) * base.numerator / base.denominator,
        codec=info.spec.codec,
        rotation=geometry.rotation,
        pixel_format=pixel_format and pixel_format.replace("yuvj", "yuv"),  # "j" is a range
        container=info.container,
        stream_index=info.stream_index,
        has_audio=info.has_audio,
        truncated=info.truncated,
        bit_depth=_bit_depth(pixel_format or "yuv420p"),
        color_transfer=TRANSFERS.get(appearance.transfer),
        color_primaries=PRIMARIES.get(appearance.primaries),
        is_hdr=is_hdr(info),
        pixel_aspect=float(1 / aspect if geometry.rotation % 180 else aspect),
        audio_tracks=info.audio_tracks,
    )


@cache
def _bit_depth(pixel_format: str) -> int:
    return max(component.bits for component in VideoFormat(pixel_format).components)
