"""An audio track, decoded from any time on."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, islice
from typing import Any

import av
from av.audio.stream import AudioStream
from av.stream import Disposition

from framefeed.errors import VideoError
from framefeed.sources import Source
from framefeed.video.audio.placement import WINDOW, Placed, Stamped, find_grid, place
from framefeed.video.demuxer import Demuxer
from framefeed.video.index import VideoIndex

MAX_RATE = 3_072_000
MAX_CHANNELS = 64
_PRE_ROLL_SECONDS = 0.5  # for overlapping transforms, MP3's bit reservoir and Opus's predictors
_PRE_ROLL_FRAMES = 4
_NEAR_SECONDS = 4  # so close to the start, a seek saves next to nothing


class NoAudioStreamError(VideoError, ValueError):
    """The file has no audio stream."""


class Track:
    def __init__(self, source: Source, index: VideoIndex | None) -> None:
        self.name = source.name
        self._source, self._index = source, index
        self._origin = Fraction(0 if index is None else int(index.ticks[0]) * index.info.time_base)
        self._open()
        frames = self._decode()
        head = list(islice(frames, WINDOW + 2))
        if not head:
            raise VideoError(f"{self.name}: no sound can be decoded. Fetch the file again.")
        self._unread: Iterator[Stamped] | None = chain(head, frames)
        self._grid = find_grid(head)
        self.rate, self.channels = head[0].rate, head[0].frame.layout.nb_channels
        self.start_seconds = (head[0].stamp or 0) / self.rate

    def _open(self) -> None:
        self._demuxer = Demuxer(self._source, light=True)
        streams = self._demuxer.container.streams.audio
        if not streams:
            raise NoAudioStreamError(f"{self.name}: the file has no audio stream.")
        self._stream: AudioStream = max(
            streams, key=lambda s: bool(s.disposition & Disposition.default)
        )
        self._stream.codec_context.thread_count = 1

    def frames(self, seconds: float) -> Iterator[Placed]:
        lead = 1.0
        while seconds - lead > self.start_seconds + _NEAR_SECONDS:
            self._unread = None
            target = (self._origin + Fraction(seconds - lead)) / self._stream.time_base
            if not self._demuxer.seek(self._stream, int(target)):
                break
            placed = place(
                islice(self._decode(), _PRE_ROLL_FRAMES, None), self._grid, from_start=False
            )
            for each in placed:
                if each.position > (seconds - _PRE_ROLL_SECONDS) * each.item.rate:
                    break
                if each.settled:
                    return placed
            lead *= 6
        unread, self._unread = self._unread, None
        if unread is None:
            self._open()
            unread = self._decode()
        return place(unread, self._grid, from_start=True)

    def _decode(self) -> Iterator[Stamped]:
        context, base = self._stream.codec_context, self._stream.time_base
        origin, tick = float(self._origin / base), float(base)
        packet: Any
        for packet in chain(self._demuxer.packets(self._stream), [None]):
            try:
                frames = context.decode(packet)
            except av.FFmpegError:
                continue
            for frame in frames:
                pts, rate = frame.pts, frame.sample_rate
                stamp = None if pts is None else (pts - origin) * tick * rate
                yield Stamped(stamp, frame.samples, rate, frame)
