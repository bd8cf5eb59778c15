"""The appearance that H.264, H.265 and AV1 streams state in their own headers."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache

from framefeed.bitstream import h264, hevc
from framefeed.bitstream.appearance import Appearance, read_usability
from framefeed.bitstream.av1 import sequence_header
from framefeed.bitstream.hevc_references import read_listed_sets
from framefeed.bitstream.nal import NalSyntax, unit_bits
from framefeed.bitstream.syntax import Bits, Syntax

PARSED_CODECS = frozenset({"h264", "hevc", "av1", "vp8", "vp9"})
"""Those that need no decoder to tell their appearance. VP8 and VP9 leave it to the container."""

_RGB_MATRIX = 0
_ALTERNATIVE_TRANSFER = 147  # a message by which broadcasts announce HLG
_H264_SPS, _HEVC_SPS, _HEVC_SEI, _H264_SEI = 7, 33, 39, 6


def coded_appearance(codec: str, syntax: Syntax, first_packet: bytes, matrix: int) -> Appearance:
    """That of a stream whose parser has seen its first headers. `matrix` is the container's."""
    with suppress(ValueError, LookupError):  # some encoders cut their headers short
        if codec == "av1":
            return _av1_appearance(sequence_header(first_packet))
        if isinstance(syntax, NalSyntax):
            return _nal_appearance(codec == "hevc", syntax, first_packet, matrix)
    return Appearance()


def _nal_appearance(is_hevc: bool, syntax: NalSyntax, packet: bytes, matrix: int) -> Appearance:
    sequence = syntax.parameter_sets(_HEVC_SPS if is_hevc else _H264_SPS)[0][:4096]
    found = _hevc_appearance(sequence) if is_hevc else _h264_appearance(sequence, matrix)
    for at, end in syntax.units(packet, 0, len(packet)):
        if packet[at] >> 1 == _HEVC_SEI if is_hevc else packet[at] & 31 == _H264_SEI:
            transfer = h264.sei_start(packet[at + 1 + is_hevc : end], _ALTERNATIVE_TRANSFER)
            found = found._replace(transfer=transfer) if transfer else found
    return found


@lru_cache(maxsize=256)
def _h264_appearance(unit: bytes, container_matrix: int) -> Appearance:
    sequence = h264.parse_sequence(unit)
    found, matrix = sequence.usability
    matrix = container_matrix if matrix is None else matrix
    return _with_format(found, sequence.picture.pixel_format, matrix)


@lru_cache(maxsize=256)
def _hevc_appearance(unit: bytes) -> Appearance:
    bits = unit_bits(unit[2:])
    sequence = hevc.read_sequence(bits)
    read_listed_sets(bits)
    if bits.take(1):  # long-term references
        bits.take(bits.golomb() * (sequence.order_bits + 1))
    found, matrix = read_usability(bits) if bits.take(3) & 1 else (Appearance(), None)
    return _with_format(found, sequence.picture.pixel_format, matrix)


def _with_format(found: Appearance, pixel_format: str, matrix: int | None) -> Appearance:
    if matrix == _RGB_MATRIX and pixel_format.startswith("yuv444p"):
        return found._replace(pixel_format=pixel_format.replace("yuv444p", "gbrp"))
    return found


@lru_cache(maxsize=256)
def _av1_appearance(header: bytes) -> Appearance:
    """Passes over a sequence header up to its colours (AV1 specification, section 5.5)."""
    bits = Bits(header)
    profile, is_still = bits.take(3), bits.take(2) & 1
    if is_still:
        bits.take(5)
    else:
        _skip_operating_points(bits)
    bits.take(bits.take(4) + bits.take(4) + 2)  # the largest picture size
    bits.take(0 if is_still else 7 * bits.take(1))  # frame ids
    bits.take(3)
    if not is_still:
        has_order_hint = bits.take(5) & 1
        bits.take(2 * has_order_hint)
        if bits.take(1) or bits.take(1):  # screen content tools
            bits.take(1 - bits.take(1))
        bits.take(3 * has_order_hint)
    is_deep = bits.take(4) & 1
    bits.take((is_deep and profile == 2) + (profile != 1))  # twelve bits, and monochrome
    return Appearance(bits.take(8), bits.take(8)) if bits.take(1) else Appearance()


def _skip_operating_points(bits: Bits) -> None:
    delay_bits = 0
    if bits.take(1):  # timing
        bits.take(64)
        bits.skip_golombs(bits.take(1))
        if bits.take(1):  # a model of the decoder
            delay_bits = bits.take(5) + 1
            bits.take(42)
    has_display_delay = bits.take(1)
    for _ in range(bits.take(5) + 1):
        bits.take(bits.take(17) & 31 > 7)  # layers, level and tier
        if delay_bits and bits.take(1):
            bits.take(2 * delay_bits + 1)
        if has_display_delay:
            bits.take(4 * bits.take(1))
