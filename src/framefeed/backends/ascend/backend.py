"""Ascend as a `Backend`."""

from __future__ import annotations

from collections.abc import Sequence

from av import VideoFrame

from framefeed.backends.ascend import streams
from framefeed.backends.ascend.channel import AscendChannel
from framefeed.backends.ascend.runtime import runtime_for
from framefeed.backends.ascend.session import RgbPicture
from framefeed.backends.pictures import is_on_device
from framefeed.backends.protocol import Backend, CodecSpec, UnsupportedStreamError
from framefeed.bitstream import syntax_for
from framefeed.pixels.pixel_formats import PlanarFormat
from framefeed.pixels.tensors import Planes, TensorWriter


class AscendBackend(Backend):
    name, torch_type = "Ascend", "npu"
    holds_decoders = False  # a device has only 32 channels for all its processes

    def check(self, number: int) -> None:
        runtime_for(number)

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
        frame = VideoFrame.from_dlpack((green, blue, red), format="gbrp")
        frame.colorspace = picture.colorspace  # by which gray is weighted
        return frame

    def write_on_device(self, picture: RgbPicture, writer: TensorWriter, position: int) -> bool:
        if not is_on_device(picture.planes) or picture.planes.device != writer.device:
            return False
        red, green, blue = picture.planes
        gbr = PlanarFormat("gbr", 8, 0, 0)
        writer.write(Planes((green, blue, red), gbr, picture.colorspace, True), position)
        return True


ASCEND = AscendBackend()
