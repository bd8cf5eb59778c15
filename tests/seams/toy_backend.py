"""A back end in one module: a pretend accelerator whose pictures only it can read."""

from typing import NamedTuple

import av
import numpy as np

from framefeed import BackendError
from framefeed.backends.protocol import Backend, UnsupportedStreamError


class ToyPicture(NamedTuple):
    pts: int
    is_corrupt: bool
    height: int
    width: int
    negative: np.ndarray  # so that a picture that skipped `download` would show no barcode


class ToyChannel:
    def __init__(self, backend, spec):
        self._backend = backend
        self._context = av.CodecContext.create(spec.codec, "r")
        self._context.extradata = spec.extradata or None
        self._context.thread_count = 1
        backend.open_channels.add(self)

    def send(self, data, number, *, keep=True, side_data=None):
        if number == self._backend.gives_up_at:
            raise UnsupportedStreamError("it is bored")
        packet = av.Packet(len(data))
        packet.update(data)
        packet.pts = number
        return self._decode(packet)

    def drain(self):
        return self._decode(None)

    def _decode(self, packet):
        return [
            ToyPicture(each.pts, each.is_corrupt, each.height, each.width, ~each.to_ndarray())
            for each in self._context.decode(packet)
            if each.pts != self._backend.loses
        ]

    def reset(self):
        self._context.flush_buffers()

    def close(self):
        self._backend.open_channels.discard(self)


class ToyBackend(Backend):
    """It has two devices, decodes H.264 only, and records what it is asked to do."""

    name, torch_type = "Toy", "toy"
    gives_up_at = loses = None  # the number of a packet

    def __init__(self):
        self.open_channels, self.used_devices, self.downloads = set(), set(), 0

    def check(self, number):
        if number > 1:
            raise BackendError(f"Toy device {number} is missing. Buy another.")

    def check_stream(self, spec):
        if spec.codec != "h264":
            raise UnsupportedStreamError("it decodes only H.264")

    def open_channel(self, spec, number, *, tensors, frames):
        self.used_devices.add(number)
        return ToyChannel(self, spec)

    def download(self, picture):
        self.downloads += 1
        return av.VideoFrame.from_ndarray(~picture.negative, format="yuv420p")
