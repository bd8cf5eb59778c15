"""What a parser can say about a packet, and the bit reader that parsers share."""

from __future__ import annotations

from typing import NamedTuple

RESTART = 1 << 40  # see `Syntax.display_positions`


class Trait:
    """What a packet can be. These are plain ints, because every packet read is tested."""

    ENTRY = 1  # decoding may start here
    DISPOSABLE = 2  # no other picture refers to it
    HAS_HEADERS = 4  # carries parameter sets
    BIDIRECTIONAL = 8  # may be shown before a picture stored earlier
    NO_PICTURE = 16  # shows nothing
    IRREGULAR = 32  # only decoding tells what it shows
    MALFORMED = 64


def without_picture(data: bytes, start: int, end: int, traits: int) -> int:
    """`traits` for a packet in which no picture was found, unless zeros stand in its place."""
    return Trait.MALFORMED if data.find(bytes(8), start, end) >= 0 else traits


class PictureFormat(NamedTuple):
    height: int
    width: int
    pixel_format: str


def yuv_format(chroma_format: int, depth: int) -> str:
    """FFmpeg's name for samples of a depth and a `chroma_format_idc`."""
    if depth not in (8, 9, 10, 12, 14):
        raise ValueError(f"no decoder takes {depth} bits")
    name = ("gray", "yuv420p", "yuv422p", "yuv444p")[chroma_format]
    return name if depth == 8 else f"{name}{depth}le"


class Syntax:
    """The parser of a codec of which nothing is known."""

    understood = False
    """Whether the traits mean anything."""

    self_contained = False
    """Whether a flushed decoder decodes any entry right, without having seen the first packet."""

    reorder_depth: int | None = None
    """How far the headers say that pictures are stored out of order; None if they are silent."""

    has_fields = False
    """Whether a packet may be one field of a frame, going by the H.264 headers seen so far."""

    is_monochrome = False
    """Whether the latest H.264 header says that there is no chroma. FFmpeg calls that 4:2:0."""

    position_step = 0
    """How far apart encoders usually put two frames' `display_positions`; 0 if there are none."""

    def __init__(self, extradata: bytes) -> None:
        self.configure(extradata)

    def configure(self, extradata: bytes) -> None:
        """Take the stream's configuration record, at the start or where it changes."""

    def inspect(self, data: bytes, start: int, end: int) -> int:
        """The traits of the packet `data[start:end]`."""
        return 0

    def glance(self, data: bytes, start: int, end: int) -> int:
        """`inspect` for a read, which ignores `Trait.IRREGULAR` and so may look at less."""
        return self.inspect(data, start, end)

    def absorb_headers(self, packet: bytes) -> None:
        """Take the parameter sets of a packet that has `Trait.HAS_HEADERS`."""

    def headers(self) -> bytes:
        """The parameter sets in force, in a form that can be put before a packet."""
        return b""

    def display_positions(self, packets: list[bytes]) -> dict[int, int]:
        """Numbers that sort consecutive packets into display order, `position_step` apart.

        They are keyed by the place of each packet that begins a frame, and jump by RESTART where
        the stream's count starts again. There are none if the headers do not tell.
        """
        return {}

    def lacks_part_of_frame(self, packets: list[bytes]) -> bool:
        """Whether the last of consecutive packets lacks a part that its decoder would not miss."""
        return False

    def promises_leading_picture(self, packets: list[bytes]) -> bool:
        """Whether consecutive packets end where a picture that leads a keyframe should follow."""
        return False

    def picture_format(self, first_packet: bytes, height: int, width: int) -> PictureFormat | None:
        """The first picture's format if the headers give it, given the container's size."""
        return None


class InOrderSyntax(Syntax):
    """The parser of a codec whose packets are stored in display order, such as VP9 and AV1."""

    understood = True
    self_contained = True
    reorder_depth = 0


class Bits:
    """Reads big-endian bit fields. Running out of bits raises ValueError."""

    __slots__ = ("_left", "_value")

    def __init__(self, data: bytes) -> None:
        self._value = int.from_bytes(data)
        self._left = 8 * len(data)

    def take(self, count: int) -> int:
        self._left -= count
        field = self._value >> self._left
        self._value -= field << self._left
        return field

    def golomb(self) -> int:
        zeros = self._left - self._value.bit_length()
        if zeros > 32:
            raise ValueError("Exp-Golomb code too long")
        return self.take(2 * zeros + 1) - 1

    def signed_golomb(self) -> int:
        code = self.golomb()
        return (code + 1) // 2 if code & 1 else -(code // 2)

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.golomb()
