"""VP8 and VP9 frame headers. Neither has disposable frames: all may change the entropy state."""

from __future__ import annotations

from framefeed.bitstream.syntax import Bits, InOrderSyntax, PictureFormat, Trait, yuv_format

_VP9_SYNC_CODE = 0x498342
_VP9_RGB = 7


class Vp8Syntax(InOrderSyntax):
    def inspect(self, data: bytes, start: int, end: int) -> int:
        if end - start < 3 or not any(data[start : start + 3]):
            return Trait.MALFORMED
        tag = data[start]
        return (0 if tag & 1 else Trait.ENTRY) | (0 if tag & 16 else Trait.NO_PICTURE)


class Vp9Syntax(InOrderSyntax):
    def inspect(self, data: bytes, start: int, end: int) -> int:
        traits = shown = 0
        for at in _vp9_frame_starts(data, start, end):
            if at >= end or data[at] >> 6 != 2:
                return Trait.MALFORMED
            # Profile 3 has one more bit before show_existing_frame, frame_type and show_frame.
            flags = data[at] >> (0 if data[at] & 0x30 == 0x30 else 1)
            shown += bool(flags & 5)
            if at == start and not flags & 6:
                traits = Trait.ENTRY
        return traits | (0 if shown == 1 else Trait.IRREGULAR if shown else Trait.NO_PICTURE)

    def picture_format(self, first_packet: bytes, height: int, width: int) -> PictureFormat | None:
        bits = Bits(first_packet[:16].ljust(16, b"\0"))
        profile = (bits.take(3) & 1) | bits.take(1) << 1
        if profile & 1 or bits.take(4) >> 1 != 1 or bits.take(24) != _VP9_SYNC_CODE:
            return None  # rarer sampling than 4:2:0, or no shown keyframe
        depth = 10 + 2 * bits.take(1) if profile else 8
        if bits.take(4) >> 1 == _VP9_RGB:
            return None
        width, height = bits.take(16) + 1, bits.take(16) + 1
        return PictureFormat(height, width, yuv_format(1, depth))


def _vp9_frame_starts(data: bytes, start: int, end: int) -> list[int]:
    """Where each frame of a packet begins; a superframe lists their sizes at its end."""
    marker = data[end - 1] if end > start else 0
    count, width = (marker & 7) + 1, (marker >> 3 & 3) + 1
    table = end - 1 - count * width
    starts = [start]
    if marker >> 5 == 6 and table > start and data[table - 1] == marker:
        for at in range(table, table + (count - 1) * width, width):
            starts.append(starts[-1] + int.from_bytes(data[at : at + width], "little"))
    return starts
