"""TorchCodec: both seek modes, with its own transforms or with torch afterwards."""

from __future__ import annotations

from functools import partial

from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import CenterCrop, Resize

from benchmarks.request import Opener, Read, Request
from benchmarks.rivals.resizing import interpolate

NAME = "TorchCodec"


def configurations(request: Request) -> dict[str, Opener]:
    ways = {", transforms": True, ", interpolate": False} if request.size else {"": False}
    return {
        mode + suffix: partial(_open, seek_mode=mode, own_transforms=own)
        for mode in ("exact", "approximate")
        for suffix, own in ways.items()
    }


class _Crop(CenterCrop):
    """Its `RandomCrop` at a given place, so that all contenders return the same pixels."""

    def __init__(self, top: int, left: int, height: int, width: int) -> None:
        super().__init__((height, width))
        self._spec = f"crop, {height}, {width}, {left}, {top}"

    def _make_transform_spec(self, input_dims: object) -> str:
        return self._spec


def _open(request: Request, *, seek_mode: str, own_transforms: bool) -> Read:
    transforms = None
    if own_transforms:
        transforms = [*([_Crop(*request.crop)] if request.crop else []), Resize(request.size)]
    decoder = VideoDecoder(
        request.source,
        dimension_order="NHWC",
        num_ffmpeg_threads=1,
        seek_mode=seek_mode,
        transforms=transforms,
    )

    def read(indices: list[int]) -> object:
        if len(indices) == 1:
            frames = decoder[indices[0]][None]
        else:
            frames = decoder.get_frames_at(indices).data
        return frames if own_transforms else interpolate(frames, request)

    return read
