"""Whether a file ends early, where its demuxer does not say.

Most containers state their length. Bare streams, MPEG-TS and MPEG-PS do not, so their last pictures
must tell. A cut between two pictures that loses only later frames leaves a sound, shorter video.
"""

from __future__ import annotations

import struct
from contextlib import closing, suppress

import numpy as np

from framefeed._support.pyav import ONE_THREAD
from framefeed.backends import CpuChannel, PacketRejectedError
from framefeed.bitstream import syntax_for
from framefeed.bitstream.nal import NalSyntax
from framefeed.bitstream.syntax import RESTART, Syntax, Trait
from framefeed.sources import Source
from framefeed.video.index.damage.framing import WALKS, Verdict
from framefeed.video.index.display_order import MAX_REORDER, NO_TIME, reorder_depth
from framefeed.video.index.scan import CORRUPT, HIDDEN, Scan

GAP = 1.5
"""A step of this many frame periods leaves room for a frame."""

_START_CODE = b"\0\0\1"
_END_CODES = {"h264": (b"\x0a", b"\x0b"), "hevc": (b"\x48\x01", b"\x4a\x01")}
_MPEG_END_CODES = (b"\xb1", b"\xb7")
_FIRST_STREAM = 0xBB  # units with this code or a higher one state their length
_LONGEST_TAIL = 1 << 20
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_FLV_SIZE = b"\0\x08filesize\0"


def stated_size(source: Source, container: str) -> float:
    """The file's length according to its header, or 0."""
    head = source.read(0, 1024).ljust(1040, b"\0")
    if container == "avi":
        return 8 + int.from_bytes(head[4:8], "little", signed=True)
    if container == "flv" and (at := head.find(_FLV_SIZE)) >= 0:
        return float(struct.unpack_from(">d", head, at + len(_FLV_SIZE))[0])
    if container == "matroska" and (at := head.find(_MATROSKA_SEGMENT)) >= 0:
        width = 9 - head[at + 4].bit_length()
        unknown = (1 << 7 * width) - 1
        size = int.from_bytes(head[at + 4 : at + 4 + width]) & unknown
        return 0 if size == unknown else at + 4 + width + size
    return 0


def drop_cut_end(source: Source, scan: Scan, depth: int) -> None:
    """Take the frames that a cut has spoiled out of the scan of a file that states no length.

    Those are a last picture that is not all there, and the frames that are shown after a lost one,
    since their indices would be too low. `depth` is how far pictures are stored out of order.
    """
    rows, first = scan.rows, len(scan.rows) - len(scan.tail)
    tail = [_headers_at(scan, first) + scan.tail[0], *scan.tail[1:]]
    syntax = syntax_for(scan.spec.codec, scan.spec.extradata)
    positions = syntax.display_positions(tail)
    # MPEG-4 has only times, and a program stream does not keep them all.
    is_timed = scan.container != "mpeg" and rows["pts"][first:-1].min(initial=0) > NO_TIME
    if scan.spec.codec == "mpeg4" and is_timed:
        positions = dict(enumerate(rows["pts"][first:].tolist()))

    is_cut = _last_packet_is_cut(source, scan, syntax, tail, positions)
    # A gap in time proves no cut: encoders drop frames, and rates vary. Nor does any gap in a
    # container that ends well, as a trim without re-encoding leaves one, and its times show it.
    if not is_cut and (scan.container in ("mpegts", "mpeg") or not syntax.position_step):
        return
    if is_cut:
        has_first_field = syntax.has_fields and syntax.lacks_part_of_frame(tail[:-1] or [b""])
        rows = rows[: -2 if has_first_field else -1]
        positions = {at: position for at, position in positions.items() if first + at < len(rows)}
    step = syntax.position_step or int(scan.rows["duration"][-1])
    may_go_on = is_cut or syntax.promises_leading_picture(tail)
    overtaken = _after_gap(positions, step, depth, may_go_on=may_go_on)
    if is_cut or overtaken:
        rows["flags"][[first + at for at in overtaken or []]] |= HIDDEN
        scan.rows, scan.truncated, scan.end_is_exact = rows, True, overtaken is not None


def _headers_at(scan: Scan, packet: int) -> bytes:
    return next((sets for number, sets in scan.headers[::-1] if number <= packet), b"")


def _after_gap(
    positions: dict[int, int], usual_step: int, depth: int, *, may_go_on: bool
) -> list[int] | None:
    """The packets shown after a gap among the last frames; None if gaps would not tell.

    `may_go_on` says that there is other evidence of lost packets.
    """
    packets = sorted(positions, key=positions.__getitem__)
    shown = np.array([positions[at] for at in packets] or [0])
    steps = np.diff(shown, prepend=shown[0])
    restarts = np.flatnonzero(steps > RESTART // 2)
    steps[restarts] = 0
    # A lost frame can come before the last `depth` frames only.
    settled = max(len(steps) - max(depth, reorder_depth(np.array(packets))), 0)
    earlier = [step for step in steps[:settled].tolist() if step] or [usual_step]
    if not positions or max(earlier) >= GAP * min(earlier):
        return None
    gaps = (steps >= GAP * max(earlier)) & (steps <= (MAX_REORDER + 1) * max(earlier))
    # Pictures that lead an IDR picture count below zero, so losing them leaves no gap.
    if len(restarts) and (last := restarts[-1]) >= settled:
        gaps[last] = may_go_on and packets[-1] == min(packets[last:])  # none trails it yet
    return packets[gaps.argmax() :] if gaps.any() else []


def _last_packet_is_cut(
    source: Source, scan: Scan, syntax: Syntax, tail: list[bytes], positions: dict[int, int]
) -> bool:
    flags, offset = scan.rows["flags"][-len(tail) :], int(scan.rows["position"].max())
    if scan.container == "mpeg" and _ends_inside_unit(source, offset):
        return True
    if scan.container == "mpegts" and (
        offset < 0 or WALKS["mpegts"](source, offset, 0, source.size) != Verdict.UNPADDED
    ):
        return False
    end_codes = _END_CODES.get(scan.spec.codec, _MPEG_END_CODES)
    if not syntax.understood or tail[-1].rstrip(b"\0").rpartition(_START_CODE)[2] in end_codes:
        return False
    ends_in_header = (
        flags[-1] & (Trait.NO_PICTURE | Trait.MALFORMED) or _START_CODE in tail[-1][-4:]
    )
    if ends_in_header or syntax.lacks_part_of_frame(tail):
        return True

    last, starts = len(tail) - 1, np.flatnonzero(flags & Trait.ENTRY).tolist()
    if len(starts) > 1 and positions.get(last, -RESTART) < positions.get(starts[-1], 0):
        starts.pop()  # a picture that may be shown before its keyframe needs the group before
    start = max(starts, default=0)
    if (flags[start:] & (Trait.MALFORMED | CORRUPT)).any():
        return False  # the last picture is spoiled, cut or not
    packets = [tail[at] for at in range(start, last) if not flags[at] & Trait.DISPOSABLE] + tail[
        -1:
    ]
    packets[0] = _headers_at(scan, len(scan.rows) - len(tail) + start) + packets[0]
    return _decodes_in_part(
        scan, packets, must_show=bool(starts) and not flags[-1] & Trait.IRREGULAR
    )


def _decodes_in_part(scan: Scan, packets: list[bytes], *, must_show: bool) -> bool:
    """Whether the decoder finds fault with the last picture, or makes up the end of it."""
    depth = MAX_REORDER - 1 if scan.spec.codec == "h264" else 0  # or it may drop the picture

    def last_picture(sequel: bytes) -> list[bytes]:
        with closing(CpuChannel(scan.spec._replace(reorder_depth=depth))) as channel:
            for number, reference in enumerate(packets[:-1], 2 - len(packets)):
                with suppress(PacketRejectedError):  # a frame is numbered by its first field
                    channel.send(reference, int(scan.syntax.has_fields and not number))
            frames = channel.send(packets[-1] + sequel, 1) + channel.drain()
        frames = [each for each in frames if each.pts]
        if any(each.is_corrupt for each in frames) or (must_show and not frames):
            raise PacketRejectedError
        return [each.to_ndarray(format="yuv444p16le", **ONE_THREAD).tobytes() for each in frames]

    try:
        picture = last_picture(b"")
        if scan.spec.codec == "hevc" and len(scan.tail) == 1 and b"".join(picture)[-2:] == bytes(2):
            return True  # its last slice is missing, so the corner was never drawn
        # H.264 and H.265 decoders read zeros past the end without complaint. If ones give the
        # same picture, so would any bytes that a cut took.
        may_go_on = isinstance(scan.syntax, NalSyntax) and scan.syntax.ends_in_slice(packets[-1])
        return may_go_on and picture != last_picture(b"\xff" * 16)
    except PacketRejectedError:
        return True


def _ends_inside_unit(source: Source, position: int) -> bool:
    """Follow the units of a program stream from `position` on."""
    if position < 0 or source.size - position > _LONGEST_TAIL:
        return False
    tail, at = source.read(position, _LONGEST_TAIL), 0
    while (at := tail.find(_START_CODE, at)) >= 0:
        head = tail[at : at + 6].ljust(6, b"\xff")
        at += 6 + int.from_bytes(head[4:]) if head[3] >= _FIRST_STREAM else 4
        if at > len(tail):
            return True
    return False
