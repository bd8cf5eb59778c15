"""Animated WebP (RFC 9649), which Pillow decodes, because the FFmpeg in PyAV does not."""

from __future__ import annotations

import io
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from av import VideoFrame

from framefeed.backends import CodecSpec
from framefeed.errors import DamagedFrameError, FramefeedError, VideoError
from framefeed.limits import FRAME_COUNT
from framefeed.pixels import Geometry
from framefeed.sources import Source
from framefeed.video.index.display_order import average_rate
from framefeed.video.index.first_picture import check_size
from framefeed.video.index.tables import Evidence, StreamInfo, VideoIndex

ANIMATED_WEBP = "webp"
"""Its container. A still WebP is FFmpeg's "webp_pipe"."""

_HEAD_BYTES, _FLAGS_AT, _IS_ANIMATED, _HAS_ALPHA = 30, 20, 0x02, 0x10
_MILLISECOND = Fraction(1, 1000)
_UNSTATED_DURATION = 100  # milliseconds, as in browsers


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def index_of_animation(source: Source) -> VideoIndex | None:
    """The index of an animated WebP, or None for any other source. Nothing is decoded."""
    head = source.read(0, _HEAD_BYTES).ljust(_HEAD_BYTES, b"\0")
    if head[:4] + head[8:16] != b"RIFFWEBPVP8X" or not head[_FLAGS_AT] & _IS_ANIMATED:
        return None
    height, width = _number(head[27:30]) + 1, _number(head[24:27]) + 1
    check_size(source.name, height, width)
    stated_end = 8 + _number(head[4:8])
    chunks = list(_frame_chunks(source, min(stated_end, source.size)))
    if not chunks:
        raise VideoError(f"{source.name}: the animation has no whole frame. Fetch it again.")
    FRAME_COUNT.check(len(chunks), source.name, "the animation")
    offsets, sizes, durations = np.array(chunks, np.int64).T.copy()
    ticks, end_tick = durations.cumsum() - durations, int(durations.sum())
    pixel_format = "rgba" if head[_FLAGS_AT] & _HAS_ALPHA else "rgb24"
    info = StreamInfo(
        container=ANIMATED_WEBP,
        stream_index=0,
        spec=CodecSpec("webp", b"", width, height, pixel_format),
        geometry=Geometry(height, width),
        time_base=_MILLISECOND,
        end_tick=end_tick,
        average_rate=average_rate(ticks, end_tick, _MILLISECOND),
        evidence=Evidence.PACKETS,
        audio_tracks=0,
        truncated=stated_end > source.size,
        skippable=False,
    )
    frames = np.arange(len(chunks), dtype=np.int32)
    entries = frames[:1]  # each frame is drawn over the one before
    return VideoIndex(
        info, offsets, sizes.astype(np.int32), frames, frames, ticks, entries, entries
    )


def _frame_chunks(source: Source, end: int) -> Iterator[tuple[int, int, int]]:
    """The offset, size and milliseconds of each whole frame."""
    at = 12
    while at + 8 <= end:
        head = source.read(at, 24)
        size = _number(head[4:8])
        if not head[:4].rstrip().isalnum() or (at + 8 + size > end and end < source.size):
            raise VideoError(f"{source.name}: the animation is damaged at byte {at}. Replace it.")
        if head[:4] == b"ANMF" and at + 8 + size <= end:
            yield at + 8, size, _number(head[20:23]) or _UNSTATED_DURATION
        at += 8 + size + size % 2


class Animation:
    """A decoder that goes forward cheaply, and back by starting again."""

    def __init__(self, source: Source, index: VideoIndex) -> None:
        self._source, self._index = source, index
        self._image: Any = None

    def picture(self, frame: int) -> VideoFrame:
        try:
            self._image = self._image or self._open()
            self._image.seek(frame)
            samples = np.asarray(self._image)
        except (OSError, EOFError) as error:
            if isinstance(error, FramefeedError):
                raise
            raise DamagedFrameError(
                f"{self._source.name}: frame {frame} cannot be decoded, because it or one before "
                "it is damaged. Replace the file."
            ) from None
        return VideoFrame.from_ndarray(samples, "rgba" if samples.shape[2] == 4 else "rgb24")

    def _open(self) -> Any:
        """The file up to the end of its last whole frame, since libwebp refuses a cut one."""
        from PIL.WebPImagePlugin import WebPImageFile

        end = int(self._index.offsets[-1] + self._index.sizes[-1])
        body = self._source.read(8, end - 8) + bytes(end % 2)
        return WebPImageFile(io.BytesIO(b"RIFF" + len(body).to_bytes(4, "little") + body))
