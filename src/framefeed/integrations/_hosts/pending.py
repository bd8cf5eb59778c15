"""Frames that are decoded only when a host uses them, by when it has said at what size.

A host works out the final size from the shape of the full-size frames, by rules that differ with
each model and call. Showing it that shape, and waiting for its resize, leaves all of that to it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch

from framefeed._support import allocation
from framefeed.sources import as_source
from framefeed.video import selection
from framefeed.video.decoder import decoder_of
from framefeed.video.decoding.snapping import snapper_for
from framefeed.video.indexed_video import IndexedVideo

_RESIZES = {"_upsample_bilinear2d_aa": "bilinear", "_upsample_bicubic2d_aa": "bicubic"}
_RESHAPES = {"view", "unsqueeze", "squeeze", "alias", "detach"}


def open_video(source: Any) -> IndexedVideo:
    """Open what a host was given."""
    return IndexedVideo(as_source(source))


def snapped(video: IndexedVideo, indices: Any, seconds: float) -> Any:
    """A host's indices, moved within their own range. A tensor or an array stays one."""
    if not seconds:
        return indices
    frames = np.array(selection.checked_indices(video.name, indices, len(video)), np.int64)
    if len(frames):
        first, last = frames.min(), frames.max()
        snapper = snapper_for(video.index, video.timestamps[first : last + 1], seconds, first)
        frames = snapper.move_frames(frames - first) + first
    if isinstance(indices, torch.Tensor):
        return indices.new_tensor(frames)
    return frames.astype(indices.dtype) if isinstance(indices, np.ndarray) else frames.tolist()


class ChosenFrames:
    """Some frames of a video. It keeps no file or codec open, since a batch may hold many."""

    def __init__(self, video: IndexedVideo, indices: Any) -> None:
        self._source, self._index = video.source.copy(), video.index
        self.indices = selection.checked_indices(video.name, indices, len(video))
        self.shape = len(self.indices), 3, video.metadata.height, video.metadata.width

    def read(self, **options: Any) -> Any:
        """The frames, with the options of `VideoDecoder.get_frames_at`."""
        with decoder_of(IndexedVideo(self._source.copy(), self._index)) as video:
            return video.get_frames_at(self.indices, **options)


def _when_decoded(name: str) -> Any:
    """The method of that name of the decoded frames."""
    return lambda self, *args, **kwargs: getattr(self.decoded(), name)(*args, **kwargs)


class PendingFrames(torch.Tensor):
    """A (..., 3, H, W) tensor of levels from 0 to 255, which holds no pixels yet.

    It stays so when it is stacked, or reshaped in its leading dimensions. An antialiased resize
    decodes straight to the new size. Any other use decodes at full size, and goes on as usual.
    """

    _parts: Sequence[ChosenFrames]
    _pixels: list[torch.Tensor]  # once they are decoded; views share the list

    @classmethod
    def of(cls, frames: ChosenFrames) -> Self:
        """The frames as uint8 (T, 3, H, W)."""
        return cls._pending([frames], frames.shape, torch.uint8, [])

    @classmethod
    def _pending(
        cls,
        parts: Sequence[ChosenFrames],
        shape: Sequence[int],
        dtype: torch.dtype,
        pixels: list[torch.Tensor],
    ) -> Self:
        self = cls._make_wrapper_subclass(cls, shape, dtype=dtype, device=torch.device("cpu"))
        self._parts, self._pixels = parts, pixels
        return self

    @property
    def is_pending(self) -> bool:
        """Whether no pixels have been decoded, which a host might since have changed."""
        return not self._pixels

    def resized(self, size: Sequence[int], interpolation: str, dtype: torch.dtype) -> torch.Tensor:
        """The frames at (height, width), as uint8 or as float32 of the same whole levels."""
        shape, kind = (*self.shape[:-2], *size), np.dtype(str(dtype).removeprefix("torch."))
        result = torch.from_numpy(allocation.empty(shape, kind, math.prod(shape) * kind.itemsize))
        counts = [len(part.indices) for part in self._parts]
        scale = {"std": 1 / 255} if dtype.is_floating_point else {}
        outs = torch.split(result.view(-1, 3, *size), counts)
        for part, out in zip(self._parts, outs, strict=True):
            part.read(out=out, size=size, interpolation=interpolation, layout="TCHW", **scale)
        return result.round_() if scale else result

    def decoded(self) -> torch.Tensor:
        """The frames at full size, as a plain tensor."""
        if self.is_pending:
            self._pixels.append(self.resized(self.shape[-2:], "bilinear", self.dtype))
        return self._pixels[0].view(self.shape)

    # These go straight to a tensor's memory, without passing `__torch_dispatch__`.
    numpy = _when_decoded("numpy")
    tolist = _when_decoded("tolist")
    data_ptr = _when_decoded("data_ptr")
    untyped_storage = _when_decoded("untyped_storage")
    __dlpack__ = _when_decoded("__dlpack__")
    __reduce_ex__ = _when_decoded("__reduce_ex__")

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self.decoded().clone()

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        # In inference mode, composite operators such as `reshape` arrive whole.
        result = operator.decompose(*args, **kwargs)
        if result is NotImplemented:
            result = cls._without_full_size(operator, args, kwargs)
        if result is NotImplemented:
            result = operator(*_decoded(args), **{k: _decoded(v) for k, v in kwargs.items()})
        return result

    @classmethod
    def _without_full_size(cls, operator: Any, args: Any, kwargs: Any) -> Any:
        name, overload = operator.__name__.split(".")
        inputs = args[0] if name == "stack" else args[:1]
        if overload != "default" or not all(type(x) is cls and x.is_pending for x in inputs):
            return NotImplemented
        first = inputs[0]
        if name in _RESIZES and not any(args[2:]) and not kwargs:  # no corners aligned, no scales
            return first.resized(args[1], _RESIZES[name], first.dtype)
        if name == "stack" and not any(args[1:]):
            if len({(each.shape, each.dtype) for each in inputs}) == 1:
                parts = [part for each in inputs for part in each._parts]
                return cls._pending(parts, (len(inputs), *first.shape), first.dtype, [])
        elif name in _RESHAPES:
            blank = torch.empty((), device="cpu").expand(first.shape)
            shape = operator(blank, *args[1:], **kwargs).shape
            if shape[-3:] == first.shape[-3:]:
                return cls._pending(first._parts, shape, first.dtype, first._pixels)
        elif name == "_to_copy" and kwargs == {"dtype": torch.float32}:  # torchvision, without AVX2
            return cls._pending(first._parts, first.shape, torch.float32, [])
        return NotImplemented


def _decoded(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_decoded, value))
    return value.decoded() if isinstance(value, PendingFrames) else value
