"""What reading a sample gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed.video import VideoMetadata

Name: TypeAlias = str | None  # of a sample's video; None for a single one
Arrays: TypeAlias = dict[Name, NDArray[Any]]
Shapes: TypeAlias = dict[Name, tuple[tuple[int, ...], str]]  # the shape and dtype of the frames

PER_VIDEO = ("frames", "frame_indices", "timestamps", "is_padding", "audio", "audio_lengths")

# NumPy has no such type. Its bits travel as records, which nothing can mistake for integers.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


@cache
def frames_dtype(name: str) -> np.dtype[Any]:
    """The type of the arrays that hold frames of this type until they become tensors."""
    return BFLOAT16 if name == "bfloat16" else np.dtype(name)


def dtype_name(dtype: Any) -> str:
    """The reverse of `frames_dtype`. It takes PyTorch's types too."""
    if isinstance(dtype, np.dtype):
        return "bfloat16" if dtype == BFLOAT16 else dtype.name
    return str(dtype)


class Skipped(NamedTuple):
    """A sample that a loader left out or replaced because it could not be read.

    Example:
        for skipped in loader.skipped:
            print(skipped.sample_index, skipped.key, skipped.error)
    """

    sample_index: int
    key: str | None
    error: str
    """The message of the error, which names the file and the cause."""


@dataclass(slots=True)
class SampleResult:
    """What came of reading one sample: a row of a batch, an error to raise, or a skip."""

    sample_index: int
    key: str | None = None
    label: Any = None
    fields: dict[str, Any] = field(default_factory=dict)
    annotations: Any = ()
    frames: Arrays = field(default_factory=dict)
    frame_indices: Arrays = field(default_factory=dict)
    timestamps: Arrays = field(default_factory=dict)
    is_padding: Arrays = field(default_factory=dict)
    audio: Arrays = field(default_factory=dict)
    audio_lengths: Arrays = field(default_factory=dict)
    metadata: dict[Name, VideoMetadata] = field(default_factory=dict)
    error: Exception | None = None
    may_skip: bool = True
    """False if the error lies in the loader's arguments, whatever its class."""
    skipped: tuple[Skipped, ...] = ()
    """This sample if it was skipped, or those that it replaces."""
    written: tuple[Shapes, ...] = ()
    """What each attempt at the row wrote into the batch's memory. This sample's comes last."""
    identities: tuple[str, ...] = ()
    """Those of its videos, if they are all stored ones."""
    single_frames: tuple[str, ...] | None = None
    """For a robot dataset's row, the cameras that have no time axis in `Batch.to_dict`."""

    @property
    def is_read(self) -> bool:
        return self.error is None and bool(self.frame_indices or self.single_frames is not None)

    @property
    def is_tried(self) -> bool:
        return self.is_read or bool(self.skipped) or self.error is not None

    def about(self, extras: bool) -> dict[str, Any]:
        """The values that are not `PER_VIDEO`; `fields` and `annotations` only with `extras`."""
        names = ["label", "key", "sample_index", *(["fields", "annotations"] if extras else [])]
        return {name: getattr(self, name) for name in names}
