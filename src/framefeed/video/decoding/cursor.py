"""Carries out runs on one channel, and proves that each frame it hands over is the right one."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from av import VideoFrame

from framefeed._support.shortage import can_allocate
from framefeed.backends.contexts import KEYFRAME_MARK
from framefeed.backends.protocol import Data, PacketChannel, PacketRejectedError
from framefeed.bitstream import syntax_for
from framefeed.bitstream.syntax import Trait
from framefeed.errors import DamagedFrameError
from framefeed.sources import Source
from framefeed.video.decoding.feeds import Payload, open_feed
from framefeed.video.decoding.planner import Run, plan
from framefeed.video.index.tables import Evidence, IndexMismatchError, VideoIndex

Sink = Callable[[int, VideoFrame], None]
"""Takes a frame's index and its picture. If the read then raises, the picture may be wrong."""

_MAX_LOOK_AHEAD = 32  # packets
_BLANK = bytes(8)
_SPARE_BYTES = 16 << 20


def _discard(frame: int, picture: VideoFrame) -> None:
    pass


class Cursor:
    """A decoder at a position in a stream. One thread uses it at a time.

    `on_device` says that a picture which was not asked for may come out without its pixels.
    """

    def __init__(
        self,
        source: Source,
        index: VideoIndex,
        open_channel: Callable[[], PacketChannel],
        *,
        on_device: bool = False,
    ) -> None:
        self.cancelled, self._on_device = False, on_device
        self._source = source
        self._index = index
        self._frames = index.packet_frames.data
        self._feed = open_feed(source, index)
        self._syntax = syntax_for(index.info.spec.codec, index.info.spec.extradata)
        self._open_channel = open_channel
        self._channel: PacketChannel | None = None
        self._side_data_at = {packet for packet, _, _ in index.info.side_data}
        self._resumable = False
        self._forget(0)

    def _forget(self, start: int) -> None:
        self._start = self._next = start
        self._first_frame = max(self._frames[start], 0) if start > self._index.entries[0] else 0
        self._next_frame = 0  # earlier frames can no longer be had without a seek
        self._shown = -1  # the last frame that came out
        # Sent and not yet out: packet -> its frame, and whether others may depend on it.
        self._in_flight: dict[int, tuple[int, bool]] = {}
        self._ready: dict[int, VideoFrame] = {}  # out before they were asked for
        self._faults: dict[int, bool] = {}  # bad packet -> whether others may depend on it

    def resumes(self, run: Run) -> bool:
        """Whether the run can go on from here, without seeking."""
        first, due = run.frames[0], self._next_frame
        is_held = first in self._ready and (first == self._last or not self._on_device)
        available = first >= due or (first == due - 1 and is_held)
        return self._resumable and self._start <= run.start <= self._next and available

    def decode(self, run: Run, sink: Sink, *, skip: bool = True, read_on: bool = False) -> None:
        """Pass the run's frames to `sink`, or raise.

        `skip` leaves out unwanted disposable packets. `read_on` expects the next request to
        follow this one, so the last frames are pushed out by more packets instead of by a drain.
        """
        resumed = self.resumes(run)
        self._resumable = False  # until the run has ended well
        if not resumed:
            self._seek(run.start)
        self._waiting, self._sink, self._last = set(run.frames), sink, run.frames[-1]
        self._skip, self._read_on = skip and self._index.info.skippable, read_on
        early, self._ready = self._ready, {}
        for frame, picture in early.items():
            self._hand_over(frame, picture)

        self._send_up_to(run.stop)
        limit = min(run.stop + _MAX_LOOK_AHEAD, len(self._index.sizes)) if read_on else 0
        while (unsettled := self._unsettled(run.stop)) and self._next < limit:
            self._send_up_to(self._next + 1)
        if unsettled:
            self._drain()
        self._sink = _discard  # or the caller's array would live as long as the cursor
        if self._waiting or self._faults:
            self._check(run)
        else:
            self._next_frame = max(self._next_frame, self._last + 1)
            self._resumable = not unsettled or self._next == len(self._index.sizes)

    def _unsettled(self, stop: int) -> bool:
        # Damage to a reference shows only when that picture comes out, which may be later.
        return bool(self._waiting or (self._in_flight and min(self._in_flight) < stop))

    def _seek(self, start: int) -> None:
        self._forget(start)
        fresh = self._channel is None
        if self._side_data_at or not (self._syntax.self_contained or start):
            self._close_channel()
            fresh = True
        if self._channel is None:
            self._channel = self._open_channel()
        if fresh and start and not self._syntax.self_contained:
            self._prime(self._channel)
            fresh = False
        if not fresh:
            self._channel.reset()

    def _prime(self, channel: PacketChannel) -> None:
        """Show the decoder the first keyframe, where older codecs keep stream-wide settings."""
        first = int(self._index.entries[0])
        for data, at, end in self._feed.read([first]):
            if end > at:
                side_data = self._side_data(first) | KEYFRAME_MARK
                with suppress(PacketRejectedError):  # damage there need not spoil the other groups
                    channel.send(data[at:end], first, keep=False, side_data=side_data)

    def _side_data(self, number: int) -> dict[str, bytes]:
        entries = self._index.info.side_data
        return {kind: content for packet, kind, content in entries if packet <= number}

    def _send_up_to(self, stop: int) -> None:
        first = self._next
        if first >= stop:
            return
        frames = self._frames
        numbers: Sequence[int] = range(first, stop)
        if self._skip and len(self._index.disposable) and not self._side_data_at:
            spare = self._index.disposable.data
            numbers = [each for each in numbers if not spare[each] or self._keeps(frames[each])]
        for number, payload in zip(numbers, self._feed.read(numbers), strict=True):
            if self.cancelled:
                raise InterruptedError
            self._send(number, frames[number], payload)
        self._next = stop

    def _keeps(self, frame: int) -> bool:
        """Whether a frame is wanted now or soon. If not, the cursor counts as having passed it."""
        if frame in self._waiting or (self._read_on and frame > self._last):
            return True
        if frame >= self._next_frame:
            self._next_frame = frame + 1
        return False

    def _send(self, number: int, frame: int, payload: Payload) -> None:
        buffer, at, end = payload
        side_data = None
        if self._side_data_at and (number == self._start or number in self._side_data_at):
            side_data = self._side_data(number)
            if "new_extradata" in side_data or number == self._start:
                extradata = side_data.get("new_extradata", self._index.info.spec.extradata)
                self._syntax.configure(extradata)
        if not self._syntax.understood and self._is_entry(number):
            side_data = (side_data or {}) | KEYFRAME_MARK
        traits = self._syntax.glance(buffer, at, end) if end > at else Trait.MALFORMED
        if traits & Trait.MALFORMED or (
            not buffer[end - 1] and self._starts_with_zeros(number + 1, buffer, end)
        ):
            self._faults[number] = True
            return
        data: Data = memoryview(buffer)[at:end]
        if number == self._start or traits & Trait.HAS_HEADERS:
            data = self._with_headers(number, traits, data)

        keep = self._keeps(frame)
        if not keep and traits & Trait.DISPOSABLE and self._skip and not side_data:
            return
        # Pictures shown before the run's entry lack their references, and nothing needs them.
        expected = frame >= self._first_frame
        assert self._channel is not None
        try:
            pictures = self._channel.send(data, number, keep=keep, side_data=side_data)
        except PacketRejectedError:
            if expected or frame < 0:
                self._faults[number] = not traits & Trait.DISPOSABLE
            return
        if expected:
            self._in_flight[number] = frame, not traits & Trait.DISPOSABLE
        if pictures:
            self._receive(pictures)

    def _is_entry(self, number: int) -> bool:
        entries = self._index.entries.data
        return bool(entries[bisect_right(entries, number) - 1] == number)

    def _starts_with_zeros(self, number: int, buffer: bytes, end: int) -> bool:
        """Whether a packet starts with zeros. Those that end the one before are then no padding.

        The one before ends at `end` in `buffer`, which often holds this packet too.
        """
        index = self._index
        if index.demuxed or not self._syntax.understood or number == len(index.sizes):
            return False
        offsets = index.offsets.data
        at = end + offsets[number] - offsets[number - 1] - index.sizes.data[number - 1]
        if 0 <= at <= len(buffer) - len(_BLANK):
            return buffer.startswith(_BLANK, at)
        return self._source.read(offsets[number], len(_BLANK)) == _BLANK

    def _with_headers(self, number: int, traits: int, data: Data) -> Data:
        """Put the parameter sets in force before a run's first packet."""
        info = self._index.info
        starts = number == self._start
        if info.evidence == Evidence.HEADER:
            if starts and number and not traits & Trait.ENTRY:
                raise IndexMismatchError(f"packet {number} is wrongly marked as a keyframe")
            if bool(traits & Trait.HAS_HEADERS) != bool(info.headers):
                raise IndexMismatchError(f"the parameter sets change at packet {number}")
        if starts and (known := bisect_right(info.headers, number, key=lambda entry: entry[0])):
            data = info.headers[known - 1][1] + data
            self._syntax.absorb_headers(data)
        elif traits & Trait.HAS_HEADERS:
            self._syntax.absorb_headers(bytes(data))
        return data

    def _drain(self) -> None:
        assert self._channel is not None
        try:
            self._receive(self._channel.drain())
        except PacketRejectedError:
            self._faults[self._next - 1] = True
        for number, (_, referenced) in self._in_flight.items():
            self._faults[number] = referenced
        self._in_flight.clear()

    def _receive(self, pictures: Iterable[VideoFrame]) -> None:
        for picture in pictures:
            number = picture.pts
            if number is None or not self._start <= number < len(self._frames):
                continue
            frame, referenced = self._in_flight.pop(number, (-1, True))
            if picture.is_corrupt and (frame >= 0 or self._frames[number] < 0):
                self._faults[number] = referenced
            if frame < 0:
                continue
            if frame < self._shown and not self._faults:
                raise IndexMismatchError(f"frame {frame} is shown after frame {self._shown}")
            self._shown = frame
            self._hand_over(frame, picture)

    def _hand_over(self, frame: int, picture: VideoFrame) -> None:
        if frame in self._waiting:
            self._waiting.remove(frame)
            self._sink(frame, picture)
        if frame >= self._last:
            self._ready[frame] = picture

    def _check(self, run: Run) -> None:
        """Raise for the first frame that is missing, bad, or built on a bad packet."""
        index = self._index
        # A decoder that gets no memory for a picture may only say that the packet is bad.
        if not can_allocate(_SPARE_BYTES + 8 * index.info.spec.width * index.info.spec.height):
            raise MemoryError(f"{self._source.name}: there is not enough memory to decode it.")
        for group in plan(index, run.frames):
            shown_from = index.packet_frames[group.start]
            bad_references = [
                packet
                for packet, referenced in self._faults.items()
                if referenced
                and packet >= group.start
                and not 0 <= index.packet_frames[packet] < shown_from
            ]
            first_bad_reference = min(bad_references, default=len(index.sizes))
            for frame in group.frames:
                packet = int(index.frame_packets[frame])
                is_lost = frame in self._waiting or packet in self._faults
                if is_lost or packet >= first_bad_reference:
                    raise self._damaged(frame, min(packet, first_bad_reference))

    def _damaged(self, frame: int, packet: int) -> DamagedFrameError:
        index = self._index
        later = index.entry_frames[index.entries > packet]
        way_out = (
            f"Frames from {later[0]} on do not depend on that packet"
            if len(later) and frame < later[0] < len(index)
            else "Other frames may still be readable"
        )
        return DamagedFrameError(
            f"{self._source.name}: frame {frame} cannot be decoded, because packet {packet} is "
            f"damaged or missing. {way_out}; to get them all, replace the file."
        )

    def _close_channel(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()

    def close(self) -> None:
        self._resumable = False
        self._ready = {}
        self._close_channel()
        self._feed.close()
