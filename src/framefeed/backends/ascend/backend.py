"""Ascend as a `Backend`, whose decoder is made to take a stream's packets as the CPU's does."""

from __future__ import annotations

import heapq
import math
import operator
import re
import sys
from collections import deque
from collections.abc import Sequence
from typing import cast

from av import VideoFrame

from framefeed._support.pyav import planar_rgb_frame
from framefeed.backends.ascend import runtime, streams
from framefeed.backends.ascend.session import RgbPicture, Session
from framefeed.backends.pictures import is_on_device
from framefeed.backends.protocol import Backend, CodecSpec, Data, SideData, UnsupportedStreamError
from framefeed.bitstream import syntax_for
from framefeed.bitstream.nal import NalSyntax
from framefeed.bitstream.syntax import Trait
from framefeed.pixels.pixel_formats import PlanarFormat
from framefeed.pixels.tensors import Planes, TensorWriter

# A delimiter must come first, but the cursor puts parameter sets before a run's first packet.
_DELIMITERS = {
    "h264": re.compile(rb"\0?\0\0\x01\x09.", re.DOTALL),
    "hevc": re.compile(rb"\0?\0\0\x01\x46..", re.DOTALL),
}


class AscendChannel:
    """Holds a channel of the device from its first packet until it is drained or reset.

    With `tensors`, pictures stay on the device. `frames` has the frame that each packet shows:
    the results of hidden packets are put in that order, and a drain waits for them, except for -1.
    """

    def __init__(self, spec: CodecSpec, npu: int, tensors: bool, frames: Sequence[int]) -> None:
        self._spec, self._npu, self._tensors, self._frames = spec, npu, tensors, frames
        self._syntax = cast(NalSyntax, syntax_for(spec.codec, spec.extradata))
        self._session: Session | None = None
        self._headers_due: bool
        self.reset()

    def send(
        self, data: Data, number: int, *, keep: bool = True, side_data: SideData = None
    ) -> list[RgbPicture]:
        if side_data and "new_extradata" in side_data:
            self._syntax.configure(side_data["new_extradata"])
        packet = bytes(data)
        self._syntax.absorb_headers(packet)
        traits = self._syntax.inspect(packet, 0, len(packet))
        if traits & Trait.IRREGULAR:
            raise UnsupportedStreamError("it is interlaced, or its packets are not single frames")
        if traits & Trait.NO_PICTURE:
            self._headers_due |= bool(traits & Trait.HAS_HEADERS)
            return []
        if self._session is None and not traits & Trait.ENTRY:
            raise UnsupportedStreamError("a group of its pictures starts without a true keyframe")
        with_headers = self._headers_due or bool(traits & (Trait.ENTRY | Trait.HAS_HEADERS))
        unit = self._syntax.annex_b(packet, with_headers=with_headers)
        if with_headers:
            unit = _DELIMITERS[self._spec.codec].sub(b"", unit)
        earlier = self._start_group(unit, number) if traits & Trait.ENTRY else []
        assert self._session is not None
        self._headers_due = False

        # A picture shown before the first keyframe lacks its references, and may give no result.
        frame = self._frames[number]
        awaited = frame >= self._first_frame
        if awaited:
            (self._owed_shown if keep else self._owed_hidden)[number] = frame
        results = self._session.send(unit, number, show=keep, awaited=awaited)
        return self._in_order(earlier + results)

    def _start_group(self, keyframe: bytes, number: int) -> list[RgbPicture]:
        """Have a session that can take a keyframe, and return what an outgrown one still owed."""
        has_one_sequence = self._syntax.picture_format(keyframe, 0, 0) is not None
        sets = self._syntax.headers() if has_one_sequence else None
        stream = streams.stream_format(self._spec, sets, keyframe)
        store, results = streams.picture_store(self._syntax), []
        if self._session is None:
            self._first_frame = max(self._frames[number], 0) if number else 0
        elif stream != self._session.stream:
            raise UnsupportedStreamError("its size or colours change on the way")
        elif all(map(operator.le, store, self._session.store)):
            return []
        else:  # a new sequence, which refers to nothing before it
            results = self._session.finish()
            self._session.close()
        self._session = Session(self._npu, stream, store, tensors=self._tensors)
        return results

    def drain(self) -> list[RgbPicture]:
        try:
            results = [] if self._session is None else self._session.finish()
            return self._in_order(results, to_the_end=True) + self._hidden_before(math.inf)
        finally:
            self.reset()

    def _in_order(self, results: list[RgbPicture], *, to_the_end: bool = False) -> list[RgbPicture]:
        """Shown pictures keep the device's order, so that the cursor can still doubt the index.

        The last waits for the drain, which alone brings every failure of a hidden packet to light.
        """
        ready = []
        for result in results:
            if result.pts in self._owed_shown:
                self._shown.append((self._owed_shown.pop(result.pts), result))
            elif result.pts in self._owed_hidden:
                heapq.heappush(self._hidden, (self._owed_hidden.pop(result.pts), result))
            else:
                ready.append(result)
        first_owed = min(self._owed_hidden.values(), default=math.inf)
        while self._shown and (
            to_the_end or (len(self._shown) > 1 and self._shown[0][0] < first_owed)
        ):
            frame, result = self._shown.popleft()
            ready += [*self._hidden_before(frame), result]
        return ready

    def _hidden_before(self, frame: float) -> list[RgbPicture]:
        results = []
        while self._hidden and self._hidden[0][0] < frame:
            results.append(heapq.heappop(self._hidden)[1])
        return results

    def reset(self) -> None:
        # The device documents the reuse of a channel only as a way out of errors.
        session, self._session = self._session, None
        self._headers_due = True
        self._first_frame = 0
        self._owed_shown: dict[int, int] = {}  # the frame of each packet that has no result yet
        self._owed_hidden: dict[int, int] = {}
        self._shown: deque[tuple[int, RgbPicture]] = deque()
        self._hidden: list[tuple[int, RgbPicture]] = []  # a heap
        if session is not None:
            session.close()

    close = reset


class AscendBackend(Backend):
    name, torch_type = "Ascend", "npu"
    holds_decoders = False  # a device has only 32 channels for all its processes

    def check(self, number: int) -> None:
        runtime.runtime_for(number)

    def describe(self, number: int) -> str:
        acl = runtime.runtime_for(number).acl
        *version, _ = acl.get_version()
        return f"{acl.get_soc_name()}, ACL {'.'.join(map(str, version))}"

    def check_stream(self, spec: CodecSpec) -> None:
        streams.check_stream(spec)
        if syntax_for(spec.codec, spec.extradata).is_monochrome:  # which FFmpeg calls 4:2:0
            raise UnsupportedStreamError("it has no chroma")

    def open_channel(
        self, spec: CodecSpec, number: int, *, tensors: bool, frames: Sequence[int]
    ) -> AscendChannel:
        return AscendChannel(spec, number, tensors, frames)

    def download(self, picture: RgbPicture) -> VideoFrame:
        planes = picture.planes
        red, green, blue = planes.cpu().numpy() if is_on_device(planes) else planes
        frame = planar_rgb_frame(red, green, blue)
        frame.colorspace = picture.colorspace  # by which gray is weighted
        return frame

    def write_on_device(self, picture: RgbPicture, writer: TensorWriter, position: int) -> bool:
        if not is_on_device(picture.planes) or picture.planes.device != writer.device:
            return False
        # PyTorch must not give this memory to the decoder again before the stream has read it.
        picture.planes.record_stream(sys.modules["torch"].npu.current_stream(picture.planes.device))
        red, green, blue = picture.planes
        gbr = PlanarFormat("gbr", 8, 0, 0)
        writer.add(Planes((green, blue, red), gbr, picture.colorspace, True), position)
        return True


ASCEND = AscendBackend()
