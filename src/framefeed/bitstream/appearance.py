"""What a container or a codec's headers say of how pictures are to be shown."""

from __future__ import annotations

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from framefeed.bitstream.syntax import Bits

UNSPECIFIED = 2  # in each of ITU-T H.273's tables
_UNDECIDED_TRANSFERS = (0, UNSPECIFIED, 14, 15)  # broadcasts override BT.2020's curves by HLG
_MOST_STRETCHED = 16  # beyond this, a ratio is taken for a writer's mistake
_EXPLICIT_ASPECT = 255
_ASPECTS = "1 12/11 10/11 16/11 40/33 24/11 20/11 32/11 80/33 18/11 15/11 64/33 160/99 4/3 3/2 2"
_ASPECT_OF_CODE = dict(enumerate(map(Fraction, _ASPECTS.split()), 1))


class Appearance(NamedTuple):
    """Each default stands for "not stated". Colours are numbered as in ITU-T H.273."""

    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    pixel_aspect: Fraction | None = None  # a stored pixel's width over its height
    margins: tuple[int, ...] = ()  # the stored pixels to cut off: top, bottom, left and right
    pixel_format: str | None = None  # the decoder's, where it differs from the stream's spec
    has_alpha_stream: bool = False  # beside each packet, as in WebM

    def over(self, coded: Appearance) -> Appearance:
        """The container's facts, with the codec's where it leaves something open."""
        is_open = self.transfer in _UNDECIDED_TRANSFERS and coded.transfer not in (0, UNSPECIFIED)
        return Appearance(
            coded.primaries if self.primaries in (0, UNSPECIFIED) else self.primaries,
            coded.transfer if is_open else self.transfer,
            self.pixel_aspect or coded.pixel_aspect,
            self.margins,
            coded.pixel_format,
            self.has_alpha_stream,
        )


@lru_cache(maxsize=64)  # fractions are slow to make
def aspect_of(width: int | Fraction, height: int | Fraction) -> Fraction | None:
    """A pixel's shape, or None if the numbers cannot be meant."""
    is_sound = 0 < width <= _MOST_STRETCHED * height and height <= _MOST_STRETCHED * width
    return Fraction(width, height) if is_sound else None


def margins_within(height: int, width: int, *margins: int) -> tuple[int, ...]:
    """The margins, or none if they cut off nothing or everything."""
    top, bottom, left, right = margins
    leaves_some = top + bottom < height and left + right < width
    return margins if leaves_some and min(margins) >= 0 and any(margins) else ()


def read_usability(bits: Bits) -> tuple[Appearance, int | None]:
    """The start of H.264's and H.265's usability information, and its colour matrix if any."""
    aspect = None
    if bits.take(1):
        code = bits.take(8)
        is_explicit = code == _EXPLICIT_ASPECT
        aspect = (
            aspect_of(bits.take(16), bits.take(16)) if is_explicit else _ASPECT_OF_CODE.get(code)
        )
    bits.take(bits.take(1))  # overscan
    if bits.take(1) and bits.take(5) & 1:  # signal type and colours
        return Appearance(bits.take(8), bits.take(8), aspect), bits.take(8)
    return Appearance(pixel_aspect=aspect), None
