"""H.265 packets and sequence parameter sets (ITU-T H.265, section 7.3)."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from framefeed.bitstream.nal import NalSyntax, has_blank_run, sized_units, unit_bits
from framefeed.bitstream.syntax import (
    BIDIRECTIONAL,
    DISPOSABLE,
    ENTRY,
    HAS_HEADERS,
    IRREGULAR,
    MALFORMED,
    NO_PICTURE,
    PictureFormat,
    without_picture,
    yuv_format,
)

_FIRST_ENTRY, _FIRST_IDR, _LAST_ENTRY = 16, 19, 21
_VPS, _SPS, _PPS, _DELIMITER, _END_OF_SEQUENCE, _END_OF_STREAM = range(32, 38)


class _Sequence(NamedTuple):
    id: int
    picture: PictureFormat
    sub_layers: int
    reorder_depth: int


class HevcSyntax(NalSyntax):
    _picture: PictureFormat | None = None
    _sub_layers = 0

    def _parse_record(self, record: bytes) -> tuple[int, list[bytes]]:
        units, at = [], 23
        for _ in range(record[22]):
            found, at = sized_units(record, at + 3, record[at + 1] << 8 | record[at + 2])
            units += found
        return (record[21] & 3) + 1, units

    def _is_delimiter(self, unit: bytes) -> bool:
        return unit[0] >> 1 == _DELIMITER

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
            return MALFORMED
        traits = pictures = 0
        for at, stop in units:
            kind = data[at] >> 1
            if kind in (_END_OF_SEQUENCE, _END_OF_STREAM):  # makes the decoder drop pictures
                traits |= IRREGULAR
            elif _VPS <= kind <= _PPS:
                traits |= HAS_HEADERS
            elif kind <= _LAST_ENTRY:
                if stop - at < 3 or has_blank_run(data, at, stop):
                    return MALFORMED
                if not data[at] & 1 and data[at + 1] < 8 and data[at + 2] & 0x80:
                    pictures += 1
                    traits |= self._picture_traits(kind, sub_layer=data[at + 1])
        if not pictures:
            return without_picture(data, start, end, traits | NO_PICTURE)
        if pictures > 1:
            traits |= IRREGULAR
        return traits & ~DISPOSABLE if traits & (HAS_HEADERS | IRREGULAR) else traits

    def _picture_traits(self, kind: int, sub_layer: int) -> int:
        if kind >= _FIRST_ENTRY:
            return ENTRY if kind >= _FIRST_IDR else ENTRY | IRREGULAR  # after a splice
        # A "non-reference" picture is only so within its sub-layer; higher ones may use it.
        if kind % 2 == 0 and sub_layer == self._sub_layers:
            return BIDIRECTIONAL | DISPOSABLE
        return BIDIRECTIONAL

    def picture_format(self, first_packet: bytes, height: int, width: int) -> PictureFormat | None:
        return self._picture if sum(kind == _SPS for kind, _ in self._sets) == 1 else None


@lru_cache(maxsize=256)
def _parse_sequence(unit: bytes) -> _Sequence:
    bits = unit_bits(unit[2:])
    sub_layers = (bits.take(8) >> 1 & 7) + 1
    bits.take(96)  # profile, tier and level
    if sub_layers > 1:
        present = [bits.take(2) for _ in range(8)][: sub_layers - 1]
        bits.take(sum(88 * (flags >> 1) + 8 * (flags & 1) for flags in present))
    sequence_id, chroma_format = bits.golomb(), bits.golomb()
    bits.take(chroma_format == 3)
    width, height = bits.golomb(), bits.golomb()
    if bits.take(1):
        width -= (bits.golomb() + bits.golomb()) * (2 if chroma_format in (1, 2) else 1)
        height -= (bits.golomb() + bits.golomb()) * (2 if chroma_format == 1 else 1)
    depth = 8 + bits.golomb()
    bits.skip_golombs(2)
    bits.skip_golombs(3 * (sub_layers - 1) * bits.take(1) + 1)
    picture = PictureFormat(height, width, yuv_format(chroma_format, depth))
    return _Sequence(sequence_id, picture, sub_layers, bits.golomb())
