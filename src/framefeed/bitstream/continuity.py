"""Tells from slice headers whether a packet follows on from those that were sent before it.

An H.264 decoder hides a lost reference without a word, and decoders of both codecs put pictures in
the wrong order after a jump to a keyframe that does not restart their count.
"""

from __future__ import annotations

from typing import NamedTuple

from framefeed.bitstream.h264 import H264Syntax
from framefeed.bitstream.hevc import HevcSyntax


class Link(NamedTuple):
    """How a picture stands to the earlier ones."""

    after_gap: bool = False  # what it, or its group's leading pictures, refer to was not sent
    is_leading: bool = False  # shown before its keyframe, and may refer to the group before


class Continuity:
    """Follows one batch of an H.264 or H.265 stream."""

    def __init__(self, codec: str) -> None:
        self._parse = (H264Syntax if codec == "h264" else HevcSyntax).parse_slice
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
        place = picture.order_count(self._anchor)
        gap = picture.order is not None and is_keyframe and place <= self._latest
        if picture.number is not None and self._number is not None:
            number, modulus = picture.number
            step = (number - self._number) % modulus
            gap |= step > 1 or (step == 0 and not picture.may_repeat_number)

        if picture.restarts or picture.forgets_all:
            self._restart(place if picture.restarts else 0)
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
