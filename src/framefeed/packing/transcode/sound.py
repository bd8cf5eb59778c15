"""Carries a video's sound into its transcoded file, on the clock of the first frame."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer

from framefeed.errors import VideoError
from framefeed.video.audio.audio_stream import default_track
from framefeed.video.demuxer import Demuxer
from framefeed.video.indexed_video import IndexedVideo

_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000)
_AAC_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 8: "7.1"}
_MIN_BITS, _MAX_BITS = 0.75, 1.5  # for a sample: 36 to 72 kbit/s for each channel at 48 kHz
_GROWTH = 1.25  # over the source's bit rate, as a second encoding needs more than the first
_CHUNK_SECONDS = 30
_MAX_OVERHANG_SECONDS = 3600  # past the last frame; more is taken for a wrong timestamp


class AudioTrackWriter:
    """The track that `get_audio` reads. AAC in an MP4 is copied; anything else becomes AAC.

    `demuxer` is the video's own, still at its start, or None if FFmpeg does not read it.
    """

    def __init__(
        self, video: IndexedVideo, demuxer: Demuxer | None, output: OutputContainer
    ) -> None:
        self.losses: list[str] = []
        self._video, self._output = video, output
        self._packets: Iterator[av.Packet[Any]] = iter(())
        self._seconds = 0.0
        self._origin = video.index.start_time
        if demuxer is None or not (streams := demuxer.container.streams.audio):
            return
        if len(streams) > 1:
            self.losses.append("only the default audio track is kept")
        track = streams[default_track(streams)]
        try:
            channels = len(video.get_audio(0, 0.01))
        except VideoError:
            self.losses.append("an audio track that cannot be decoded is dropped")
            return
        end, unbroken, size = self._survey(track.index)
        codec = track.codec_context
        if unbroken and demuxer.format == "mp4" and codec.name == "aac" and codec.extradata:
            self._packets = self._copy(demuxer, track, output.add_stream_from_template(track))
            return
        if channels not in _AAC_LAYOUTS:
            self.losses.append(f"audio of {channels} channels is mixed down to stereo")
            channels = 2
        elif _AAC_LAYOUTS[channels].endswith(".1"):
            self.losses.append("the fourth audio channel is taken for bass, and loses the rest")
        rate = min((each for each in _AAC_RATES if each >= codec.sample_rate), default=96000)
        stream = output.add_stream(
            "aac", rate, {"aac_coder": "fast"}, layout=_AAC_LAYOUTS[channels]
        )
        duration = video.metadata.duration_seconds
        end = end if 0 < end < duration + _MAX_OVERHANG_SECONDS else duration
        samples = max(end * rate * channels, 1)
        bits = min(max(_GROWTH * 8 * size / samples, _MIN_BITS), _MAX_BITS) if size else _MAX_BITS
        stream.bit_rate = round(bits * rate * channels)
        self._packets = self._encode(stream, end if unbroken else max(end, duration))

    def write_until(self, seconds: float) -> None:
        while self._seconds <= seconds and (packet := next(self._packets, None)) is not None:
            self._seconds = float((packet.pts or 0) * (packet.time_base or 0))
            self._output.mux(packet)

    def _survey(self, stream_index: int) -> tuple[float, bool, int]:
        """When the track ends, whether each packet starts where the last ends, and its bytes."""
        with Demuxer(self._video.source, light=True) as demuxer:
            streams = demuxer.container.streams
            if stream_index >= len(streams):
                return 0, False, 0
            stream, end, unbroken, size = streams[stream_index], None, True, 0
            for packet in demuxer.packets(stream):
                size += packet.size
                if packet.pts is None or not packet.duration or packet.is_corrupt:
                    unbroken = False
                    continue
                unbroken &= end is None or packet.pts == end
                end = packet.pts + packet.duration
            if end is None or stream.time_base is None:
                return 0, False, size
            seconds = float(end * stream.time_base - self._origin)
            return seconds, unbroken and seconds > 0, size

    def _copy(
        self, demuxer: Demuxer, track: AudioStream, stream: AudioStream
    ) -> Iterator[av.Packet[Any]]:
        assert track.time_base is not None
        shift = round(self._origin / track.time_base)
        for packet in demuxer.packets(track):
            packet.pts = packet.dts = (packet.pts or 0) - shift
            packet.stream = stream
            yield packet

    def _encode(self, stream: AudioStream, seconds: float) -> Iterator[av.Packet[Any]]:
        rate, layout = stream.rate, stream.layout
        total, step = max(round(seconds * rate), 1), _CHUNK_SECONDS * rate
        for first in range(0, total, step):
            start, stop = first / rate, min(first + step, total) / rate
            samples = self._video.get_audio(
                start, stop, sample_rate=rate, channels=layout.nb_channels
            )
            frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=layout.name)
            frame.sample_rate, frame.pts, frame.time_base = rate, first, Fraction(1, rate)
            yield from stream.encode(frame)
        yield from stream.encode(None)
