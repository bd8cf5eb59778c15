"""What H.264 and H.265 share: NAL units, their two framings, and parameter sets."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator
from typing import NamedTuple

from framefeed.bitstream.syntax import RESTART, Bits, Syntax

START_CODE = b"\0\0\0\1"
_MAX_HEADER_BYTES = 4096


class SliceHeader(NamedTuple):
    """What a picture's first slice says of its place among the others."""

    restarts: bool  # an IDR picture
    is_anchor: bool  # the next picture counts from this one
    order: tuple[int, int] | None  # the low bits of its picture order count, and their modulus
    number: tuple[int, int] | None = None  # likewise, of the count of references so far
    may_repeat_number: bool = False
    is_leading: bool | None = None  # None if only its order count tells
    forgets_all: bool = False
    is_field: bool = False

    def order_count(self, anchor: int) -> int:
        """The whole picture order count, given that of the latest anchor."""
        low, modulus = self.order or (0, 1)
        if self.restarts:
            return low
        return anchor + modulus // 2 - (anchor - low + modulus // 2) % modulus


class PictureStore(NamedTuple):
    """The pictures that a decoder must have room for."""

    height: int  # before cropping
    width: int
    depth: int  # the bits of a sample
    references: int
    reordered: int  # the others, which wait to be shown


def unit_bits(unit: bytes) -> Bits:
    """The bits of a unit's start, less the bytes that prevent false start codes."""
    return Bits(unit[:_MAX_HEADER_BYTES].replace(b"\0\0\3", b"\0\0"))


def has_blank_run(data: bytes, start: int, end: int) -> bool:
    """Whether a slice has zeros inside it, which no encoder writes and damage often does."""
    at = data.find(b"\0\0\0\0", start, end)
    # Zeros may pad a unit, and some muxers leave further units behind a start code.
    return at >= 0 and data[at:end].lstrip(b"\0")[:1] not in (b"", b"\1")


def sized_units(record: bytes, at: int, count: int) -> tuple[list[bytes], int]:
    """Units with 16-bit lengths in a configuration record, and the offset after them."""
    units = []
    for _ in range(count):
        end = at + 2 + (record[at] << 8 | record[at + 1])
        units.append(record[at + 2 : end])
        at = end
    return units, at


def _start_code_units(data: bytes, start: int, end: int) -> list[tuple[int, int]]:
    units = []
    at = data.find(b"\0\0\1", start, end)
    while at >= 0:
        following = data.find(b"\0\0\1", at + 3, end)
        stop = end if following < 0 else following
        if stop > at + 3:
            units.append((at + 3, stop))
        at = following
    return units


class NalSyntax(Syntax, ABC):
    """The parser of a stream of NAL units. It remembers the parameter sets that it is shown."""

    understood = True
    self_contained = True
    _SLICE_KINDS: Container[int]
    _DELIMITER_KIND: int  # an access unit delimiter, which must stay first

    def configure(self, extradata: bytes) -> None:
        self._length_size = 0  # 0: units follow start codes (Annex B)
        self._sets: dict[tuple[int, int], bytes] = {}
        if extradata[:3] in (b"\0\0\0", b"\0\0\1"):
            self.absorb_headers(extradata)
        elif extradata:
            with contextlib.suppress(IndexError):
                self._length_size, units = self._parse_record(extradata)
                self._absorb(units)

    @abstractmethod
    def _parse_record(self, record: bytes) -> tuple[int, list[bytes]]:
        """The size of length fields and the units of an avcC or hvcC record."""

    @abstractmethod
    def _take_parameter_set(self, unit: bytes) -> tuple[int, int] | None:
        """Note what a parameter set says and return its type and id; None for other units."""

    @abstractmethod
    def _kind(self, unit: bytes) -> int:
        """A unit's `nal_unit_type`."""

    @abstractmethod
    def picture_stores(self) -> list[PictureStore]:
        """What each sequence parameter set in force asks of a decoder."""

    def _is_slice(self, unit: bytes) -> bool:
        return self._kind(unit) in self._SLICE_KINDS

    def parameter_sets(self, kind: int) -> list[bytes]:
        """Those of one `nal_unit_type` that are in force."""
        return [unit for (own, _), unit in self._sets.items() if own == kind]

    def ends_in_slice(self, packet: bytes) -> bool:
        """Whether a packet's last unit is part of its picture."""
        return any(map(self._is_slice, self._split(packet)[-1:]))

    @staticmethod
    @abstractmethod
    def parse_slice(unit: bytes, headers: bytes) -> SliceHeader:
        """Read a picture's first slice, given the parameter sets in force with start codes."""

    def _slice_headers(self, packets: list[bytes]) -> Iterator[tuple[SliceHeader | None, bool]]:
        """Each packet's first slice header, if it can be read, and whether it is a second field."""
        awaits_field = False
        for packet in packets:
            units, header = self._split(packet), None
            self._absorb(units)
            with contextlib.suppress(ValueError, LookupError, StopIteration):
                header = self.parse_slice(next(filter(self._is_slice, units)), self.headers())
            is_field = header is not None and header.is_field
            yield header, is_field and awaits_field
            awaits_field = is_field and not awaits_field

    def display_positions(self, packets: list[bytes]) -> dict[int, int]:
        positions = {}
        base = anchor = 0
        for number, (header, is_second_field) in enumerate(self._slice_headers(packets)):
            if header is None or is_second_field:
                continue
            if header.order is None:
                return {}
            count = 0 if header.forgets_all else header.order_count(anchor)
            base += RESTART * (header.restarts or header.forgets_all)
            anchor = count if header.is_anchor else anchor
            positions[number] = base + count
        return positions

    def units(self, data: bytes, start: int, end: int) -> list[tuple[int, int]]:
        """The byte ranges of a packet's units; none if its framing is broken."""
        size = self._length_size
        if not size:
            return _start_code_units(data, start, end)
        units, at = [], start
        while at + size < end:
            stop = at + size + int.from_bytes(data[at : at + size])
            if stop > end:
                mislabelled = data.startswith(START_CODE, start)
                return _start_code_units(data, start, end) if mislabelled else []
            if stop > at + size:
                units.append((at + size, stop))
            elif data.count(0, at, end) == end - at:
                break
            elif data[at + size] == 0:
                return []
            at = stop
        return units

    def _split(self, packet: bytes) -> list[bytes]:
        return [packet[start:end] for start, end in self.units(packet, 0, len(packet))]

    def _absorb(self, units: list[bytes]) -> None:
        for unit in units:
            with contextlib.suppress(ValueError, IndexError):  # the decoder will refuse it too
                if key := self._take_parameter_set(unit):
                    self._sets[key] = unit.rstrip(b"\0")

    def absorb_headers(self, packet: bytes) -> None:
        self._absorb(self._split(packet))

    def headers(self) -> bytes:
        size = self._length_size
        return b"".join(
            (len(unit).to_bytes(size) if size else START_CODE) + unit
            for _, unit in sorted(self._sets.items())
            if not size or len(unit) < 1 << 8 * size
        )

    def annex_b(self, packet: bytes, *, with_headers: bool) -> bytes:
        """The packet with start codes, and if asked with every parameter set in force."""
        units = self._split(packet)
        self._absorb(units)
        if with_headers and set(self._sets.values()) - {unit.rstrip(b"\0") for unit in units}:
            at = 1 if units and self._kind(units[0]) == self._DELIMITER_KIND else 0
            units[at:at] = [unit for _, unit in sorted(self._sets.items())]
        elif not self._length_size:
            return packet
        return b"".join(START_CODE + unit for unit in units)
