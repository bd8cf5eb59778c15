"""Whether a file ends early, where its demuxer does not say."""

from __future__ import annotations

import struct
from contextlib import closing

import numpy as np

from framefeed.backends import CpuChannel, PacketRejectedError
from framefeed.bitstream.syntax import ENTRY, MALFORMED
from framefeed.sources import Source
from framefeed.video.index.scan import Scan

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


def is_cut_off(source: Source, scan: Scan) -> bool:
    """Whether a file that states no length ends inside its last picture."""
    if scan.container == "gif":
        return bool(scan.rows["flags"][-1] & MALFORMED)
    if scan.container == "mpeg":
        return _ends_inside_unit(source, int(scan.rows["position"].max()))
    return scan.container == "hevc" and _reads_past_its_end(source, scan)


def _ends_inside_unit(source: Source, position: int) -> bool:
    """Follow the units of a program stream from `position` on."""
    if position < 0 or source.size - position > _LONGEST_TAIL:
        return False
    tail, at = source.read(position, _LONGEST_TAIL), 0
    while (at := tail.find(b"\0\0\1", at)) >= 0:
        head = tail[at : at + 6].ljust(6, b"\xff")
        at += 6 + int.from_bytes(head[4:]) if head[3] >= _FIRST_STREAM else 4
        if at > len(tail):
            return True
    return False


def _reads_past_its_end(source: Source, scan: Scan) -> bool:
    """H.265's decoder completes half a picture without complaint, from whatever bytes follow."""
    rows = scan.rows
    entries = np.flatnonzero(rows["flags"] & ENTRY)
    if not len(entries) or rows["offset"].min() < 0:
        return False
    start = int(entries[-1])
    headers = next((sets for number, sets in scan.headers[::-1] if number <= start), b"")
    spans = rows[["offset", "size"]][start:].tolist()

    def last_picture(sequel: bytes) -> list[bytes] | None:
        with closing(CpuChannel(scan.spec)) as channel:
            try:
                for number, span in enumerate(spans, 1 - len(spans)):
                    data = source.read(*span) + (b"" if number else sequel)
                    frames = channel.send(headers + data if span is spans[0] else data, -number)
                frames += channel.drain()
            except PacketRejectedError:
                return None
        return [each.to_ndarray(format="gray").tobytes() for each in frames if each.pts == 0]

    return last_picture(b"") != last_picture(b"\x55" * 16)
