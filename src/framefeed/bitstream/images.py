"""Motion JPEG and GIF, whose decoders show a blanked or partial picture without complaint."""

from __future__ import annotations

from framefeed.bitstream.syntax import Syntax, Trait

_EXTENSION, _IMAGE, _TRAILER = b"!,;"
_END_OF_IMAGE = b"\xff\xd9"


class JpegSyntax(Syntax):
    def inspect(self, data: bytes, start: int, end: int) -> int:
        # Cameras pad pictures with zeros, or leave the last marker out, but not both.
        blanked = data.endswith(bytes(16), start, end) and data.rfind(_END_OF_IMAGE, start, end) < 0
        return Trait.MALFORMED if blanked else 0


class GifSyntax(Syntax):
    def inspect(self, data: bytes, start: int, end: int) -> int:
        try:
            return 0 if _is_whole(memoryview(data)[start:end]) else Trait.MALFORMED
        except IndexError:
            return Trait.MALFORMED


def _is_whole(packet: memoryview) -> bool:
    """Whether an image's chain of blocks runs to its end, and was not ended by blanked bytes."""
    at = 13 + _palette_bytes(packet[10]) if bytes(packet[:3]) == b"GIF" else 0
    while packet[at] == _EXTENSION:
        at = _after_blocks(packet, at + 2)
    if packet[at] != _IMAGE:
        return packet[at] == _TRAILER
    at = _after_blocks(packet, at + 11 + _palette_bytes(packet[at + 9]))
    return bytes(packet[at : at + 4]) != bytes(4)


def _palette_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 128 else 0


def _after_blocks(packet: memoryview, at: int) -> int:
    while packet[at]:
        at += 1 + packet[at]
    return at + 1
