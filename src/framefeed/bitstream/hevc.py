"""H.265 packets, parameter sets and slice headers (ITU-T H.265, section 7.3)."""

from __future__ import annotations

import contextlib
from functools import lru_cache
from typing import NamedTuple

from framefeed.bitstream.nal import (
    START_CODE,
    NalSyntax,
    PictureStore,
    SliceHeader,
    has_blank_run,
    sized_units,
    unit_bits,
)
from framefeed.bitstream.syntax import Bits, PictureFormat, Trait, without_picture, yuv_format

_FIRST_ENTRY, _FIRST_IDR, _LAST_ENTRY = 16, 19, 21
_RADL_N, _RADL_R, _IDR_N_LP = 6, 7, 20
_VPS, _SPS, _PPS, _DELIMITER, _END_OF_SEQUENCE, _END_OF_STREAM = range(32, 38)


class _HevcSequence(NamedTuple):
    id: int
    picture: PictureFormat
    sub_layers: int
    reorder_depth: int
    plane_bits: int
    order_bits: int
    store: PictureStore


class HevcSyntax(NalSyntax):
    _picture: PictureFormat | None = None
    _sub_layers = 0
    _SLICE_KINDS, _DELIMITER_KIND = range(_LAST_ENTRY + 1), _DELIMITER
    position_step = 1

    def _parse_record(self, record: bytes) -> tuple[int, list[bytes]]:
        units, at = [], 23
        for _ in range(record[22]):
            found, at = sized_units(record, at + 3, record[at + 1] << 8 | record[at + 2])
            units += found
        return (record[21] & 3) + 1, units

    def _kind(self, unit: bytes) -> int:
        return unit[0] >> 1

    def _take_parameter_set(self, unit: bytes) -> tuple[int, int] | None:
        kind = unit[0] >> 1
        if unit[0] & 1 or unit[1] >> 3:  # belongs to a further layer, which is not decoded
            return None
        if kind == _VPS:
            return kind, unit[2] >> 4
        if kind == _PPS:
            return kind, unit_bits(unit[2:8]).golomb() & 63
        if kind != _SPS:
            return None
        sequence = _parse_sequence(unit[:256])
        self._picture = sequence.picture
        self._sub_layers = max(self._sub_layers, sequence.sub_layers)
        self.reorder_depth = max(self.reorder_depth or 0, sequence.reorder_depth)
        return kind, sequence.id & 15

    def inspect(self, data: bytes, start: int, end: int) -> int:
        units = self.units(data, start, end)
        if not units:
            return Trait.MALFORMED
        traits = pictures = 0
        for at, stop in units:
            kind = data[at] >> 1
            if kind in (_END_OF_SEQUENCE, _END_OF_STREAM):  # makes the decoder drop pictures
                traits |= Trait.IRREGULAR
            elif _VPS <= kind <= _PPS:
                traits |= Trait.HAS_HEADERS
            elif kind <= _LAST_ENTRY:
                if stop - at < 3 or has_blank_run(data, at, stop):
                    return Trait.MALFORMED
                if not data[at] & 1 and data[at + 1] < 8 and data[at + 2] & 0x80:
                    pictures += 1
                    traits |= self._picture_traits(kind, sub_layer=data[at + 1])
        if not pictures:
            return without_picture(data, start, end, traits | Trait.NO_PICTURE)
        if pictures > 1:
            traits |= Trait.IRREGULAR
        return (
            traits & ~Trait.DISPOSABLE if traits & (Trait.HAS_HEADERS | Trait.IRREGULAR) else traits
        )

    def _picture_traits(self, kind: int, sub_layer: int) -> int:
        if kind >= _FIRST_ENTRY:
            return (
                Trait.ENTRY if kind >= _FIRST_IDR else Trait.ENTRY | Trait.IRREGULAR
            )  # after a splice
        # A "non-reference" picture is only so within its sub-layer; higher ones may use it.
        if kind % 2 == 0 and sub_layer == self._sub_layers:
            return Trait.BIDIRECTIONAL | Trait.DISPOSABLE
        return Trait.BIDIRECTIONAL

    def picture_format(self, first_packet: bytes, height: int, width: int) -> PictureFormat | None:
        return self._picture if sum(kind == _SPS for kind, _ in self._sets) == 1 else None

    def picture_stores(self) -> list[PictureStore]:
        return [_parse_sequence(unit[:256]).store for unit in self.parameter_sets(_SPS)]

    def lacks_part_of_frame(self, packets: list[bytes]) -> bool:
        *earlier, last = (sum(map(self._is_slice, self._split(each))) for each in packets)
        return len(set(earlier)) == 1 and last < earlier[0]

    def promises_leading_picture(self, packets: list[bytes]) -> bool:
        kinds = [self._kind(unit) for each in packets for unit in self._split(each)]
        slices = [kind for kind in kinds if kind in self._SLICE_KINDS]
        # Another should refer to it, unless the encoder calls every picture a reference.
        return slices[-1:] == [_RADL_R] and (_IDR_N_LP in slices or _RADL_N in slices)

    @staticmethod
    def parse_slice(unit: bytes, headers: bytes) -> SliceHeader:
        """References are not counted, since the decoder itself reports a missing one."""
        kind, bits = unit[0] >> 1, unit_bits(unit[2:32])
        if _FIRST_IDR <= kind < _LAST_ENTRY:
            return SliceHeader(restarts=True, is_anchor=True, order=(0, 1))
        _, order = read_slice_start(bits, kind, headers)
        is_anchor = unit[1] & 7 == 1 and (kind >= _FIRST_ENTRY or kind in (1, 3, 5))
        return SliceHeader(False, is_anchor, order, is_leading=kind in (8, 9))


def read_slice_start(bits: Bits, kind: int, headers: bytes) -> tuple[int, tuple[int, int]]:
    """A first slice's picture parameter set, and the low bits and modulus of its order count."""
    bits.take(1 + (kind >= _FIRST_ENTRY))
    set_id = bits.golomb()
    before, after, order_bits = _slice_layouts(headers)[set_id]
    bits.take(before)
    bits.golomb()
    bits.take(after)
    return set_id, (bits.take(order_bits), 1 << order_bits)


@lru_cache(maxsize=16)
def _slice_layouts(headers: bytes) -> dict[int, tuple[int, int, int]]:
    """The bits before the slice type, after it, and of the order count; by picture set."""
    sequences, found = {}, {}
    for unit in headers.split(START_CODE)[1:]:
        with contextlib.suppress(ValueError, LookupError):
            if unit[0] >> 1 == _SPS:
                sequence = _parse_sequence(unit[:256])
                sequences[sequence.id] = sequence
            elif unit[0] >> 1 == _PPS:
                bits = unit_bits(unit[2:])
                set_id, sequence = bits.golomb(), sequences[bits.golomb()]
                output_bits = bits.take(2) & 1
                found[set_id] = bits.take(3), output_bits + sequence.plane_bits, sequence.order_bits
    return found


@lru_cache(maxsize=256)
def _parse_sequence(unit: bytes) -> _HevcSequence:
    return read_sequence(unit_bits(unit[2:]))


def read_sequence(bits: Bits) -> _HevcSequence:
    """A sequence parameter set, up to the reorder depth of its highest sub-layer."""
    sub_layers = (bits.take(8) >> 1 & 7) + 1
    bits.take(96)  # profile, tier and level
    if sub_layers > 1:
        present = [bits.take(2) for _ in range(8)][: sub_layers - 1]
        bits.take(sum(88 * (flags >> 1) + 8 * (flags & 1) for flags in present))
    sequence_id, chroma_format = bits.golomb(), bits.golomb()
    plane_bits = 2 * bits.take(chroma_format == 3)
    width, height = bits.golomb(), bits.golomb()
    coded = height, width
    if bits.take(1):
        width -= (bits.golomb() + bits.golomb()) * (2 if chroma_format in (1, 2) else 1)
        height -= (bits.golomb() + bits.golomb()) * (2 if chroma_format == 1 else 1)
    depth = 8 + bits.golomb()
    bits.golomb()
    order_bits = bits.golomb() + 4
    bits.skip_golombs(3 * (sub_layers - 1) * bits.take(1))
    references, reordered = bits.golomb(), bits.golomb()
    picture = PictureFormat(height, width, yuv_format(chroma_format, depth))
    store = PictureStore(*coded, depth, references, reordered)
    return _HevcSequence(sequence_id, picture, sub_layers, reordered, plane_bits, order_bits, store)
