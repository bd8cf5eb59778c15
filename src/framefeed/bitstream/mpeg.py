"""Picture headers of MPEG-1, MPEG-2 and MPEG-4 part 2."""

from __future__ import annotations

import re

from framefeed.bitstream.syntax import Bits, Syntax, Trait, without_picture

_SEQUENCE, _GROUP, _PICTURE, _VOP = b"\0\0\1\xb3", b"\0\0\1\xb8", b"\0\0\1\0", b"\0\0\1\xb6"
_FIRST_SLICE = b"\0\0\1\1"
_LOADS_MATRICES = re.compile(rb"\0\0\x01\xb5[\x30-\x3f]")  # a quantiser matrix extension
_STATES_COLOURS = re.compile(rb"\0\0\x01\xb5[\x21\x23\x25\x27\x29\x2b]")  # a display extension
_SEQUENCE_EXTENSION = re.compile(rb"\0\0\x01\xb5[\x10-\x1f](.)", re.DOTALL)
_DISPLAY_ASPECTS = {2: (4, 3), 3: (16, 9), 4: (221, 100)}
_OPEN_COLOURS = 0x0202
_LONGEST_UNCODED_VOP = 12  # a header that says "no change", for which FFmpeg shows no frame


class Mpeg2Syntax(Syntax):
    """MPEG-1 and MPEG-2, whose picture headers begin alike."""

    understood = True
    position_step = 1

    def configure(self, extradata: bytes) -> None:
        # The colours are all that one sequence header may inherit from an earlier one.
        self.self_contained = bool(_STATES_COLOURS.search(extradata))
        self._is_progressive = is_progressive(extradata)

    def glance(self, data: bytes, start: int, end: int) -> int:
        slices = data.find(_FIRST_SLICE, start, end) if self._is_progressive else -1
        has_picture = slices > start and data.find(_PICTURE, start, slices) >= 0
        return self.inspect(data, start, slices + len(_FIRST_SLICE) if has_picture else end)

    def inspect(self, data: bytes, start: int, end: int) -> int:
        at = data.find(_PICTURE, start, end - 2)
        if at < 0:
            return _headers_alone(data, start, end, Trait.NO_PICTURE | Trait.IRREGULAR)
        # Two pictures are the fields of one frame.
        traits = Trait.IRREGULAR if data.count(_PICTURE, at, end) > 2 else 0
        coding_type = data[at + 5] >> 3 & 7
        if coding_type == 1 and data.find(_SEQUENCE, start, at) >= 0:
            return traits | Trait.ENTRY
        if coding_type != 3:
            return traits
        changes_state = at > start + 4 or _LOADS_MATRICES.search(data, at, end)
        return traits | Trait.BIDIRECTIONAL | (0 if changes_state else Trait.DISPOSABLE)

    def display_positions(self, packets: list[bytes]) -> dict[int, int]:
        positions: dict[int, int] = {}
        base = 0
        for number, packet in enumerate(packets):
            before, _, picture = packet.partition(_PICTURE)
            if _GROUP in before:  # each group counts from 0
                base = max(positions.values(), default=-1) + 1
            if picture:
                positions[number] = base + (int.from_bytes(picture[:2]) >> 6)
        return positions


def is_progressive(headers: bytes) -> bool:
    """Whether MPEG-2's sequence headers promise that no picture is a field."""
    extension = _SEQUENCE_EXTENSION.search(headers)
    return extension is not None and bool(extension[1][0] & 8)


def plain_appearance(headers: bytes) -> tuple[bool, bool]:
    """Whether sequence headers give square pixels, and leave the primaries and curve open."""
    extension = _STATES_COLOURS.search(headers)
    if extension is None:
        return False, True
    bits = Bits(headers[extension.end() :][:7].ljust(7, b"\0"))
    colours, _, width, _, height = (bits.take(count) for count in (16, 8, 14, 1, 14))
    code = headers[7] >> 4
    across, down = _DISPLAY_ASPECTS.get(code, (0, 1))
    return code == 1 or across * height == down * width, colours == _OPEN_COLOURS


def _headers_alone(data: bytes, start: int, end: int, traits: int) -> int:
    """`traits` for a packet with no picture, if it is a filler or begins as headers do."""
    if end - start > _LONGEST_UNCODED_VOP and not data.startswith(b"\0\0\1", start):
        return Trait.MALFORMED
    return without_picture(data, start, end, traits)


class Mpeg4Syntax(Syntax):
    """MPEG-4 part 2 (DivX, Xvid), which calls a picture a video object plane, or VOP."""

    understood = True

    def lacks_part_of_frame(self, packets: list[bytes]) -> bool:
        return _VOP in packets[-1][-5:]  # shorter than any header

    def inspect(self, data: bytes, start: int, end: int) -> int:
        at = data.find(_VOP, start, end - 1)
        if at < 0:
            return _headers_alone(data, start, end, Trait.IRREGULAR)
        traits = (Trait.ENTRY, 0, Trait.BIDIRECTIONAL | Trait.DISPOSABLE, 0)[data[at + 4] >> 6]
        if end - at <= _LONGEST_UNCODED_VOP:
            return Trait.IRREGULAR
        if data.find(_VOP, at + 4, end) >= 0:  # DivX packs a B-frame behind the frame before it
            return traits & ~Trait.DISPOSABLE | Trait.IRREGULAR
        return traits if at == start else traits & ~Trait.DISPOSABLE
