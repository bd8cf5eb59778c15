"""`Batch`, and how the results of reading are put together to make one."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from framefeed._support.notebook import notebook_png
from framefeed.errors import BackendError, OptionError
from framefeed.loading.reading.clip_audio import stack_padded
from framefeed.loading.reading.result import (
    BFLOAT16,
    PER_VIDEO,
    Arrays,
    Name,
    SampleResult,
    dtype_name,
)
from framefeed.pixels import Pixels

_NUMERIC = (*PER_VIDEO, "labels", "sample_indices", "is_repeat")


class Legend(NamedTuple):
    """What it takes to show a batch as pictures, and its arrays do not tell."""

    pixels: Pixels
    classes: Sequence[str] = ()


class BatchArray(Any):  # type: ignore[misc]
    """For editors and type checkers: what a batch's arrays have in common. None is ever made.

    They are NumPy arrays or tensors, or dicts or lists of them, as the loader's arguments and the
    samples decide. So the common names are completed, and every other use is allowed too.
    """

    shape: tuple[int, ...]
    ndim: int
    nbytes: int
    dtype: Any
    mean: Any
    reshape: Any
    tolist: Any
    transpose: Any
    # Without these, mypy would take the result of arithmetic with a number for a number.
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = cast(Any, None)
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = cast(Any, None)


@dataclass(eq=False, repr=False)
class Batch:
    """The samples of one step. Its arrays stay valid while they, or any view of them, are held.

    What belongs to a video (`frames` to `audio_lengths`) is a dict by name if the samples name
    their videos, and has a list in place of the first axis under `collate="list"`.

        batch = next(iter(Loader(dataset, RandomClip(16), transform=CenterCrop(224), batch_size=8)))
        batch.frames.shape  # (8, 16, 224, 224, 3)
    """

    frames: BatchArray | Any
    """The clips, shaped (B, ...) in the loader's layout, or (B, views, ...)."""
    frame_indices: BatchArray | Any
    """Each frame's index in the whole video, as int64 (B, T) or (B, views, T)."""
    timestamps: BatchArray | Any
    """When each of those frames starts, in seconds from the video's first frame."""
    is_padding: BatchArray | Any
    """Which of those frames stand in for ones that the sample lacks."""
    audio: BatchArray | Any
    """float32 (B, channels, samples) or (B, views, channels, samples); None unless asked for."""
    audio_lengths: BatchArray | Any
    """How many of each clip's audio samples come before the silence that evens them out."""
    labels: BatchArray | Any
    """An array if the labels are numbers or arrays of one shape, and otherwise a list."""
    keys: list[str | None]
    sample_indices: BatchArray | Any
    """Each sample's position in the dataset."""
    is_repeat: BatchArray | Any
    """Which samples were added so that every rank takes the same steps."""
    fields: list[dict[str, Any]]
    annotations: list[Any]
    _legend: Legend | None = None
    if TYPE_CHECKING:
        metadata: Any = field(default=None, kw_only=True)
        """A list of each sample's `VideoMetadata`, or a dict of such lists by the videos' names."""
    else:  # no field, since Lightning assigns to all that fields hold, and these are frozen
        metadata: InitVar[Any] = field(default=None, kw_only=True)

        def __post_init__(self, metadata: Any) -> None:
            self.metadata = [] if metadata is None else metadata

    def __len__(self) -> int:
        return len(self.keys)

    def to_torch(self, device: Any = None) -> Batch:
        """This batch with tensors for arrays. They share its memory unless `device` is another."""
        moved = {name: to_tensors(getattr(self, name), device) for name in _NUMERIC}
        return replace(self, **moved)

    def __repr__(self) -> str:
        return f"<Batch of {len(self)}: frames {_describe(self.frames)}>"

    def _repr_png_(self) -> bytes | None:
        return notebook_png(self)


def legend_of(batch: Batch) -> Legend | None:
    """How to show a batch. One that no loader has made has no legend."""
    return batch._legend


def set_legend(batch: Batch, legend: Legend) -> None:
    batch._legend = legend


def import_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise BackendError("Tensors need PyTorch. Install framefeed[torch].") from error
    return torch


def to_tensors(value: Any, device: Any = None) -> Any:
    """`value` with a tensor for each array in it."""
    if isinstance(value, dict):
        return {name: to_tensors(each, device) for name, each in value.items()}
    if isinstance(value, list):
        return [to_tensors(each, device) for each in value]
    if isinstance(value, np.ndarray) and value.dtype == BFLOAT16:
        torch = import_torch()
        value = torch.from_numpy(value.view(np.int16)).view(torch.bfloat16)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        if str(device).startswith("mps") and value.dtype == np.float64:  # it has no such type
            value = value.astype(np.float32)
        value = import_torch().from_numpy(value)
    return value.to(device) if device is not None and hasattr(value, "data_ptr") else value


def unnamed(by_name: dict[Name, Any]) -> Any:
    """A single video's value without the dict around it; None if there is none."""
    return by_name.get(None, by_name or None)


def check_alike(results: Sequence[SampleResult], *, stack: bool) -> None:
    """Refuse results that cannot share a batch."""

    def form(result: SampleResult) -> Any:
        if not stack:
            return result.frames.keys()
        return {
            name: (frames.shape, frames.dtype, result.frame_indices[name].shape)
            for name, frames in result.frames.items()
        }, {name: sound.shape[:-1] for name, sound in result.audio.items()}

    def describe(result: SampleResult) -> str:
        sound = f" and audio {_describe(unnamed(result.audio))}" if result.audio else ""
        name = result.sample_index if result.key is None else repr(result.key)
        return f"sample {name} has frames {_describe(unnamed(result.frames))}{sound}"

    for result in results[1:]:
        if form(result) != form(results[0]):
            advice = "Give every sample the same video names"
            if result.frames.keys() == results[0].frames.keys():
                advice = (
                    "Make them alike with a sampler, a Resize or crop of fixed size and one "
                    'number of audio channels, or pass collate="list"'
                )
            raise OptionError(
                f"These cannot share a batch: {describe(results[0])}, but {describe(result)}. "
                f"{advice}."
            )


def collate(
    results: Sequence[SampleResult],
    is_repeat: Sequence[bool],
    *,
    stack: bool,
    frames: Arrays | None = None,
) -> Batch:
    """Make a batch of results that are alike. `frames` are theirs, if they lie stacked already."""

    def column(attribute: str) -> Any:
        if attribute == "frames" and frames is not None:
            return unnamed(frames)
        join: Callable[[Any], Any] = stack_padded if attribute == "audio" else np.array
        rows = [getattr(result, attribute) for result in results]
        if not rows:
            return None if attribute.startswith("audio") else np.empty(0) if stack else []
        lists = {name: [row[name] for row in rows] for name in rows[0]}
        return unnamed({name: join(each) if stack else each for name, each in lists.items()})

    names = results[0].metadata if results else [None]
    return Batch(
        **{attribute: column(attribute) for attribute in PER_VIDEO},
        labels=_labels([result.label for result in results]),
        keys=[result.key for result in results],
        sample_indices=np.array([result.sample_index for result in results], np.int64),
        is_repeat=np.array(is_repeat, bool),
        fields=[result.fields for result in results],
        annotations=[result.annotations for result in results],
        metadata=unnamed({name: [result.metadata[name] for result in results] for name in names}),
    )


def emptied(batch: Batch) -> Batch:
    """A batch of no samples, with the shapes and types of this one."""

    def empty(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: empty(each) for name, each in value.items()}
        if isinstance(value, np.ndarray):
            return np.empty((0, *value.shape[1:]), value.dtype)
        return [] if isinstance(value, list) else value

    return Batch(**{name: empty(value) for name, value in vars(batch).items()})


def _labels(labels: list[Any]) -> Any:
    if all(isinstance(label, numbers.Number | np.bool_) for label in labels):
        return np.array(labels, None if labels else np.int64)
    if all(hasattr(label, "__array__") for label in labels):
        arrays = [np.asarray(label) for label in labels]
        if len({array.shape for array in arrays}) == 1:
            return np.array(arrays)
    return labels


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_describe(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_describe, value[:3])) + ", ..." * (len(value) > 3) + "]"
    return f"{dtype_name(value.dtype)} {tuple(value.shape)}"
