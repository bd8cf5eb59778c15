"""Tells from slice headers whether a packet follows on from those that were sent before it.

An H.264 decoder hides a lost reference without a word, and decoders of both codecs put pictures in
the wrong order after a jump to a keyframe that does not restart their count.
"""

from __future__ import annotations

import contextlib
from functools import lru_cache
from typing import NamedTuple

from framefeed.bitstream.h264 import _HIGH_PROFILES, _sample_format
from framefeed.bitstream.nal import START_CODE, unit_bits
from framefeed.bitstream.syntax import Bits

_P, _B = 0, 1
_FORGET_ALL = 5  # an operation on H.264's references, which also restarts the counts
_OPERANDS = {1: 1, 2: 1, 3: 2, 4: 1, 6: 1}


class Link(NamedTuple):
    """How a picture stands to the earlier ones."""

    after_gap: bool = False  # what it, or its group's leading pictures, refer to was not sent
    is_leading: bool = False  # shown before its keyframe, and may refer to the group before


class _Slice(NamedTuple):
    restarts: bool  # an IDR picture
    is_anchor: bool  # the next picture counts from this one
    order: tuple[int, int] | None  # the low bits of its place in display order, and their modulus
    number: tuple[int, int] | None = None  # likewise, of the references so far
    may_repeat_number: bool = False
    is_leading: bool | None = None  # None if only its place tells
    forgets_all: bool = False


class Continuity:
    """Follows one batch of an H.264 or H.265 stream."""

    def __init__(self, codec: str) -> None:
        self._parse = _h264_slice if codec == "h264" else _hevc_slice
        self._restart(0)

    def _restart(self, place: int) -> None:
        self._anchor = self._latest = place
        self._keyframe: int | None = None  # its place, if its group is open
        self._number: int | None = 0

    def follow(self, first_slice: bytes, headers: bytes, *, is_keyframe: bool) -> Link:
        """Take the next picture, given the parameter sets in force."""
        try:
            picture = self._parse(first_slice, headers)
        except (ValueError, LookupError):  # the decoder will refuse it too
            self._number = None
            return Link()
        place, gap = self._anchor, False
        if picture.order is not None:
            low, modulus = picture.order
            place += modulus // 2 - (place - low + modulus // 2) % modulus
            gap = is_keyframe and place <= self._latest
        if picture.number is not None and self._number is not None:
            number, modulus = picture.number
            step = (number - self._number) % modulus
            gap |= step > 1 or (step == 0 and not picture.may_repeat_number)

        if picture.restarts or picture.forgets_all:
            self._restart(picture.order[0] if picture.order and picture.restarts else 0)
            return Link(gap and not picture.restarts)
        if is_keyframe:
            self._restart(place)
            self._keyframe = place
        if picture.is_anchor:
            self._anchor = place
            self._number = picture.number[0] if picture.number else None
        self._latest = max(self._latest, place)
        if picture.is_leading is None:
            return Link(gap, self._keyframe is not None and place < self._keyframe)
        return Link(gap, picture.is_leading)


class _H264Sets(NamedTuple):
    """What a slice header needs of the sequence and picture parameter sets."""

    number_bits: int
    order_type: int
    order_bits: int
    has_order_deltas: bool
    allows_gaps: bool
    has_fields: bool
    has_chroma: bool
    has_bottom_order: bool = False
    references: tuple[int, int] = (0, 0)
    weighted: tuple[bool, bool] = (False, False)  # for P and B slices
    has_redundancy: bool = False


def _h264_sequence(unit: bytes) -> tuple[int, _H264Sets]:
    bits = unit_bits(unit[1:])
    profile, identity = bits.take(24) >> 16, bits.golomb()
    chroma_format = _sample_format(bits)[0] if profile in _HIGH_PROFILES else 1
    number_bits, order_type = bits.golomb() + 4, bits.golomb()
    order_bits = bits.golomb() + 4 if order_type == 0 else 0
    has_deltas = order_type == 1 and not bits.take(1)
    if order_type == 1:
        bits.skip_golombs(2)
        bits.skip_golombs(bits.golomb())
    bits.golomb()
    allows_gaps = bool(bits.take(1))
    bits.skip_golombs(2)
    flags = has_deltas, allows_gaps, not bits.take(1), chroma_format > 0
    return identity, _H264Sets(number_bits, order_type, order_bits, *flags)


@lru_cache(maxsize=16)
def _h264_sets(headers: bytes) -> dict[int, _H264Sets]:
    """By the id of the picture parameter set. In `headers`, sequences come first."""
    sequences, found = {}, {}
    for unit in headers.split(START_CODE)[1:]:
        with contextlib.suppress(ValueError, LookupError):
            if unit[0] & 31 == 7:
                identity, sequence = _h264_sequence(unit)
                sequences[identity] = sequence
                continue
            bits = unit_bits(unit[1:])
            identity, sequence = bits.golomb(), sequences[bits.golomb()]
            has_bottom_order = bool(bits.take(2) & 1)
            if bits.golomb():  # slice groups, which FFmpeg does not decode
                continue
            references = bits.golomb() + 1, bits.golomb() + 1
            weighted = bool(bits.take(1)), bits.take(2) == 1
            bits.skip_golombs(3)
            found[identity] = sequence._replace(
                has_bottom_order=has_bottom_order,
                references=references,
                weighted=weighted,
                has_redundancy=bool(bits.take(3) & 1),
            )
    return found


def _h264_slice(unit: bytes, headers: bytes) -> _Slice:
    """ITU-T H.264, section 7.3.3."""
    is_reference, restarts = bool(unit[0] & 0x60), unit[0] & 31 == 5
    bits = unit_bits(unit[1:])
    _, kind, sets = bits.golomb(), bits.golomb() % 5, _h264_sets(headers)[bits.golomb()]
    number = bits.take(sets.number_bits), 1 << sets.number_bits
    is_field = bits.take(sets.has_fields)
    bits.take(is_field)
    bits.skip_golombs(restarts)
    order = (bits.take(sets.order_bits), 1 << sets.order_bits) if sets.order_bits else None
    if sets.order_bits or sets.has_order_deltas:
        bits.skip_golombs(sets.has_order_deltas + (sets.has_bottom_order and not is_field))
    bits.skip_golombs(sets.has_redundancy)
    return _Slice(
        restarts,
        is_reference,
        order,
        None if sets.allows_gaps else number,
        may_repeat_number=bool(is_field) or not is_reference,
        forgets_all=is_reference and not restarts and _forgets_all(bits, kind, sets),
    )


def _forgets_all(bits: Bits, kind: int, sets: _H264Sets) -> bool:
    """Read on to the operations on references."""
    lists = {_P: 1, _B: 2, 3: 1}.get(kind, 0)
    bits.take(kind == _B)
    references = list(sets.references[:lists])
    if lists and bits.take(1):
        references = [bits.golomb() + 1 for _ in references]
    for _ in references:
        if bits.take(1):
            while bits.golomb() != 3:
                bits.golomb()
    if lists and sets.weighted[lists - 1]:
        bits.skip_golombs(1 + sets.has_chroma)
        for _ in range(sum(references)):
            bits.skip_golombs(2 * bits.take(1))
            bits.skip_golombs(4 * bits.take(sets.has_chroma))
    if bits.take(1):
        while operation := bits.golomb():
            if operation == _FORGET_ALL:
                return True
            bits.skip_golombs(_OPERANDS[operation])
    return False


@lru_cache(maxsize=16)
def _hevc_sets(headers: bytes) -> dict[int, tuple[int, int, int]]:
    """The bits before the slice type, after it, and of the order count; by picture set."""
    sequences, found = {}, {}
    for unit in headers.split(START_CODE)[1:]:
        bits = unit_bits(unit[2:])
        with contextlib.suppress(ValueError, LookupError):
            if unit[0] >> 1 == 33:
                sub_layers = bits.take(104) >> 97 & 7
                present = [bits.take(2) for _ in range(8 if sub_layers else 0)][:sub_layers]
                bits.take(sum(88 * (flags >> 1) + 8 * (flags & 1) for flags in present))
                identity, plane_bits = bits.golomb(), 2 * bits.take(bits.golomb() == 3)
                bits.skip_golombs(2)
                bits.skip_golombs(4 * bits.take(1) + 2)
                sequences[identity] = plane_bits, bits.golomb() + 4
            elif unit[0] >> 1 == 34:
                identity, (plane_bits, order_bits) = bits.golomb(), sequences[bits.golomb()]
                output_bits = bits.take(2) & 1
                found[identity] = bits.take(3), output_bits + plane_bits, order_bits
    return found


def _hevc_slice(unit: bytes, headers: bytes) -> _Slice:
    """ITU-T H.265, section 7.3.6. The decoder itself reports a missing reference."""
    kind, bits = unit[0] >> 1, unit_bits(unit[2:32])
    if kind in (19, 20):
        return _Slice(restarts=True, is_anchor=True, order=None)
    bits.take(1 + (kind >= 16))
    before, after, order_bits = _hevc_sets(headers)[bits.golomb()]
    bits.take(before)
    bits.golomb()
    bits.take(after)
    is_anchor = unit[1] & 7 == 1 and (kind >= 16 or kind in (1, 3, 5))
    order = bits.take(order_bits), 1 << order_bits
    return _Slice(False, is_anchor, order, is_leading=kind in (8, 9))
