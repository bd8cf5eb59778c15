"""Finds the H.265 pictures that refer to one that never came (ITU-T H.265, 7.3.7 and 8.3.2)."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import TypeAlias

from framefeed.bitstream.hevc import HevcSyntax, read_sequence, read_slice_start
from framefeed.bitstream.nal import START_CODE, unit_bits
from framefeed.bitstream.syntax import Bits

# Each reference's distance in order count, and whether the picture itself uses it.
_ReferenceSet: TypeAlias = list[tuple[int, int]]

_SKIPPED_LEADING, _FIRST_ENTRY, _IDR, _CRA = (8, 9), 16, (19, 20), 21
_SPS, _PPS = 33, 34
_MAX_SETS, _MAX_REFERENCES = 64, 16
_HEADER_BYTES = 96


class HevcReferences(HevcSyntax):
    """Follows the packets that a decoder gets. Long-term references are not checked."""

    _held: set[int] | None = None  # the low bits of order counts; None before a keyframe
    _skips_leading = False

    def reset(self) -> None:
        self._held = None

    def admits(self, packet: bytes) -> bool:
        """Note the next packet, and say whether all that it refers to came before it."""
        units = self._split(packet)
        self._absorb(units)
        try:
            return all(
                self._follow(unit)
                for unit in units
                if self._is_slice(unit) and not unit[0] & 1 and unit[1] < 8 and unit[2] & 0x80
            )
        except (ValueError, LookupError):  # the decoder will refuse it
            return True

    def _follow(self, first_slice: bytes) -> bool:
        kind = self._kind(first_slice)
        if kind >= _FIRST_ENTRY:
            self._skips_leading = self._held is None or kind != _CRA
            self._held = set() if self._skips_leading else self._held
        if self._held is None or (self._skips_leading and kind in _SKIPPED_LEADING):
            return True
        if kind in _IDR:
            self._held = {0}
            return True
        bits = unit_bits(first_slice[2:_HEADER_BYTES])
        headers = b"".join(START_CODE + unit for _, unit in sorted(self._sets.items()))
        set_id, (order, modulus) = read_slice_start(bits, kind, headers)
        listed = _listed_sets(headers)[set_id]
        if bits.take(1):
            references = listed[bits.take((len(listed) - 1).bit_length())]
        else:
            references = _read_set(bits, listed, in_slice=True)
        uses = {(order + distance) % modulus: used for distance, used in references}
        self._held &= uses.keys()
        if kind < _FIRST_ENTRY and any(uses[each] for each in uses.keys() - self._held):
            return False
        self._held.add(order)
        return True


@lru_cache(maxsize=16)
def _listed_sets(headers: bytes) -> dict[int, list[_ReferenceSet]]:
    """The reference sets that a slice can name, by picture parameter set."""
    sequences, found = {}, {}
    for unit in headers.split(START_CODE)[1:]:
        with suppress(ValueError, LookupError):
            bits = unit_bits(unit[2:])
            if unit[0] >> 1 == _SPS:
                sequence_id = read_sequence(bits).id
                sequences[sequence_id] = read_listed_sets(bits)
            elif unit[0] >> 1 == _PPS:
                set_id = bits.golomb()
                found[set_id] = sequences[bits.golomb()]
    return found


def read_listed_sets(bits: Bits) -> list[_ReferenceSet]:
    """Go on from `read_sequence` to the end of the short-term reference sets."""
    bits.skip_golombs(7)  # the latency, and the sizes of blocks
    if bits.take(1) and bits.take(1):  # scaling lists
        for coefficients in [16] * 6 + [64] * 6 + [65] * 8:
            bits.skip_golombs(coefficients if bits.take(1) else 1)
    bits.take(2)
    if bits.take(1):  # PCM
        bits.take(8)
        bits.skip_golombs(2)
        bits.take(1)
    listed: list[_ReferenceSet] = []
    for _ in range(min(bits.golomb(), _MAX_SETS)):
        listed.append(_read_set(bits, listed, in_slice=False))
    return listed


def _read_set(bits: Bits, earlier: list[_ReferenceSet], *, in_slice: bool) -> _ReferenceSet:
    references = []
    if earlier and bits.take(1):  # predicted from another set
        model = earlier[-1 - (bits.golomb() if in_slice else 0)]
        shift = (1 - 2 * bits.take(1)) * (bits.golomb() + 1)
        for distance, _ in [*model, (0, 0)]:
            used = bits.take(1)
            if (used or bits.take(1)) and distance + shift:
                references.append((distance + shift, used))
        return sorted(references, key=lambda each: (each[0] > 0, abs(each[0])))
    for sign, count in ((-1, bits.golomb()), (1, bits.golomb())):
        distance = 0
        for _ in range(min(count, _MAX_REFERENCES)):
            distance += sign * (bits.golomb() + 1)
            references.append((distance, bits.take(1)))
    return references
