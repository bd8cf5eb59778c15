"""H.264 packets, parameter sets and slice headers (ITU-T H.264, section 7.3)."""

from __future__ import annotations

import contextlib
from functools import lru_cache
from typing import NamedTuple

from framefeed.bitstream.appearance import Appearance, read_usability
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

_SLICE, _PARTITION_A, _IDR, _SEI, _SPS, _PPS, _DELIMITER = 1, 2, 5, 6, 7, 8, 9
_P_SLICE, _B_SLICE, _I_SLICE, _SP_SLICE = range(4)
_FORGET_ALL = 5  # an operation on the references, which also restarts the counts
_OPERANDS = {1: 1, 2: 1, 3: 2, 4: 1, 6: 1}  # of the other operations
_RECOVERY_POINT = 6
_BASELINE = 66
_MAX_REORDERED = 16
_HIGH_PROFILES = frozenset({44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 144, 244})


def _slice_type(first_byte: int) -> int | None:
    try:
        return Bits(bytes([first_byte << 1 & 0xFF])).golomb() % 5
    except ValueError:
        return None


# A picture's first slice starts with a 1 bit, and its type fits in the rest of that byte.
_SLICE_TYPES = [_slice_type(byte) for byte in range(256)]


class _H264Sequence(NamedTuple):
    id: int
    picture: PictureFormat
    cropped_at_origin: bool
    chroma_format: int
    has_fields: bool
    reorder_depth: int | None
    number_bits: int
    order_bits: int
    has_order_deltas: bool
    allows_gaps: bool
    usability: tuple[Appearance, int | None]  # as `read_usability` gives it
    store: PictureStore


class _PictureSet(NamedTuple):
    sequence: _H264Sequence
    has_bottom_order: bool
    references: tuple[int, int]
    weighted: tuple[bool, bool]  # for P and B slices
    has_redundancy: bool


class H264Syntax(NalSyntax):
    _sequence: _H264Sequence | None = None
    _SLICE_KINDS, _DELIMITER_KIND = (_SLICE, _IDR, _PARTITION_A), _DELIMITER
    position_step = 2

    def _parse_record(self, record: bytes) -> tuple[int, list[bytes]]:
        sequences, at = sized_units(record, 6, record[5] & 31)
        return (record[4] & 3) + 1, sequences + sized_units(record, at + 1, record[at])[0]

    def _kind(self, unit: bytes) -> int:
        return unit[0] & 31

    def _take_parameter_set(self, unit: bytes) -> tuple[int, int] | None:
        kind = unit[0] & 31
        if kind == _PPS:
            return kind, unit_bits(unit[1:8]).golomb() & 255
        if kind != _SPS:
            return None
        sequence = parse_sequence(unit[:4096])
        if self._sequence is None or self.reorder_depth == 0:
            self.reorder_depth = sequence.reorder_depth
        self._sequence = sequence
        self.has_fields |= sequence.has_fields
        self.is_monochrome = sequence.chroma_format == 0
        # FFmpeg needs the first packet's note of the x264 version to decode old 4:4:4 streams.
        self.self_contained &= sequence.chroma_format != 3
        return kind, sequence.id & 31

    def inspect(self, data: bytes, start: int, end: int) -> int:
        units = self.units(data, start, end)
        if not units:
            return Trait.MALFORMED
        traits = pictures = referenced = 0
        recovers = False
        for at, stop in units:
            header = data[at]
            kind = header & 31
            if kind in (_SLICE, _IDR, _PARTITION_A):
                if stop - at < 2 or has_blank_run(data, at, stop):
                    return Trait.MALFORMED
                referenced |= header & 0x60
                if data[at + 1] & 0x80:
                    pictures += 1
                    slice_type = _SLICE_TYPES[data[at + 1]]
                    if slice_type == _B_SLICE:
                        traits |= Trait.BIDIRECTIONAL
                    elif pictures == 1 and (kind == _IDR or (recovers and slice_type == _I_SLICE)):
                        traits |= Trait.ENTRY
                elif not pictures:
                    traits |= Trait.IRREGULAR
            elif kind in (_SPS, _PPS):
                traits |= Trait.HAS_HEADERS
            elif kind == _SEI and not recovers:
                recovers = _recovers_at_once(data[at + 1 : stop])
        if pictures > 1 or self.has_fields:  # a packet may be half a frame
            return traits | Trait.IRREGULAR
        if not pictures:
            return without_picture(data, start, end, traits | Trait.NO_PICTURE)
        return traits if referenced or traits & Trait.HAS_HEADERS else traits | Trait.DISPOSABLE

    def picture_format(self, first_packet: bytes, height: int, width: int) -> PictureFormat | None:
        if self._sequence is None or sum(kind == _SPS for kind, _ in self._sets) > 1:
            return None
        picture = self._sequence.picture
        # FFmpeg lets the container trim the last macroblocks, as in 1088 rows shown as 1080.
        if not self._sequence.cropped_at_origin and all(
            0 < stated <= coded and (stated + 15) // 16 == (coded + 15) // 16
            for stated, coded in ((height, picture.height), (width, picture.width))
        ):
            return picture._replace(height=height, width=width)
        return picture

    def picture_stores(self) -> list[PictureStore]:
        return [parse_sequence(unit[:4096]).store for unit in self.parameter_sets(_SPS)]

    def lacks_part_of_frame(self, packets: list[bytes]) -> bool:
        *_, (last, is_second_field) = self._slice_headers(packets)
        return last is None or (last.is_field and not is_second_field)

    @staticmethod
    def parse_slice(unit: bytes, headers: bytes) -> SliceHeader:
        is_reference, restarts = bool(unit[0] & 0x60), unit[0] & 31 == _IDR
        bits = unit_bits(unit[1:])
        _, kind, sets = bits.golomb(), bits.golomb() % 5, _picture_sets(headers)[bits.golomb()]
        sequence, order_bits = sets.sequence, sets.sequence.order_bits
        number = bits.take(sequence.number_bits), 1 << sequence.number_bits
        is_field = bool(bits.take(sequence.has_fields))
        bits.take(is_field)
        bits.skip_golombs(restarts)
        order = (bits.take(order_bits), 1 << order_bits) if order_bits else None
        if order_bits or sequence.has_order_deltas:
            bits.skip_golombs(sequence.has_order_deltas + (sets.has_bottom_order and not is_field))
        bits.skip_golombs(sets.has_redundancy)
        return SliceHeader(
            restarts,
            is_reference,
            order,
            None if sequence.allows_gaps else number,
            may_repeat_number=is_field or not is_reference,
            forgets_all=is_reference and not restarts and _forgets_all(bits, kind, sets),
            is_field=is_field,
        )


def _forgets_all(bits: Bits, kind: int, sets: _PictureSet) -> bool:
    """Read the rest of a slice header, to see whether it drops every reference."""
    has_chroma = sets.sequence.chroma_format > 0
    lists = {_P_SLICE: 1, _B_SLICE: 2, _SP_SLICE: 1}.get(kind, 0)
    bits.take(kind == _B_SLICE)
    references = list(sets.references[:lists])
    if lists and bits.take(1):
        references = [bits.golomb() + 1 for _ in references]
    for _ in references:
        if bits.take(1):
            while bits.golomb() != 3:
                bits.golomb()
    if lists and sets.weighted[lists - 1]:
        bits.skip_golombs(1 + has_chroma)
        for _ in range(sum(references)):
            bits.skip_golombs(2 * bits.take(1))
            bits.skip_golombs(4 * bits.take(has_chroma))
    if bits.take(1):
        while operation := bits.golomb():
            if operation == _FORGET_ALL:
                return True
            bits.skip_golombs(_OPERANDS[operation])
    return False


@lru_cache(maxsize=16)
def _picture_sets(headers: bytes) -> dict[int, _PictureSet]:
    """The picture parameter sets by their id. In `headers`, the sequences come first."""
    sequences, found = {}, {}
    for unit in headers.split(START_CODE)[1:]:
        with contextlib.suppress(ValueError, LookupError):
            if unit[0] & 31 == _SPS:
                sequence = parse_sequence(unit[:4096])
                sequences[sequence.id] = sequence
                continue
            bits = unit_bits(unit[1:])
            set_id, sequence = bits.golomb(), sequences[bits.golomb()]
            has_bottom_order = bool(bits.take(2) & 1)
            if bits.golomb():  # slice groups, which FFmpeg does not decode
                continue
            references = bits.golomb() + 1, bits.golomb() + 1
            weighted = bool(bits.take(1)), bits.take(2) == 1
            bits.skip_golombs(3)
            redundant = bool(bits.take(3) & 1)
            found[set_id] = _PictureSet(sequence, has_bottom_order, references, weighted, redundant)
    return found


def _recovers_at_once(sei: bytes) -> bool:
    """Whether the messages hold a recovery point that needs no gradual refresh."""
    return sei_start(sei, _RECOVERY_POINT) >= 0x80


def sei_start(sei: bytes, kind: int) -> int:
    """The first byte of the message of some kind, or 0. H.265 frames its messages likewise."""
    sei, at = sei.replace(b"\0\0\3", b"\0\0"), 0
    with contextlib.suppress(IndexError):
        while True:
            fields = [0, 0]  # type and size
            for field in range(2):
                while sei[at] == 255:
                    fields[field] += 255
                    at += 1
                fields[field] += sei[at]
                at += 1
            if fields[0] == kind:
                return sei[at]
            at += fields[1]
    return 0


@lru_cache(maxsize=256)
def parse_sequence(unit: bytes) -> _H264Sequence:
    bits = unit_bits(unit[1:])
    profile = bits.take(24) >> 16
    sequence_id = bits.golomb()
    chroma_format, depth = _sample_format(bits) if profile in _HIGH_PROFILES else (1, 8)
    number_bits, order_type = bits.golomb() + 4, bits.golomb()
    order_bits = bits.golomb() + 4 if order_type == 0 else 0
    has_order_deltas = order_type == 1 and not bits.take(1)
    if order_type == 1:
        bits.skip_golombs(2)
        bits.skip_golombs(bits.golomb())
    references = bits.golomb()
    allows_gaps = bool(bits.take(1))
    width, height = 16 * (bits.golomb() + 1), 16 * (bits.golomb() + 1)
    fields = 2 - bits.take(1)
    bits.take(fields)
    coded = fields * height, width
    left, right, top, bottom = [bits.golomb() for _ in range(4)] if bits.take(1) else [0] * 4
    width -= (left + right) * (2 if chroma_format in (1, 2) else 1)
    height = fields * (height - (top + bottom) * (2 if chroma_format == 1 else 1))

    reorder_depth = 0 if order_type == 2 or profile == _BASELINE else None
    usability: tuple[Appearance, int | None] = Appearance(), None
    with contextlib.suppress(ValueError):  # some encoders cut the usability information short
        if bits.take(1):
            usability = read_usability(bits)
            reorder_depth = _declared_reorder_depth(bits) if reorder_depth is None else 0
    picture = PictureFormat(height, width, yuv_format(chroma_format or 1, depth))
    layout = picture, bool(left or top), chroma_format, fields == 2, reorder_depth
    counting = number_bits, order_bits, has_order_deltas, allows_gaps
    reordered = _MAX_REORDERED if reorder_depth is None else reorder_depth
    store = PictureStore(*coded, depth, references, reordered)
    return _H264Sequence(sequence_id, *layout, *counting, usability, store)


def _sample_format(bits: Bits) -> tuple[int, int]:
    chroma_format = bits.golomb()
    bits.take(chroma_format == 3)
    depth = 8 + bits.golomb()
    bits.golomb()
    if bits.take(2) & 1:
        for matrix in range(12 if chroma_format == 3 else 8):
            scale = 8 * bits.take(1)
            for _ in range(16 if matrix < 6 else 64):
                if scale:
                    scale = (scale + bits.signed_golomb()) % 256
    return chroma_format, depth


def _declared_reorder_depth(bits: Bits) -> int | None:
    bits.skip_golombs(2 * bits.take(1))  # chroma position
    bits.take(65 * bits.take(1))  # timing
    has_buffer_model = 0
    for _ in range(2):
        if bits.take(1):
            has_buffer_model = 1
            schedules = bits.golomb() + 1
            bits.take(8)
            for _ in range(schedules):
                bits.skip_golombs(2)
                bits.take(1)
            bits.take(20)
    bits.take(has_buffer_model + 1)
    if not bits.take(1):
        return None
    bits.take(1)
    bits.skip_golombs(4)
    return bits.golomb()
