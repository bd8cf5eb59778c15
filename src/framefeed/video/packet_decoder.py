"""Decodes packets that have no index, and proves that no wanted frame was lost."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from framefeed.backends import CodecSpec, PacketChannel, PacketRejectedError, open_channel
from framefeed.backends.choice import Device
from framefeed.backends.pictures import Picture
from framefeed.errors import DamagedFrameError
from framefeed.video.device_channels import open_device_channel
from framefeed.video.indexing.order import MAX_REORDER
from framefeed.video.syntax import syntax_for
from framefeed.video.syntax.base import DISPOSABLE, ENTRY, HAS_HEADERS, MALFORMED, NO_PICTURE
from framefeed.video.syntax.h264 import H264Syntax
from framefeed.video.syntax.nal import NalSyntax

_STARTS_ANNEX_B = re.compile(rb"\0{2,}\x01[\0-\x7f]")
_PARAMETER_SETS = {"h264": {7, 8}, "hevc": {32, 33, 34}}
_BESIDE_PICTURES = {"h264": set(range(6, 14)), "hevc": set(range(32, 41))}
_SKIPPED_LEADING = (8, 9)  # H.265's RASL pictures, which refer to the group before their keyframe
_IDR = {"h264": (5,), "hevc": (19, 20)}


class Packet(NamedTuple):
    data: bytes
    keep: bool
    traits: int
    fault: str = ""  # why it cannot be decoded
    headers: bytes = b""  # the parameter sets in force
    size: tuple[int, int] | None = None  # of its picture, if they say
    is_leading: bool = False
    starts_afresh: bool = False  # nothing from here on refers to an earlier picture


class PacketParser:
    """Says what each packet of one stream after another is."""

    def __init__(self, codec: str) -> None:
        self._codec = codec
        self._syntax = syntax_for(codec, b"")
        self._held = b""  # parameter sets that came without a picture

    def parse(self, data: bytes, *, keep: bool, started: bool) -> Packet | None:
        """None for a packet that only carries headers, which go with the next.

        Until a keyframe has `started` the batch, the packets may be of another stream.
        """
        if isinstance(self._syntax, NalSyntax):
            return self._parse_annex_b(data, keep, started)
        traits = self._syntax.inspect(data, 0, len(data))
        if traits & MALFORMED:
            return Packet(data, keep, traits, f"is not whole {self._codec}")
        keep = keep and not traits & NO_PICTURE
        return Packet(data, keep, traits, starts_afresh=bool(traits & ENTRY))

    def _parse_annex_b(self, data: bytes, keep: bool, started: bool) -> Packet | None:
        syntax = self._syntax
        assert isinstance(syntax, NalSyntax)
        if not _STARTS_ANNEX_B.match(data):
            return Packet(data, keep, MALFORMED, "has no start code, so it is not Annex B")
        has_lengths = _fits_length_fields(data)
        data, self._held = self._held + data if started else data, b""
        units = [data[at : min(at + 3, end)] for at, end in syntax.units(data, 0, len(data))]
        kinds = [unit[0] & 31 if self._codec == "h264" else unit[0] >> 1 for unit in units]
        has_all_headers = _PARAMETER_SETS[self._codec].issubset(kinds)
        if has_all_headers and not started:
            self._syntax = syntax = type(syntax)(b"")
        syntax.absorb_headers(data)
        traits = syntax.inspect(data, 0, len(data))
        if traits & MALFORMED:
            return Packet(data, keep, traits, "is damaged")
        if traits & NO_PICTURE:
            if has_lengths or not _BESIDE_PICTURES[self._codec].issuperset(kinds):
                return Packet(data, keep, MALFORMED, "is not an Annex B access unit")
            self._held = data if traits & HAS_HEADERS else b""
            return None
        fields = 2 if isinstance(syntax, H264Syntax) and syntax._has_fields else 1
        if sum(map(self._starts_picture, units)) > fields:
            return Packet(data, keep, traits, "holds several pictures, not one access unit")
        if traits & ENTRY and not started:
            data = syntax.annex_b(data, with_headers=True)
        picture = syntax.picture_format(data, 0, 0)
        return Packet(
            data,
            keep,
            traits,
            headers=syntax.headers(),
            size=None if picture is None else picture[:2],
            is_leading=self._codec == "hevc" and any(kind in _SKIPPED_LEADING for kind in kinds),
            starts_afresh=any(kind in _IDR[self._codec] for kind in kinds),
        )

    def _starts_picture(self, unit: bytes) -> bool:
        if self._codec == "h264":
            return len(unit) > 1 and unit[0] & 31 in (1, 2, 5) and unit[1] >= 0x80
        in_base_layer = len(unit) > 2 and not unit[0] & 1 and unit[1] < 8
        return in_base_layer and unit[0] >> 1 <= 21 and unit[2] >= 0x80


def _fits_length_fields(data: bytes) -> bool:
    """As in an MP4, where the length of a unit of 256 to 511 bytes looks like a start code."""
    at = 0
    while at + 4 < len(data):
        at += 4 + int.from_bytes(data[at : at + 4])
    return at == len(data)


class PacketDecoder:
    """Decodes batch after batch on one device, or on the CPU if that is None."""

    def __init__(self, name: str, codec: str, device: Device | None, *, tensors: bool) -> None:
        self.device = device
        self._name, self._codec, self._tensors = name, codec, tensors
        self._channel: PacketChannel | None = None
        self._headers = b""  # that the channel has seen last
        self._forget()

    def _forget(self) -> None:
        self._packets: list[Packet] = []
        self._pictures: dict[int, Picture] = {}  # in display order
        self._faults: dict[int, str] = {}
        self._keyframes = 0

    @property
    def started(self) -> bool:
        """Whether the batch has had a keyframe."""
        return self._keyframes > 0

    def send(self, packet: Packet) -> None:
        number = len(self._packets)
        self._packets.append(packet)
        if packet.fault:
            self._faults[number] = packet.fault
            return
        if packet.traits & ENTRY:
            if not self._keyframes:
                self._start(packet)
            self._keyframes += 1
        if not self._keyframes or (packet.is_leading and self._keyframes == 1):
            self._faults[number] = "needs a keyframe that was not sent before it"
            self._packets[-1] = packet._replace(traits=DISPOSABLE)  # it spoils nothing later
            return
        assert self._channel is not None
        self._headers = packet.headers
        try:
            self._receive(self._channel.send(packet.data, number, keep=packet.keep))
        except PacketRejectedError as error:
            self._faults[number] = f"was refused by the decoder ({error})"

    def _start(self, keyframe: Packet) -> None:
        # A decoder would carry one stream's colour tags over to the next.
        if self._channel is not None and keyframe.headers and keyframe.headers == self._headers:
            self._channel.reset()
            return
        self._close_channel()
        spec = CodecSpec(self._codec)
        if self.device is None:
            # The deepest buffer, because a decoder that finds its own too shallow drops a picture.
            # NVDEC has only as many surfaces as the stream's headers ask for.
            depth = MAX_REORDER - 1 if self._codec == "h264" else 0
            self._channel = open_channel("CPU", spec._replace(reorder_depth=depth))
        else:
            self._channel = open_device_channel(self.device, spec, tensors=self._tensors)

    def _receive(self, pictures: Iterable[Picture]) -> None:
        for picture in pictures:
            number = picture.pts
            if number is None or not 0 <= number < len(self._packets):
                continue
            if picture.is_corrupt:
                self._faults[number] = "could not be decoded"
            elif self._packets[number].keep:
                self._pictures[number] = picture

    def finish(self) -> list[Picture]:
        """The kept pictures in display order; each one's `pts` is the number of its packet."""
        if self._keyframes:
            assert self._channel is not None
            try:
                self._receive(self._channel.drain())
            except PacketRejectedError as error:
                self._faults[len(self._packets) - 1] = f"was refused by the decoder ({error})"
        self._check()
        pictures = list(self._pictures.values())
        self._forget()
        return pictures

    def _check(self) -> None:
        spoiler = None
        for number, packet in enumerate(self._packets):
            if packet.starts_afresh:
                spoiler = None
            if spoiler is None and number in self._faults and not packet.traits & DISPOSABLE:
                spoiler = number
            if packet.keep and (spoiler is not None or number not in self._pictures):
                culprit = number if spoiler is None else spoiler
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
