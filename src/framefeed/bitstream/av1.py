"""AV1 temporal units (AV1 specification, section 5)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from framefeed.bitstream.syntax import Bits, InOrderSyntax, Trait

_SEQUENCE_HEADER, _FRAME_HEADER, _FRAME = 1, 3, 6
_SHOWN_KEY, _SHOWN_INTER = 0b0001, 0b0011  # show_existing_frame, frame_type, show_frame
_PER_FRAME = 2  # a tool that each frame turns on or off itself


class _Av1Sequence(NamedTuple):
    """What decides where a frame header keeps its `refresh_frame_flags`."""

    screen_tools: int
    integer_motion: int
    order_hint_bits: int


class Av1Syntax(InOrderSyntax):
    _sequence: _Av1Sequence | None = None

    def inspect(self, data: bytes, start: int, end: int) -> int:
        traits = frames = shown = 0
        has_sequence = False
        try:
            for kind, at, stop in _units(data, start, end):
                if kind == _SEQUENCE_HEADER:
                    has_sequence = True
                    if data[at] & 8:  # a still picture, whose frame header has no flags
                        return Trait.ENTRY
                    self._sequence = _parse_sequence(data[at : min(stop, at + 256)])
                elif kind in (_FRAME_HEADER, _FRAME):
                    flags = data[at] >> 4
                    frames += 1
                    shown += bool(flags & 0b1001)
                    if frames > 1:
                        traits &= ~Trait.DISPOSABLE
                    elif has_sequence:
                        traits = Trait.ENTRY if flags == _SHOWN_KEY else 0
                    elif flags == _SHOWN_INTER and self._refreshes_nothing(data[at : at + 4]):
                        traits = Trait.DISPOSABLE
        except (ValueError, IndexError):
            return Trait.MALFORMED
        return traits | (0 if shown == 1 else Trait.IRREGULAR if shown else Trait.NO_PICTURE)

    def _refreshes_nothing(self, header: bytes) -> bool:
        sequence = self._sequence
        if sequence is None:
            return False
        bits = Bits(header.ljust(4, b"\xff"))
        error_resilient = bits.take(6) & 2
        screen_tools = sequence.screen_tools
        if screen_tools == _PER_FRAME:
            screen_tools = bits.take(1)
        bits.take(bool(screen_tools) and sequence.integer_motion == _PER_FRAME)
        bits.take(1 + sequence.order_hint_bits + (0 if error_resilient else 3))
        return bits.take(8) == 0


def sequence_header(packet: bytes) -> bytes:
    """The payload of a packet's sequence header, or no bytes."""
    units = _units(packet, 0, len(packet))
    return next((packet[at:end] for kind, at, end in units if kind == _SEQUENCE_HEADER), b"")


def _units(data: bytes, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The type and payload range of each OBU."""
    at = start
    while at < end:
        header = data[at]
        if header == 0 and at > start and data.count(0, at, end) == end - at:
            return
        at += 2 if header & 4 else 1
        size = end - at
        if header & 2:
            size = 0
            for shift in range(0, 56, 7):
                size |= (data[at] & 127) << shift
                at += 1
                if data[at - 1] < 128:
                    break
        if header & 128 or header < 8 or at + size > end:
            raise ValueError("broken OBU")
        yield header >> 3, at, at + size
        at += size


@lru_cache(maxsize=64)
def _parse_sequence(payload: bytes) -> _Av1Sequence | None:
    """None for streams with timing models, layers or frame ids: nothing is skipped in those."""
    bits = Bits(payload)
    has_timing = bits.take(6) & 1
    has_display_delay = bits.take(1)
    if has_timing or bits.take(17):
        return None
    bits.take(bits.take(5) > 7)  # level and tier
    if has_display_delay:
        bits.take(4 * bits.take(1))
    bits.take(bits.take(4) + bits.take(4) + 2)  # largest picture size
    if bits.take(1):
        return None
    has_order_hint = bits.take(8) & 1
    bits.take(2 * has_order_hint)
    screen_tools = _PER_FRAME if bits.take(1) else bits.take(1)
    integer_motion = _PER_FRAME if not screen_tools or bits.take(1) else bits.take(1)
    return _Av1Sequence(screen_tools, integer_motion, bits.take(3) + 1 if has_order_hint else 0)
