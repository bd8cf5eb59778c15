"""An audio stream's decoded frames, from its start or from about any time."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import dropwhile
from typing import Any, TypeAlias

import av
from av.audio.codeccontext import AudioCodecContext
from av.stream import Disposition

from framefeed._support.pyav import listed_packets, set_discarded
from framefeed.errors import NoAudioStreamError, VideoError
from framefeed.sources import Source
from framefeed.video.audio.alignment import TimedFrame
from framefeed.video.audio.broadcast import BROADCAST_FORMATS, BroadcastClock, running_on
from framefeed.video.demuxer import Demuxer
from framefeed.video.index.tables import VideoIndex
from framefeed.video.refusals import refuse_if_encrypted

MIN_RATE, MAX_RATE = 100, 3_072_000
MAX_CHANNELS = 64

# These hide damage unless told to check their checksums.
_CHECKED_CODECS = frozenset({"ac3", "eac3", "flac"})
# These make sound of any bytes, zeros included.
_UNFRAMED_CODECS = frozenset({"opus", "libopus", "vorbis"})
_SHORTEST_BLANK = 16  # bytes
_SUSPECT_PACKETS = 32  # MPEG-TS flags a loss on a packet some way before it
_NEAR_KEYFRAME_SECONDS = 30

Packet: TypeAlias = "av.Packet[Any]"


class AudioStream:
    """The sound track with the number `track`, or else the one that a player would play.

    Times are seconds from the first frame of `index` or, without one, the container's own. One
    pass over the frames ends the one before.
    """

    def __init__(self, source: Source, index: VideoIndex | None, track: int | None = None) -> None:
        self._source, self._index, self._track = source, index, track
        self._origin = Fraction(0) if index is None else index.start_time
        self._open()
        refuse_if_encrypted(source, self._demuxer.format, self._stream)
        self._clock = BroadcastClock.of(source, index)
        self._at_start = True
        self.skipped_until: float | None = None
        """The time of the last packet that `frames_from` passed over."""

    def _open(self) -> None:
        name = self._source.name
        self._demuxer = Demuxer(self._source, light=True)
        streams = self._demuxer.container.streams.audio
        if not streams:
            raise NoAudioStreamError(
                f"{name}: the file has no audio stream. Check `metadata.has_audio` first."
            )
        number = default_track(streams) if self._track is None else self._track
        if number >= len(streams):
            raise NoAudioStreamError(
                f"{name}: there is no sound track {number}; the file has {len(streams)}, counted "
                "from 0. Check `metadata.audio_tracks` first."
            )
        self._stream = streams[number]
        if not _is_playable(self._stream):
            raise VideoError(
                f"{name}: the sound has a codec that cannot be decoded. Encode it again, for "
                "example as AAC."
            )
        self.time_base = Fraction(self._stream.time_base or 1)
        self._origin_tick = float(self._origin / self.time_base)

    @property
    def stated(self) -> AudioCodecContext:
        """The codec's parameters as the header gives them; decoded frames may differ."""
        return self._stream.codec_context

    @property
    def is_cut_short(self) -> bool:
        """Whether the file ends before the stream does."""
        if self._demuxer.format != "mp4":
            return self._index is not None and self._index.info.truncated
        if any(end == self._source.size for _, end in self._demuxer.holes):
            return True
        last = listed_packets(self._stream, last=True)
        return any(position + size > self._source.size for position, size, _ in last)

    def frames(self) -> Iterator[TimedFrame]:
        if not self._at_start:  # after a seek, demuxers differ over the samples that prime a codec
            self.close()
            self._open()
        self._at_start = False
        return self._decode(self._packets())

    def frames_from(self, seconds: float) -> Iterator[TimedFrame] | None:
        """Frames from `seconds` on, or later if the seek overshoots; None if it fails."""
        self._at_start, self.skipped_until = False, None
        time = self._origin + Fraction(seconds)
        if not self._seek(time):
            return None
        tick, origin, period = int(time / self.time_base), self._origin_tick, float(self.time_base)

        def is_early(packet: Packet) -> bool:
            if packet.pts is None:
                return True
            if packet.pts < tick:
                self.skipped_until = (packet.pts - origin) * period
            return packet.pts < tick

        return self._decode(dropwhile(is_early, self._packets()))

    def _seek(self, time: Fraction) -> bool:
        demuxer, index = self._demuxer, self._index
        if self._clock is not None:
            return demuxer.seek(self._stream, self._clock.offset_before(time), in_bytes=True)
        if index is None and demuxer.format in BROADCAST_FORMATS:
            return False  # only reading from the start shows whether the clock starts again
        if index is not None and demuxer.format == "matroska":
            # Its cues list only video keyframes. Seeking in the sound reads all that comes before.
            tick, base = int(time / index.info.time_base), index.info.time_base
            keyframes = index.ticks[index.entry_frames]
            keyframe = int(keyframes[max(int(keyframes.searchsorted(tick, "right")) - 1, 0)])
            if (tick - keyframe) * base < _NEAR_KEYFRAME_SECONDS:
                video = demuxer.video_stream(index.info.stream_index)
                set_discarded(video, False)
                return demuxer.seek(video, keyframe)
        return demuxer.seek(self._stream, min(int(time / self.time_base), 1 << 62))

    def _packets(self) -> Iterator[Packet]:
        packets = self._demuxer.packets(self._stream)
        if self._index is None and self._demuxer.format in BROADCAST_FORMATS:
            return running_on(packets)
        return packets if self._clock is None else self._clock.unbroken(packets)

    def _decode(self, packets: Iterable[Packet]) -> Iterator[TimedFrame]:
        """Recordings begin and end in the middle of a packet, so those two may fail unmarked."""
        decoder, origin, period = self._new_decoder(), self._origin_tick, float(self.time_base)
        failures, suspect_until, rate, end = 0, -1, MAX_RATE, None

        def stamp(tick: int | None) -> float | None:
            return None if tick is None else (tick - origin) * period * rate

        for number, packet in enumerate(packets):
            if packet.is_corrupt:
                suspect_until = number + _SUSPECT_PACKETS
            frames = _decoded(decoder, packet)
            if frames is None:
                failures += number > 0
                end = None if packet.pts is None else packet.pts + (packet.duration or 0)
            for frame in frames or ():
                rate, suspect = frame.sample_rate, number <= suspect_until
                yield TimedFrame(
                    stamp(frame.pts), frame.samples, rate, frame, failures > 0, suspect
                )
                failures = 0
        for frame in _decoded(decoder, None) or ():
            rate = frame.sample_rate
            yield TimedFrame(stamp(frame.pts), frame.samples, rate, frame)
        if failures > 1:
            yield TimedFrame(stamp(end), 0, rate, None, after_damage=True)

    def _new_decoder(self) -> AudioCodecContext:
        """A used one would do, but for its noise generator: a result would depend on the last."""
        # Only this call copies all of a stream's parameters into a new context.
        with av.open(io.BytesIO(), "w", format="null") as nowhere:
            decoder = nowhere.add_stream_from_template(self._stream, opaque=True).codec_context
        decoder.thread_count = 1
        decoder.options = {"pkt_timebase": str(self.time_base)}
        if decoder.name in _CHECKED_CODECS:
            decoder.options["err_detect"] = "crccheck+explode"
        try:
            decoder.open()
        except av.FFmpegError as error:
            raise VideoError(
                f"{self._source.name}: the header of the {decoder.name} sound is damaged or not "
                f"supported ({error.strerror}). Fetch the file again, or encode it again."
            ) from None
        return decoder

    def close(self) -> None:
        self._demuxer.close()


def default_track(streams: Sequence[av.AudioStream]) -> int:
    """The number of the track that a player would play."""
    merits = [(_is_playable(each), Disposition.default in each.disposition) for each in streams]
    return merits.index(max(merits))


def _is_playable(stream: av.AudioStream) -> bool:
    return bool(stream.codec_context and stream.time_base)


def is_plausible(rate: int, channels: int) -> bool:
    return MIN_RATE <= rate <= MAX_RATE and 1 <= channels <= MAX_CHANNELS


def _is_blank(packet: Packet) -> bool:
    return packet.size >= _SHORTEST_BLANK and not any(bytes(packet))


def _decoded(decoder: AudioCodecContext, packet: Packet | None) -> list[av.AudioFrame] | None:
    if packet is not None and decoder.name in _UNFRAMED_CODECS and _is_blank(packet):
        return None
    with suppress(av.FFmpegError):
        frames = decoder.decode(packet)
        if all(is_plausible(each.sample_rate, each.layout.nb_channels) for each in frames):
            return frames
    return None
