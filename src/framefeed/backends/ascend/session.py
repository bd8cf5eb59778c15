"""One decoding channel of the device, from its first keyframe to the end of the stream.

No call here blocks inside pyACL, which keeps the GIL, and every number given to it is a Python
`int`, because it skips any other without a word.
"""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from framefeed.backends.ascend import codes, runtime
from framefeed.backends.ascend.codes import WAY_OUT, require, unsigned
from framefeed.backends.ascend.streams import PAYLOAD_TYPES, StreamFormat
from framefeed.backends.protocol import UnsupportedStreamError
from framefeed.bitstream.nal import PictureStore
from framefeed.errors import BackendError

STALL_SECONDS = 5.0
_IDLE_SECONDS = 0.0005

# Sending waits for results beyond both: the device's own queue would take thousands of packets.
_MAX_WAITING_BYTES = 1 << 30
_MAX_WAITING_PICTURES = 40  # well above the 16 that reordering can hold back

_SPARE_FRAMES = 3  # the one being decoded, and two on their way out
_MIN_STREAM_BYTES = 4 << 20

_VDEC, _BY_FRAME = 5, 1
_NV12, _PLANAR_RGB = 1, 69  # the one RGB format that the vendor's own tests cover
_TO_DEVICE, _TO_HOST = 1, 2
_ROW_ALIGNMENT = 16
_DECODED, _FAILED, _NO_PICTURE = 0, 1, 2
_FLAGS = {
    _NO_PICTURE: "no picture",
    3: "too few reference frames",
    4: "reference buffers too small",
}
_UNSIZED = {"width": 0, "height": 0, "width_stride": 0, "height_stride": 0}  # keeps the stream's


@dataclass(slots=True)
class RgbPicture:
    """The result of one packet, which the device has already converted to RGB."""

    pts: int
    is_corrupt: bool
    colorspace: int  # of the stream that it was converted from
    planes: Any = None  # uint8 (3, H, W), an array or an NPU tensor; None if hidden or corrupt
    height: int = 0
    width: int = 0


class _SentPacket(NamedTuple):
    number: int
    data: int  # addresses in device memory
    picture: int  # 0 if hidden
    tensor: Any  # which owns the memory at `picture`; None if the pool does
    awaited: bool


class _StallTimer:
    """Adds up the time spent waiting for the device since it last made progress."""

    _idle = 0.0

    def restart(self) -> None:
        self._idle = 0.0

    def wait(self) -> bool:
        """Sleep a little, unless nothing has happened for too long."""
        started = time.monotonic()
        time.sleep(_IDLE_SECONDS)
        # A suspended job has not stalled.
        self._idle += min(time.monotonic() - started, STALL_SECONDS / 50)
        return self._idle < STALL_SECONDS


class Session:
    """An open channel of the device, which must be closed whatever is raised.

    With `tensors`, it decodes each picture straight into a tensor on the device.
    """

    def __init__(
        self, device: int, stream: StreamFormat, store: PictureStore, *, tensors: bool
    ) -> None:
        self._runtime = runtime.runtime_for(device)
        self._acl, self._himpi = self._runtime.acl, self._runtime.acl.himpi
        self._device, self._tensors = device, tensors
        self.stream, self.store = stream, store
        self._widest_row = stream.width + -stream.width % _ROW_ALIGNMENT
        self._picture_bytes = 3 * stream.height * self._widest_row
        self._channel: int | None = None
        self._receiving = False
        self._memory = self._runtime.memory[device]
        self._borrowed: set[int] = set()
        self._sent: dict[int, _SentPacket] = {}  # by a running count, which is the device's pts
        self._targets: set[int] = set()  # the addresses of their pictures
        self._count = 0
        self._results: list[RgbPicture] = []
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        if not hasattr(self._himpi, "sys_set_chn_csc_matrix"):
            raise UnsupportedStreamError("this pyACL cannot set a colour matrix; upgrade CANN")
        attributes, timer = self._attributes(), _StallTimer()
        while True:  # other threads and processes hold a channel only while they read
            self._channel, code = self._runtime.create_channel(self._device, attributes)
            if self._channel is not None:
                break
            if not timer.wait():
                said = f" ({codes.describe(code)})" if code else ""
                raise BackendError(
                    f"Ascend device {self._device} has had no free channel for {STALL_SECONDS:g} s"
                    f"{said}; it has {runtime.MAX_CHANNELS} at most. Finish or close other "
                    "Channels, or use fewer threads and workers."
                )
        custom: dict[str, Any] = {"yuv_to_rgb_coefficient": {}, "rgb_to_yuv_coefficient": {}}
        code = self._himpi.sys_set_chn_csc_matrix(_VDEC, self._channel, self.stream.matrix, custom)
        require("sys_set_chn_csc_matrix", code)
        require("vdec_start_recv_stream", self._himpi.vdec_start_recv_stream(self._channel))
        self._receiving = True

    def _attributes(self) -> dict[str, Any]:
        """A channel that is as large as the stream needs. The device refuses a larger packet."""
        codec, store = PAYLOAD_TYPES[self.stream.codec], self.store
        height, width = store.height, store.width
        picture = {
            "width": width,
            "height": height,
            "align": 0,
            "bit_width": int(store.depth > 8),
            "pixel_format": _NV12,
            "compress_mode": 0,
        }
        return {
            "type": codec,
            "mode": _BY_FRAME,
            "pic_width": width,
            "pic_height": height,
            "stream_buf_size": max(3 * width * height, _MIN_STREAM_BYTES),  # twice a raw picture
            "frame_buf_size": int(self._himpi.vdec_get_pic_buf_size(codec, picture)),
            "frame_buf_cnt": store.references + store.reordered + _SPARE_FRAMES,
            "video_attr": {
                "ref_frame_num": store.references,
                "temporal_mvp_en": 1,
                "tmv_buf_size": int(self._himpi.vdec_get_tmv_buf_size(codec, width, height)),
            },
        }

    def send(self, unit: bytes, number: int, *, show: bool, awaited: bool) -> list[RgbPicture]:
        """Send an Annex B access unit, and return the results that have come since the last call.

        `finish` waits for the result of a packet that is `awaited`. Those of hidden packets come
        in no particular order.
        """
        self._runtime.enter(self._device)
        timer = _StallTimer()
        while show and self._is_far_ahead():
            self._fetch_or_wait(timer)
        data, size = self._borrow(len(unit)), len(unit)
        source = self._acl.util.bytes_to_ptr(unit)
        require("memcpy", self._acl.rt.memcpy(data, size, source, size, _TO_DEVICE))
        picture, tensor = 0, None
        if show:
            if self._tensors:
                tensor = self._memory.new_tensor(self._picture_bytes)
                picture = int(tensor.data_ptr())
            else:
                picture = self._borrow(self._picture_bytes)
            self._targets.add(picture)
        self._count += 1
        self._sent[self._count] = _SentPacket(number, data, picture, tensor, awaited or show)
        self._submit(self._count, data, size, picture)
        return self._take_results()

    def finish(self) -> list[RgbPicture]:
        """End the stream and return the other results. The caller sees whether one is missing."""
        self._runtime.enter(self._device)
        self._submit()
        timer = _StallTimer()
        while any(sent.awaited for sent in self._sent.values()) or not self._is_empty():
            if self._fetch():
                timer.restart()
            elif not timer.wait():
                if not self._is_empty():
                    raise self._stalled()
                break
        return self._take_results()

    def _is_far_ahead(self) -> bool:
        most = max(_MAX_WAITING_PICTURES, _MAX_WAITING_BYTES // self._picture_bytes)
        return len(self._targets) >= most

    def _is_empty(self) -> bool:
        status, code = self._himpi.vdec_query_status(self._channel)
        require("vdec_query_status", code)
        return not (status["left_stream_bytes"] or status["left_decoded_frames"])

    def _submit(self, pts: int = 0, data: int = 0, size: int = 0, picture: int = 0) -> None:
        """Queue the packet at address `data` for the buffer at `picture`, or end the stream."""
        stream = {"addr": data, "len": size, "pts": pts, "need_display": int(picture != 0)}
        stream |= {"end_of_frame": int(data != 0), "end_of_stream": int(data == 0)}
        output = _UNSIZED | {
            "pixel_format": _PLANAR_RGB if data else 0,
            "vir_addr": picture,
            "buffer_size": self._picture_bytes if picture else 0,
        }
        timer = _StallTimer()
        while True:
            code = unsigned(self._himpi.vdec_send_stream(self._channel, stream, output, 0))
            if code != codes.QUEUE_FULL:
                break
            self._fetch_or_wait(timer)
        require("vdec_send_stream", code)
        self._fetch()

    def _fetch_or_wait(self, timer: _StallTimer) -> None:
        if self._fetch():
            timer.restart()
        elif not timer.wait():
            raise self._stalled()

    def _stalled(self) -> BackendError:
        return BackendError(
            f"Ascend device {self._device} has stalled: nothing came for {STALL_SECONDS:g} s. "
            f"{WAY_OUT}"
        )

    def _fetch(self) -> bool:
        """Take the results that are ready, and say whether there was one."""
        before = len(self._results)
        while True:
            info, _, _, code = self._himpi.vdec_get_frame(self._channel, 0)
            if unsigned(code) == codes.NOTHING_YET:
                break
            require("vdec_get_frame", code)
            frame = info["v_frame"]
            sent = self._sent.get(frame["pts"])
            try:
                self._check_address(sent, frame)
                if sent is not None:
                    self._results.append(self._result(sent, frame))
            finally:
                code = self._himpi.vdec_release_frame(self._channel, info)
            require("vdec_release_frame", code)
            if sent is None:  # not ours, so no sign of progress either
                break
            del self._sent[frame["pts"]]
            self._targets.discard(sent.picture)
            for address in self._borrowed & {sent.data, sent.picture}:
                self._borrowed.remove(address)
                self._memory.give_back(address)
        return len(self._results) > before

    def _check_address(self, sent: _SentPacket | None, frame: dict[str, Any]) -> None:
        """A result names its packet by pts and by address. If they differ, its pixels are unknown.

        Only a picture that was asked for and decoded is sure to state its address.
        """
        address, own = frame["virt_addr"][0], sent.picture if sent else 0
        if address != own and (address in self._targets or (own and not frame["frame_flag"])):
            raise BackendError(
                f"Ascend gave a frame whose pts and address belong to different packets. {WAY_OUT}"
            )

    def _take_results(self) -> list[RgbPicture]:
        results, self._results = self._results, []
        return results

    def _result(self, sent: _SentPacket, frame: dict[str, Any]) -> RgbPicture:
        flag, stream = frame["frame_flag"], self.stream
        if not sent.picture or flag == _FAILED:
            return RgbPicture(sent.number, flag not in (_DECODED, _NO_PICTURE), stream.colorspace)
        if flag != _DECODED:
            fault = _FLAGS.get(flag, f"flag {flag}")
        elif (frame["width"], frame["height"]) != (stream.width, stream.height):
            fault = f"{frame['width']}x{frame['height']} for {stream.width}x{stream.height}"
        else:
            planes = self._planes(sent, frame["width_stride"][0])
            return RgbPicture(sent.number, False, stream.colorspace, planes, *planes.shape[1:])
        raise BackendError(f"Ascend lost the frame of packet {sent.number} ({fault}). {WAY_OUT}")

    def _planes(self, sent: _SentPacket, stride: int) -> Any:
        # Some chips pad rows to 16 pixels. The vendor's bindings take them to be packed.
        height, width = self.stream.height, self.stream.width
        shape = 3, height, stride if width <= stride <= self._widest_row else width
        size = int(math.prod(shape))
        if sent.tensor is not None:
            return sent.tensor[:size].view(shape)[:, :, :width]
        planes = np.empty(shape, np.uint8)
        code = self._acl.rt.memcpy(int(planes.ctypes.data), size, sent.picture, size, _TO_HOST)
        require("memcpy", code)
        return planes[:, :, :width]

    def _borrow(self, size: int) -> int:
        address = self._memory.take(size)
        self._borrowed.add(address)
        return address

    def close(self) -> None:
        """Stop, destroy, and only then give up what the device might still write to.

        A failure is not raised, as the first error says more. If the channel outlives it, its
        buffers and tensors are never used again.
        """
        channel, self._channel = self._channel, None
        if channel is None or self._runtime.forked:
            return
        self._acl.rt.set_device(self._device)
        is_destroyed = False
        try:
            try:
                if self._receiving:
                    self._himpi.vdec_stop_recv_stream(channel)
            finally:
                is_destroyed = self._runtime.destroy_channel(channel)
        finally:
            if not is_destroyed:
                self._runtime.abandoned += self._sent.values()
                self._borrowed.clear()
            self._sent.clear()
            while self._borrowed:
                self._memory.give_back(self._borrowed.pop())
