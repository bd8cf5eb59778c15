"""One pass over a stream's packets, decoding none but perhaps the first."""

from __future__ import annotations

import re
import zlib
from array import array
from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Final

import av
import numpy as np
from av.video.stream import VideoStream
from numpy.typing import NDArray

from framefeed._support.pyav import (
    DROPS_DAMAGED_FLV_TAGS,
    listed_packets,
    may_have_side_data,
    packet_side_data,
)
from framefeed.backends import CodecSpec
from framefeed.backends.contexts import configure
from framefeed.bitstream import syntax_for
from framefeed.bitstream.appearance import Appearance
from framefeed.bitstream.sequence_headers import coded_appearance
from framefeed.bitstream.syntax import PictureFormat, Syntax, Trait
from framefeed.errors import VideoError
from framefeed.limits import FRAME_COUNT
from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.fragments import Hole
from framefeed.video.index.display_order import NO_TIME
from framefeed.video.index.first_appearance import decoded_appearance, stated_appearance
from framefeed.video.index.first_picture import check_size, display_matrix, exif_matrix, format_of
from framefeed.video.index.tables import Int64s
from framefeed.video.refusals import refuse_if_encrypted, why_no_picture

# What the container says of a packet, beside the traits that its content shows.
KEY = 1 << 8
HIDDEN = 1 << 9  # by an edit list
CORRUPT = 1 << 10
ENDS_BLANK = 1 << 11  # as padding does, and as a packet does in which damage begins

# These store no presentation times; what FFmpeg reports for them is a guess.
DECODE_TIMES_ONLY = frozenset({"avi", "asf"})

# These state no length, so only their last packets can show that the file was cut.
OPEN_ENDED = frozenset({"h264", "hevc", "m4v", "mpegvideo", "mpeg", "mpegts"})
_SHORTEST_STRETCH, _LONGEST_STRETCH = 32, 1024  # packets

# What is left of a refused packet of several frames makes their decoders refuse all that follow.
STUCK_AFTER_ERRORS = frozenset({"vp9", "av1"})

ROW = np.dtype(
    [
        (column, np.int64)
        for column in ("position", "offset", "size", "pts", "dts", "duration", "flags", "checksum")
    ]
)
_LASTING_SIDE_DATA: Final = ("new_extradata", "palette")
_MAX_PAYLOAD_GAP = 32  # bytes of framing between a packet's position and its payload
# The element that can turn a picture: its id, its size and the id of a child or a checksum.
_MATROSKA_PROJECTION = re.compile(rb"\x76\x70.{1,8}(\x76[\x71-\x75]|\xbf\x84)", re.DOTALL)
_MAX_MATROSKA_HEADER = 1 << 16
_FLV_HEADER, _FLV_TAG_FRAMING, _FLV_VIDEO_TAG = 13, 15, 9


@dataclass
class Scan:
    """All that a pass over the packets finds."""

    container: str
    stream_index: int
    audio_tracks: int
    time_base: Fraction
    stated_rate: Fraction | None
    spec: CodecSpec
    intra_only: bool
    syntax: Syntax
    rows: NDArray[np.void]  # of ROW; `offset` is the payload's, or -1 if it is not in one piece
    picture: PictureFormat
    matrix: tuple[int, ...] | None
    appearance: Appearance
    headers: list[tuple[int, bytes]]
    side_data: list[tuple[int, str, bytes]]
    listed: Int64s  # (position, time) of each chunk in an AVI's own index
    holes: list[Hole]  # in an MP4
    tail: list[bytes]  # the last groups of packets, if the container states no length
    truncated: bool = False
    end_is_exact: bool = False  # no frame that was cut off comes before one that is shown


def scan_packets(source: Source, stream_index: int | None) -> Scan:
    """Read every packet of a stream, or of the one that a player would show."""
    with Demuxer.for_pictures(source) as demuxer:
        # Which of several streams is the main one depends on what a full probe finds.
        if not demuxer.light or stream_index is not None or len(demuxer.films) < 2:
            return _Scanner(source, demuxer, demuxer.video_stream(stream_index)).run()
    with Demuxer(source) as demuxer:
        return scan_packets(source, demuxer.video_stream(None).index)


class _Scanner:
    """The state of one pass, from which `run` makes a Scan."""

    def __init__(self, source: Source, demuxer: Demuxer, stream: VideoStream) -> None:
        refuse_if_encrypted(source, demuxer.format, stream)
        if stream.codec_context is None:
            raise VideoError(
                f"{source.name}: stream {stream.index} has a codec that cannot be decoded. "
                "Encode it again, for example as H.264."
            )
        self._source, self._demuxer, self._stream = source, demuxer, stream
        self._spec = _codec_spec(stream)
        check_size(source.name, self._spec.height, self._spec.width)
        self._syntax = syntax_for(self._spec.codec, self._spec.extradata)
        self._headers = [(0, self._syntax.headers())]
        self._has_inline_headers = False
        self._side_data: list[tuple[int, str, bytes]] = []
        self._picture: PictureFormat | None = None
        self._matrix: tuple[int, ...] | None = None
        self._refusal: av.FFmpegError | None = None  # the decoder's first
        self._stated = stated_appearance(source, demuxer.format, stream)
        self._coded = Appearance()
        self._payload_gap = 0  # -1 once a payload was not found in one piece
        self._keeps_tail = demuxer.format in OPEN_ENDED
        # The tail is kept as two stretches of packets, each begun at an entry where there is one.
        self._stretches: deque[list[bytes]] = deque([[]], maxlen=2)
        configure(stream.codec_context, self._spec.codec)

    def run(self) -> Scan:
        listed = self._listed_chunks()  # first, because demuxing adds to the list
        rows, limit = array("q"), FRAME_COUNT.value
        for number, packet in enumerate(self._demuxer.packets(self._stream)):
            if number >= limit:
                FRAME_COUNT.check(number + 1, self._source.name, "the start of the video alone")
            rows.extend(self._row(number, packet))
        if self._picture is None:
            self._decode_first_picture(None)
        stream = self._stream
        if self._picture is None or not stream.time_base:
            context = stream.codec_context
            check_size(self._source.name, context.coded_height, context.coded_width)
            # A probe that meets the limit on pixels forgets the size.
            with Demuxer(self._source, probe=False) as header:
                for stated in (each.codec_context for each in header.films if each.codec_context):
                    check_size(self._source.name, stated.height, stated.width)
            why = why_no_picture(self._source, self._spec.codec, bool(rows), self._refusal)
            raise VideoError(f"{self._source.name}: {why}")
        return Scan(
            container=self._demuxer.format,
            stream_index=stream.index,
            audio_tracks=len(self._demuxer.container.streams.audio),
            time_base=stream.time_base,
            stated_rate=stream.average_rate or stream.guessed_rate,
            spec=self._spec,
            intra_only=stream.codec_context.codec.intra_only,
            syntax=self._syntax,
            rows=np.frombuffer(rows, ROW),
            picture=self._picture,
            matrix=self._matrix,
            appearance=self._stated.over(self._coded),
            headers=self._headers if self._has_inline_headers else [],
            side_data=self._side_data,
            listed=listed,
            holes=self._demuxer.holes or self._missing_end(),
            tail=[packet for stretch in self._stretches for packet in stretch],
        )

    def _listed_chunks(self) -> Int64s:
        entries = listed_packets(self._stream) if self._demuxer.format == "avi" else ()
        chunks = [(position, time) for position, size, time in entries if size]
        return np.array(chunks, dtype=np.int64).reshape(-1, 2)

    def _missing_end(self) -> list[Hole]:
        last = listed_packets(self._stream, last=True) if self._demuxer.format == "mp4" else ()
        end = self._source.size
        return [(end, end) for position, size, _ in last if position + size > end]

    def _row(self, number: int, packet: av.Packet[Any]) -> tuple[int, ...]:
        data, position, pts, dts = bytes(packet), packet.pos, packet.pts, packet.dts
        position = -1 if position is None else position
        for kind in _LASTING_SIDE_DATA if may_have_side_data(packet) else ():
            if (content := packet_side_data(packet, kind)) is not None:
                self._note_side_data(number, kind, content)
        flags = self._inspect(number, data)
        if number == 0 and DROPS_DAMAGED_FLV_TAGS and not packet.is_keyframe:
            self._check_flv_start(position)
        if self._keeps_tail:
            if len(self._stretches[-1]) >= (
                _SHORTEST_STRETCH if flags & Trait.ENTRY else _LONGEST_STRETCH
            ):
                self._stretches.append([])
            self._stretches[-1].append(data)
        if self._picture is None:
            if number == 0 and flags & Trait.ENTRY and self._cannot_be_turned(position):
                spec = self._spec
                self._picture = self._syntax.picture_format(data, spec.height, spec.width)
                self._coded = coded_appearance(spec.codec, self._syntax, data, spec.colorspace)
            if self._picture is None:
                self._decode_first_picture(packet)
        flags |= KEY * packet.is_keyframe | HIDDEN * packet.is_discard | CORRUPT * packet.is_corrupt
        flags |= ENDS_BLANK * data.endswith(b"\0\0")
        return (
            position,
            self._payload_offset(position, data),
            len(data),
            NO_TIME if pts is None else pts,
            NO_TIME if dts is None else dts,
            packet.duration or 0,
            flags,
            zlib.crc32(data),
        )

    def _check_flv_start(self, first_position: int) -> None:
        """Without its first packets, the video would pass for one that starts later."""
        at = _FLV_HEADER if self._demuxer.format == "flv" else first_position
        while at < first_position and len(tag := self._source.read(at, 13)) == 13:
            is_keyframe = tag[0] == _FLV_VIDEO_TAG and tag[11] >> 4 & 7 == 1
            size = int.from_bytes(tag[1:4])
            at += _FLV_TAG_FRAMING + size
            # Each tag ends with its size, which FFmpeg checks.
            if is_keyframe and int.from_bytes(self._source.read(at - 4, 4)) != size + 11:
                raise VideoError(
                    f"{self._source.name}: its first keyframe is damaged, and numbering the other "
                    "frames needs PyAV 16 or later. Upgrade PyAV, or fetch the file again."
                )

    def _inspect(self, number: int, data: bytes) -> int:
        syntax = self._syntax
        traits = syntax.inspect(data, 0, len(data))
        if traits & Trait.HAS_HEADERS:
            self._has_inline_headers = True
            syntax.absorb_headers(data)
            traits = syntax.inspect(data, 0, len(data))
        if (
            traits & (Trait.ENTRY | Trait.MALFORMED)
            and (self._has_inline_headers or self._side_data)
            and (headers := syntax.headers()) != self._headers[-1][1]
        ):
            self._headers.append((number, headers))
        return traits

    def _note_side_data(self, number: int, kind: str, content: bytes) -> None:
        if kind == "new_extradata" and not any(content[:4]):
            return  # in FLV, a blanked picture passes for a new configuration record
        earlier = next((old for _, name, old in self._side_data[::-1] if name == kind), None)
        if content != (self._spec.extradata if earlier is None else earlier):
            self._side_data.append((number, kind, content))
            if kind == "new_extradata":
                self._syntax.configure(content)

    def _cannot_be_turned(self, first_position: int) -> bool:
        """PyAV shows a display matrix only on a decoded frame; this avoids decoding for none."""
        if self._demuxer.format != "matroska":
            return self._demuxer.format != "mp4"
        if not 0 <= first_position <= _MAX_MATROSKA_HEADER:
            return False
        return not _MATROSKA_PROJECTION.search(self._source.read(0, first_position))

    def _decode_first_picture(self, packet: av.Packet[Any] | None) -> None:
        try:
            # A copy has no discard flag, so a hidden keyframe answers as well as a shown one.
            frames = self._stream.codec_context.decode(packet and _without_flags(packet))
        except av.FFmpegError as error:
            self._refusal = self._refusal or error.with_traceback(None)
            if self._spec.codec in STUCK_AFTER_ERRORS:
                self._stream.codec_context.flush_buffers()
            return
        if frames:
            self._picture, self._matrix = format_of(frames[0]), display_matrix(frames[0])
            self._coded = decoded_appearance(self._stream, self._picture.pixel_format)
            if self._matrix is None and packet is not None:
                self._matrix = exif_matrix(self._spec.codec, bytes(packet))

    def _payload_offset(self, position: int, data: bytes) -> int:
        """Where a packet's bytes lie in the file, or -1 if only the demuxer can gather them."""
        if position < 0:
            self._payload_gap = -1
        elif self._payload_gap >= 0:
            window = self._source.read(position, len(data) + _MAX_PAYLOAD_GAP)
            if not window.startswith(data, self._payload_gap):
                self._payload_gap = window.find(data)
        return -1 if self._payload_gap < 0 else position + self._payload_gap


def _without_flags(packet: av.Packet[Any]) -> av.Packet[Any]:
    if not packet.is_discard:
        return packet
    copy: av.Packet[Any] = av.Packet(packet.size)
    copy.update(bytes(packet))
    return copy


def _codec_spec(stream: VideoStream) -> CodecSpec:
    context = stream.codec_context
    try:
        tag = context.codec_tag
    except UnicodeDecodeError:
        tag = ""
    return CodecSpec(
        codec=context.codec.canonical_name,
        extradata=context.extradata or b"",
        width=context.width,
        height=context.height,
        pixel_format=context.format.name if context.format else None,  # `pix_fmt` crashes PyAV 17.1
        colorspace=context.colorspace,
        color_range=context.color_range,
        codec_tag=tag if tag.strip("\0") else "",
        bits_per_sample=context.bits_per_coded_sample,
    )
