"""`Channel`: decoding packet by packet, on any back end."""

from __future__ import annotations

import math
import threading
from typing import Any, Self

from framefeed.backends import CPU, pictures
from framefeed.backends.choice import Device, check_device, device_of
from framefeed.backends.fallback import once_for_each_reason, reason_to_fall_back, warn_of_fallback
from framefeed.backends.protocol import Picture, UnsupportedStreamError
from framefeed.bitstream.syntax import Trait
from framefeed.errors import DamagedFrameError, OptionError, OptionTypeError
from framefeed.limits import RESULT_BYTES
from framefeed.pixels import Geometry, resolve_pixels
from framefeed.pixels.options import Color, Layout
from framefeed.video.channel.packet_decoder import Packet, PacketDecoder, PacketParser
from framefeed.video.decoding.clips import as_array, check_out, new_result

_CODECS = {name: name for name in ("h264", "hevc", "vp8", "vp9", "av1")} | {"h265": "hevc"}


class Channel:
    """Decodes the packets that it is sent, such as those of `VideoDecoder.packets()`.

        with Channel("h264") as channel:
            for packet in packets:
                channel.send(packet)
            frames = channel.finish()

    The packets up to a `finish` are one batch, which starts at a keyframe. Every frame that was
    asked for comes back, or `finish` raises. Frames are uint8, by default (T, H, W, 3). They are
    not turned upright, since only a container says how to. Threads may share a channel.

    Args:
        codec: "h264" or "hevc", as Annex B; or "vp8", "vp9" or "av1".
        backend: Where packets are decoded; by default as `set_video_backend` chose.
        layout, color, device: As in `VideoDecoder.get_frames_at`.

    Raises:
        BackendError: The device or its driver is missing.
    """

    _closed = True  # until it has opened

    def __init__(
        self,
        codec: str,
        *,
        backend: str | None = None,
        layout: Layout = "THWC",
        color: Color = "rgb",
        device: Any = None,
    ) -> None:
        self._name = f"Channel({codec!r})"
        if not isinstance(codec, str) or codec.lower() not in _CODECS:
            raise OptionError(
                f"{self._name}: the codec must be one of {', '.join(map(repr, _CODECS))}. "
                "VideoDecoder reads the others."
            )
        self._codec = _CODECS[codec.lower()]
        self._options = resolve_pixels(self._name, Geometry(1, 1), layout=layout, color=color)
        self._results_on = pictures.results_device(self._name, device)
        self._device = device_of(backend, self._results_on)
        check_device(self._device)
        self._parser = PacketParser(self._codec)
        self._decoder = PacketDecoder(self._name, self._codec, self._device, self._results_on)
        self._lock = threading.RLock()
        self._warned_of: set[str] = set()
        self._size = (0, 0)  # of the last frames
        self._forget()
        self._closed = False

    def _forget(self) -> None:
        self._packets: list[Packet] = []  # kept, in case the CPU has to take over
        self._outs: dict[int, Any] = {}  # by packet
        self._kept = 0
        self._stated_size: tuple[int, int] | None = None  # of the first kept frame
        self._failure: Exception | None = None
        self._refusal = ""  # why the CPU has taken this batch over

    def _use(self, device: Device) -> None:
        self._decoder.close()
        self._decoder = PacketDecoder(self._name, self._codec, device, self._results_on)

    @property
    def backend(self) -> str:
        """The back end that serves the batch under way, or that served the last one."""
        return self._decoder.device.backend.name

    def send(self, packet: Any, *, keep: bool = True, out: Any = None) -> None:
        """Decode one access unit, given as a bytes-like object. Send them in decode order.

        Args:
            keep: Whether its picture is wanted. Other pictures may refer to it either way.
            out: A uint8 array or tensor of one frame's shape, (H, W, C) for "THWC" and otherwise
                (C, H, W), which holds this packet's picture once `finish` has returned.

        Raises:
            BackendError: The device has failed. The batch is given up: `finish` raises this
                again, unless a keyframe has begun a new batch.
        """
        with self._lock:
            self._check_open()
            data = self._as_bytes(packet)
            parsed = self._parser.parse(data, keep=bool(keep), started=self._decoder.started)
            if parsed is None:
                return
            if parsed.keep:
                if not self._kept:
                    self._stated_size = parsed.picture[:2] if parsed.picture else None
                size = self._stated_size or self._size
                RESULT_BYTES.check(
                    (self._kept + 1) * math.prod(size) * self._options.channels,
                    self._name,
                    "the batch (keep fewer frames, or call finish() sooner)",
                )
                if out is not None:
                    out = self._checked_out(out, self._stated_size)
            if self._failure is not None:
                if not parsed.traits & Trait.ENTRY:
                    return
                self._failure = None
            if not self._packets and self._decoder.device != self._device:
                self._use(self._device)
            if parsed.keep and out is not None:
                self._outs[len(self._packets)] = out
            self._packets.append(parsed)
            self._kept += parsed.keep
            try:
                try:
                    self._decoder.send(parsed)
                except UnsupportedStreamError as refusal:
                    self._fall_back(refusal)
            except BaseException as error:
                self._decoder.close()
                self._forget()
                self._failure = error if isinstance(error, Exception) else None
                raise

    def finish(self) -> Any:
        """End the batch, and return its kept frames in display order, at the first one's size.

        Whether it returns or raises, the channel is then ready for another batch.

        Raises:
            DamagedFrameError: A kept frame was lost, or rests on a bad packet.
            BackendError: The device has failed.
        """
        with self._lock:
            self._check_open()
            try:
                if self._failure is not None:
                    raise self._failure
                frames = self._convert(self._pictures())
                if self._refusal:
                    with once_for_each_reason(self._warned_of):
                        warn_of_fallback(self._name, self._device.backend, self._refusal)
                return frames
            except BaseException:
                self._decoder.close()
                raise
            finally:
                self._forget()

    def _pictures(self) -> list[Picture]:
        try:
            return self._decoder.finish()
        except (UnsupportedStreamError, DamagedFrameError) as error:
            self._fall_back(error)
        return self._decoder.finish()

    def _fall_back(self, error: UnsupportedStreamError | DamagedFrameError) -> None:
        self._refusal = reason_to_fall_back(self._decoder.device.backend, error)
        self._use(Device(CPU))
        for packet in self._packets:
            self._decoder.send(packet)

    def _convert(self, kept: list[Picture]) -> Any:
        if kept:
            self._size = kept[0].height, kept[0].width
        pixels = self._options._replace(crop=(0, 0, *self._size), size=self._size)
        outs = {number: self._checked_out(out, self._size) for number, out in self._outs.items()}
        frames = new_result(self._name, pixels, len(kept), self._results_on)
        writer = pictures.PictureWriter(pixels, Geometry(*self._size), frames)
        (backend, number), router = self._decoder.device, pictures.PictureRouter()
        for position, picture in enumerate(kept):
            router.write(backend, picture, [(writer, position)])
        router.finish()
        backend.check_work(number)
        for position, picture in enumerate(kept):
            if picture.pts in outs:
                frame = frames[:, position] if pixels.layout == "CTHW" else frames[position]
                pictures.copy_into(outs[picture.pts], frame)
        return frames

    def _as_bytes(self, packet: Any) -> bytes:
        try:
            data = packet if isinstance(packet, bytes) else memoryview(packet).tobytes()
        except TypeError:
            raise OptionTypeError(
                f"{self._name}: a packet must be a bytes-like object, not {type(packet).__name__}."
            ) from None
        if not data:
            raise OptionError(f"{self._name}: the packet is empty. finish() ends a batch.")
        return data

    def _checked_out(self, out: Any, size: tuple[int, int] | None) -> Any:
        """An array that shares the memory of `out`, or `out` if it is on a device."""
        out = out if pictures.is_on_device(out) else as_array(self._name, out)
        if out.ndim == 4 and len(out) == 1:
            out = out[0]
        if size is not None:
            channels = self._options.channels
            shape = (*size, channels) if self._options.layout == "THWC" else (channels, *size)
            check_out(self._name, out, shape, "uint8")
        return out

    def _check_open(self) -> None:
        if self._closed:
            raise OptionError(f"{self._name}: the channel is closed. Open another.")

    def close(self) -> None:
        """Release the decoder, and drop a batch that is under way."""
        with self._lock:
            self._closed = True
            self._forget()
            self._decoder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if not self._closed:
            self.close()

    def __repr__(self) -> str:
        return f"<Channel: {self._codec} on {self.backend}, {len(self._packets)} packets sent>"
