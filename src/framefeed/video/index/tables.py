"""The index of a video stream: where every packet is, and which frame it shows."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from framefeed.backends import CodecSpec
from framefeed.bitstream.appearance import Appearance
from framefeed.pixels import Geometry

Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]

# An index's Python objects, its key in a cache, and the gaps that they leave in the heap.
_OBJECT_BYTES = 6 << 10


class Evidence(IntEnum):
    """What an index rests on. Each step costs more and assumes less."""

    HEADER = 0  # the sample tables of an MP4
    PACKETS = 1  # every packet's timestamps and headers
    DECODE = 2  # a decode from start to end


class IndexMismatchError(Exception):
    """The stream contradicts its index, which should be built again from better evidence."""


@dataclass(frozen=True, slots=True)
class StreamInfo:
    """Everything about a stream that is not a table."""

    container: str
    stream_index: int
    spec: CodecSpec
    geometry: Geometry
    time_base: Fraction
    end_tick: int  # when the last frame ends
    average_rate: Fraction
    evidence: Evidence
    audio_tracks: int
    truncated: bool = False
    skippable: bool = True  # whether disposable packets may be left out
    # (packet, parameter sets to send first when starting at it or a later one)
    headers: tuple[tuple[int, bytes], ...] = ()
    # (packet, kind, content) of FFmpeg side data that holds from that packet on
    side_data: tuple[tuple[int, str, bytes], ...] = ()
    appearance: Appearance = field(default_factory=Appearance)
    # FFmpeg moves the first whole frame of an MP4's edit to the start of the edit. Ticks do too, so
    # that they match its packets, and are thus early by this many against the sound.
    edit_lead: int = 0
    # Whether an earlier release saved it, so that it has cost reads to correct.
    is_revised: bool = field(default=False, compare=False)
    # What to tell whoever reads the sound, where the file itself is known to be in doubt.
    sound_warning: str = field(default="", compare=False)

    @property
    def has_audio(self) -> bool:
        return self.audio_tracks > 0


@dataclass(frozen=True, slots=True, eq=False)
class VideoIndex:
    """Packets are numbered in decode order and frames in display order, both from 0.

    Tables are aligned and in native byte order.
    """

    info: StreamInfo

    # By packet.
    offsets: Int64s  # of the payload; if `demuxed`, the demuxer's position or -1
    sizes: Int32s  # 0 for a packet that is lost or known to be damaged
    packet_frames: Int32s  # the frame it shows, or -1

    # By frame.
    frame_packets: Int32s
    ticks: Int64s  # presentation times as FFmpeg gives them, never decreasing

    # By entry: a packet at which decoding may start. Both columns are sorted.
    entries: Int32s
    entry_frames: Int32s  # the first frame that comes out right when starting there

    # By packet, and empty unless payloads are scattered in the file, as in MPEG-TS.
    checksums: NDArray[np.uint32] = field(default_factory=lambda: np.empty(0, np.uint32))
    seek_ticks: Int64s = field(default_factory=lambda: np.empty(0, np.int64))

    # By packet, and empty unless every packet was seen: a read need not fetch these unasked.
    disposable: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, np.bool_))

    def __len__(self) -> int:
        return len(self.frame_packets)

    @property
    def start_time(self) -> Fraction:
        """The first frame's seconds on the container's clock, which the sound is on too."""
        return (int(self.ticks[0]) + self.info.edit_lead) * self.info.time_base

    @property
    def demuxed(self) -> bool:
        """Whether packets must come through the demuxer rather than from byte ranges."""
        return len(self.checksums) > 0

    @property
    def keyframes(self) -> Int64s:
        frames = self.packet_frames[self.entries]
        return frames[frames >= 0].astype(np.int64)

    @property
    def nbytes(self) -> int:
        """Roughly how much a process grows by keeping the index."""
        values = [getattr(self, name) for name in self.__slots__]
        tables = sum(value.nbytes for value in values if isinstance(value, np.ndarray))
        headers = sum(len(content) for _, content in self.info.headers)
        side_data = sum(len(content) for _, _, content in self.info.side_data)
        return _OBJECT_BYTES + tables + headers + side_data + len(self.info.spec.extradata)
