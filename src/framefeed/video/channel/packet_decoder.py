"""Decodes packets that have no index, and proves that no wanted frame was lost."""

from __future__ import annotations

import re
from typing import NamedTuple

from framefeed.backends import CPU
from framefeed.backends.choice import Device
from framefeed.backends.protocol import CodecSpec, PacketChannel, PacketRejectedError, Picture
from framefeed.bitstream import syntax_for
from framefeed.bitstream.continuity import Continuity, Link
from framefeed.bitstream.nal import START_CODE, NalSyntax
from framefeed.bitstream.syntax import PictureFormat, Trait
from framefeed.errors import DamagedFrameError
from framefeed.video.index.display_order import MAX_REORDER

_STARTS_ANNEX_B = re.compile(rb"\0{2,}\x01[\0-\x7f]")
_PARAMETER_SETS = {"h264": {7, 8}, "hevc": {32, 33, 34}}
_SPS = (7, 33)  # of H.264 and H.265; neither has a parameter set of the other type
_BESIDE_PICTURES = {"h264": set(range(6, 14)), "hevc": set(range(32, 41))}
_MAX_SLICE_HEADER = 1024  # bytes


class Packet(NamedTuple):
    data: bytes
    keep: bool
    traits: int
    fault: str = ""  # why it cannot be decoded
    headers: bytes = b""  # the parameter sets in force
    picture: PictureFormat | None = None  # if they say
    first_slice: bytes = b""  # or at least its header
    is_leading: bool = False  # as `Link` says


class PacketParser:
    """Describes each packet that it is given. One stream may follow another."""

    def __init__(self, codec: str) -> None:
        self._codec = codec
        self._syntax = syntax_for(codec, b"")
        self._held = b""  # parameter sets that came without a picture

    def parse(self, data: bytes, *, keep: bool, started: bool) -> Packet | None:
        """Describe a packet, or return None if it only has headers, which go with the next.

        Until a keyframe has `started` the batch, the packets may be of another stream.
        """
        if isinstance(self._syntax, NalSyntax):
            return self._parse_annex_b(data, keep, started)
        traits = self._syntax.inspect(data, 0, len(data))
        if traits & Trait.MALFORMED:
            return Packet(data, keep, traits, f"is not whole {self._codec}")
        return Packet(data, keep and not traits & Trait.NO_PICTURE, traits)

    def _parse_annex_b(self, data: bytes, keep: bool, started: bool) -> Packet | None:
        syntax = self._syntax
        assert isinstance(syntax, NalSyntax)
        if not _STARTS_ANNEX_B.match(data):
            return Packet(data, keep, Trait.MALFORMED, "has no start code, so it is not Annex B")
        has_lengths = _fits_length_fields(data)
        data, self._held = self._held + data if started else data, b""
        spans = syntax.units(data, 0, len(data))
        units = [data[at : min(at + _MAX_SLICE_HEADER, end)] for at, end in spans]
        kinds = [_kind(self._codec, unit) for unit in units]
        has_all_headers = _PARAMETER_SETS[self._codec].issubset(kinds)
        if has_all_headers and not started:
            self._syntax = syntax = type(syntax)(b"")
        syntax.absorb_headers(data)
        traits = syntax.inspect(data, 0, len(data))
        if traits & Trait.MALFORMED:
            return Packet(data, keep, traits, "is damaged")
        has_no_slices = _BESIDE_PICTURES[self._codec].issuperset(kinds)
        if traits & Trait.NO_PICTURE or has_no_slices:
            if has_lengths or not has_no_slices:
                return Packet(data, keep, Trait.MALFORMED, "is not an Annex B access unit")
            self._held = data if traits & Trait.HAS_HEADERS else b""
            return None
        fields = 2 if syntax.has_fields else 1
        first_slices = list(filter(self._starts_picture, units))
        if len(first_slices) > fields:
            return Packet(data, keep, traits, "holds several pictures, not one access unit")
        if traits & Trait.ENTRY:
            data = syntax.annex_b(data, with_headers=True)
        return Packet(
            data,
            keep,
            traits,
            headers=syntax.headers(),
            picture=syntax.picture_format(data, 0, 0),
            first_slice=first_slices[0] if first_slices else b"",
        )

    def _starts_picture(self, unit: bytes) -> bool:
        if self._codec == "h264":
            return len(unit) > 1 and unit[0] & 31 in (1, 2, 5) and unit[1] >= 0x80
        in_base_layer = len(unit) > 2 and not unit[0] & 1 and unit[1] < 8
        return in_base_layer and unit[0] >> 1 <= 21 and unit[2] >= 0x80


def _kind(codec: str, unit: bytes) -> int:
    return unit[0] & 31 if codec == "h264" else unit[0] >> 1


def _fits_length_fields(data: bytes) -> bool:
    """As in an MP4, where the length of a unit of 256 to 511 bytes looks like a start code."""
    at = 0
    while at + 4 < len(data):
        at += 4 + int.from_bytes(data[at : at + 4])
    return at == len(data)


class PacketDecoder:
    """Decodes batch after batch on one device. `results_on` is where its results go."""

    def __init__(self, name: str, codec: str, device: Device, results_on: str | None) -> None:
        self.device = device
        self._name, self._codec, self._results_on = name, codec, results_on
        self._channel: PacketChannel | None = None
        self._headers = b""  # that the channel has seen last
        self._expected: list[int] = []  # each packet's number, or -1 if it may not decode
        self._forget()

    def _forget(self) -> None:
        self._packets: list[Packet] = []
        self._expected.clear()
        self._pictures: dict[int, Picture] = {}  # in display order
        self._faults: dict[int, str] = {}
        self._keyframes = 0  # since the decoder started afresh
        self._continuity = Continuity(self._codec)

    @property
    def started(self) -> bool:
        """Whether the batch has had a keyframe."""
        return self._keyframes > 0

    def send(self, packet: Packet) -> None:
        number, is_keyframe = len(self._packets), bool(packet.traits & Trait.ENTRY)
        link = Link()
        if packet.first_slice and (self.started or is_keyframe):
            link = self._continuity.follow(
                packet.first_slice, packet.headers, is_keyframe=is_keyframe
            )
        if link.after_gap and not is_keyframe:
            fault = "follows a reference that is missing, repeated or out of order"
            packet = packet._replace(fault=fault, traits=0)  # the loss spoils later packets too
        elif link.is_leading:
            packet = packet._replace(is_leading=True)
        self._packets.append(packet)
        self._expected.append(-1 if packet.is_leading and not packet.keep else number)
        if packet.fault:
            self._faults[number] = packet.fault
            return
        if is_keyframe:
            if self.started and (link.after_gap or self._changes_sequence(packet)):
                self._decode(number - 1, None)
                self._keyframes = 0
            if not self.started:
                self._start(packet)
            self._keyframes += 1
        if not self.started or (packet.is_leading and self._keyframes == 1):
            self._faults[number] = "needs a keyframe that was not sent before it"
            # An H.264 decoder counts on every reference, even one that it cannot decode.
            if not self.started or self._codec == "hevc" or packet.traits & Trait.DISPOSABLE:
                return
            packet, self._expected[number] = packet._replace(keep=False), -1
        self._headers = packet.headers
        self._decode(number, packet)

    def _changes_sequence(self, keyframe: Packet) -> bool:
        before, after = (
            [unit for unit in headers.split(START_CODE)[1:] if _kind(self._codec, unit) in _SPS]
            for headers in (self._headers, keyframe.headers)
        )
        return before != after

    def _start(self, keyframe: Packet) -> None:
        # A decoder would carry one stream's colour tags over to the next.
        if self._channel is not None and keyframe.headers and not self._changes_sequence(keyframe):
            self._channel.reset()
            return
        self._close_channel()
        spec = CodecSpec(self._codec)
        if self.device.backend is CPU:
            # The deepest buffer, because a decoder that finds its own too shallow drops a picture.
            # A device has only as many surfaces as the stream's headers ask for.
            spec = spec._replace(reorder_depth=MAX_REORDER - 1 if self._codec == "h264" else 0)
        elif keyframe.picture is not None:  # by which a device's results are checked
            height, width, pixel_format = keyframe.picture
            spec = CodecSpec(self._codec, keyframe.headers, width, height, pixel_format)
        self._channel = self.device.open_channel(spec, self._expected, self._results_on)

    def _decode(self, last: int, packet: Packet | None) -> None:
        """Send packet number `last`, or drain if it is None. A refusal is blamed on `last`."""
        assert self._channel is not None
        try:
            if packet is None:
                pictures = self._channel.drain()
            else:
                pictures = self._channel.send(packet.data, last, keep=packet.keep)
        except PacketRejectedError as error:
            self._faults[last] = f"was refused by the decoder ({error})"
            return
        for picture in pictures:
            number = picture.pts
            if number is None or not 0 <= number < len(self._packets):
                continue
            if picture.is_corrupt:
                self._faults.setdefault(number, "could not be decoded")
            elif self._packets[number].keep:
                self._pictures[number] = picture

    def finish(self) -> list[Picture]:
        """The kept pictures in display order; each one's `pts` is the number of its packet."""
        if self.started:
            self._decode(len(self._packets) - 1, None)
        self._check()
        pictures = list(self._pictures.values())
        self._forget()
        return pictures

    def _check(self) -> None:
        # The first bad reference of the group, and of what only its leading pictures refer to.
        own: int | None = None
        earlier: int | None = None
        for number, packet in enumerate(self._packets):
            if packet.traits & Trait.ENTRY:
                own, earlier = None, own
            bad_packet = earlier if own is None and packet.is_leading else own
            if bad_packet is None and number in self._faults:
                bad_packet = number
                if not packet.traits & Trait.DISPOSABLE:
                    own, earlier = (own, number) if packet.is_leading else (number, earlier)
            if packet.keep and (bad_packet is not None or number not in self._pictures):
                culprit = number if bad_packet is None else bad_packet
                raise DamagedFrameError(
                    f"{self._name}: the frame of packet {number} is lost, because packet {culprit} "
                    f"{self._faults.get(culprit, 'gave no picture')}. Send whole access units in "
                    "decode order from a keyframe on, as VideoDecoder.packets() gives them."
                )

    def _close_channel(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()

    def close(self) -> None:
        """Drop the batch and the decoder. Another batch would open a new one."""
        self._forget()
        self._close_channel()
