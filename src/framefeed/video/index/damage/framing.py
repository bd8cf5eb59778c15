"""Follows a container's framing between two packets, to see whether the demuxer skipped damage.

FFmpeg resynchronises in silence, and a gap in time alone may be a variable frame rate.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from framefeed.sources import Source


class Verdict(Enum):
    """What the bytes from one packet to the next show."""

    INTACT = auto()
    UNPADDED = auto()  # nothing is amiss, but nothing shows that the packet ends here
    SEAM = auto()  # counters jump between two whole packets, as where segments were joined
    LOSS_AFTER = auto()  # the packet is whole, but something after it is lost
    LOSS_WITHIN = auto()  # the damage may begin inside the packet


Walk = Callable[[Source, int, int, int], Verdict]
"""Takes a source, a packet's position and payload end, and the next position or the file's size."""

_SEGMENT, _CLUSTER, _BLOCK_GROUP = 0x18538067, 0x1F43B675, 0xA0
_BLOCKS = (0xA1, 0xA3)
_OTHER_ELEMENTS = frozenset(
    {0xE7, 0xA7, 0xAB, 0x5854, 0xAF, 0xEC, 0xBF}  # of a cluster
    | {0xA2, 0x75A1, 0x9B, 0xFA, 0xFB, 0xFD, 0xA4, 0x75A2, 0x8E, 0xC8}  # of a block group
    | {0x1C53BB6B, 0x114D9B74, 0x1254C367, 0x1043A770, 0x1941A469, 0x1549A966, 0x1654AE6B}
    | {0x1A45DFA3}
)
_FLV_VIDEO = 9
_LARGEST_TRANSPORT_SPAN = 64 << 20
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_HEADER_SEARCH = 1 << 16
_SMALLEST_ASF_PACKET = 64


def _matroska(source: Source, position: int, end: int, following: int) -> Verdict:
    at = end
    while at < following:
        head = source.read(at, 12).ljust(13, b"\0")
        id_bytes = 9 - head[0].bit_length()
        size_bytes = 9 - head[id_bytes].bit_length()
        element = int.from_bytes(head[:id_bytes])
        size = int.from_bytes(head[id_bytes : id_bytes + size_bytes]) & ((1 << 7 * size_bytes) - 1)
        known = element in _BLOCKS or element in _OTHER_ELEMENTS
        if size_bytes > 8 or not (known or element in (_SEGMENT, _CLUSTER, _BLOCK_GROUP)):
            return Verdict.LOSS_WITHIN if at == end else Verdict.LOSS_AFTER
        at += id_bytes + size_bytes
        if at == following < source.size:  # a packet's position is that of its block's content
            return Verdict.INTACT
        if element in _BLOCKS and source.read(at, 1) == b"\0":  # no track has such a number
            return Verdict.LOSS_AFTER
        at += size if known else 0
    return Verdict.INTACT if at == source.size else Verdict.LOSS_AFTER


def _flv(source: Source, position: int, end: int, following: int) -> Verdict:
    at = position
    while at < following:
        head = source.read(at, 4)
        size = 11 + int.from_bytes(head[1:])
        # Each tag is followed by its size, which some writers give without the header's.
        if not any(head) or int.from_bytes(source.read(at + size, 4)) not in (size, size - 11):
            return Verdict.LOSS_WITHIN if at == position else Verdict.LOSS_AFTER
        if at > position and head[0] == _FLV_VIDEO and source.read(at + 11, 1) == b"\0":
            return Verdict.LOSS_AFTER  # FFmpeg skips a picture that names no codec
        at += size + 4
    return Verdict.INTACT if at == following else Verdict.LOSS_AFTER


def _transport_stream(source: Source, position: int, end: int, following: int) -> Verdict:
    data = source.read(position, min(following - position, _LARGEST_TRANSPORT_SPAN) + 204)
    # Blu-ray puts a timestamp before each unit of 188 bytes, and DVB a checksum after it.
    stride, lead = next(
        (
            (stride, lead)
            for stride, lead in ((188, 0), (192, 4), (192, 0), (204, 0))
            if set(data[lead::stride][:3]) == {0x47}
        ),
        (188, 0),
    )
    count = min(len(data), following - position + stride) // stride
    units = np.frombuffer(data, np.uint8, count * stride).reshape(count, stride)[:, lead:]
    bad = np.flatnonzero((units[:, 0] != 0x47) | (units[:, 1] >= 0x80))
    units = units[: bad[0] if len(bad) else count].astype(np.int32)
    if not len(units):
        return Verdict.LOSS_WITHIN
    stream = (units[:, 1] & 0x1F) << 8 | units[:, 2]
    own = units[(stream == stream[0]) & (units[:, 3] & 0x10 != 0)]
    adapted = (own[:, 3] & 0x20 != 0) & (own[:, 4] > 0)
    announced = adapted & (own[:, 5] >= 0x80)
    jumps = np.flatnonzero((np.diff(own[:, 3]) % 16 > 1) & ~announced[1:])
    if len(jumps):
        return Verdict.SEAM if own[jumps[0] + 1, 1] & 0x40 else Verdict.LOSS_WITHIN
    for unit in own[own[:, 1] & 0x40 != 0].tolist():  # each begins a packet
        payload = unit[5 + unit[4] if unit[3] & 0x20 else 4 : 188]
        if payload[:3] != [0, 0, 1][: len(payload)] or payload[3:4] == [0]:
            return Verdict.LOSS_WITHIN
    # The last unit of a packet is padded, so a cut after such a unit leaves the packet whole.
    padded = len(own) and _is_padded(own[-1])
    if not len(bad) and (following - position) % stride == 0:
        return Verdict.INTACT if padded else Verdict.UNPADDED
    whole = following == source.size and not len(bad) and padded
    return Verdict.LOSS_AFTER if whole else Verdict.LOSS_WITHIN


def _is_padded(unit: NDArray[np.int32]) -> bool:
    """Whether a transport unit's adaptation field is longer than its flags and clock need."""
    length, flags = unit[4], unit[5]
    return bool(unit[3] & 0x20) and (length == 0 or flags == 0 or length > 1 + 6 * (flags >> 4 & 1))


def _asf(source: Source, position: int, end: int, following: int) -> Verdict:
    """Positions are those of ASF's own packets, which have one size and may hold several frames."""
    header = source.read(0, _ASF_HEADER_SEARCH)
    at = header.find(_ASF_FILE_PROPERTIES)
    size = int.from_bytes(header[at + 96 : at + 100], "little")
    has_one_size = header[at + 92 : at + 96] == header[at + 96 : at + 100]
    if at < 0 or size < _SMALLEST_ASF_PACKET or not has_one_size:
        return Verdict.INTACT
    if following == source.size:  # an index may follow the packets
        data_at = int.from_bytes(header[16:24], "little")
        data_end = data_at + int.from_bytes(source.read(data_at + 16, 8), "little")
        is_live = header[at + 88] & 1  # then the sizes mean nothing
        if not is_live and data_end > source.size:
            return Verdict.LOSS_AFTER
        following = position if is_live else data_end
    for start in range(position, min(following, position + _LARGEST_TRANSPORT_SPAN), size):
        if not _is_asf_packet(source.read(start, size), size):
            return Verdict.LOSS_WITHIN
    return Verdict.INTACT


def _is_asf_packet(packet: bytes, size: int) -> bool:
    """Whether its payloads belong to streams and fit in it (ASF specification, section 5.2)."""
    at = 1 + (packet[0] & 15) if packet[:1] >= b"\x80" else 0  # past error correction

    def take(width_code: int) -> int:
        nonlocal at
        start, at = at, at + (0, 1, 2, 4)[width_code & 3]
        return int.from_bytes(packet[start:at], "little")

    lengths, properties = take(1), take(1)
    for field in (lengths >> 5, lengths >> 1, lengths >> 3):
        take(field)
    at += 6
    payloads = take(1) if lengths & 1 else 1
    for _ in range(payloads & 63):
        if not take(1) & 127:
            return False
        take(properties >> 4)
        take(properties >> 2)
        for field in (properties, payloads >> 6):  # the replicated data, then the payload
            length = take(field)
            at += length
    return at <= size


WALKS: dict[str, Walk] = {
    "asf": _asf,
    "flv": _flv,
    "matroska": _matroska,
    "mpegts": _transport_stream,
}
