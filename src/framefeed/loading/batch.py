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
from framefeed.loading.reading.columns import Columns, by_key, listed
from framefeed.loading.reading.result import BFLOAT16, PER_VIDEO, Name, Shapes, dtype_name
from framefeed.loading.row_dicts import RowForm
from framefeed.loading.targets import batch_targets
from framefeed.pixels import Pixels

_NUMERIC = (*PER_VIDEO, "labels", "sample_indices", "dataset_indices", "is_repeat")


class Legend(NamedTuple):
    """What it takes to show a batch as pictures, and its arrays do not tell."""

    pixels: Pixels
    classes: Sequence[str] = ()
    pixels_by_name: dict[str, Pixels] | None = None  # where videos have transforms of their own

    def of_video(self, name: str | None) -> Legend:
        return self._replace(pixels=(self.pixels_by_name or {}).get(str(name), self.pixels))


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
    """Each sample's position in the dataset, or in `samples` if that is a mix."""
    is_repeat: BatchArray | Any
    """Which samples were added so that every rank takes the same steps."""
    fields: list[dict[str, Any]]
    annotations: list[Any]
    _legend: Legend | None = None
    dataset_indices: BatchArray | Any = field(default=None, kw_only=True)
    """Which of a mix's datasets each sample is from. Without a mix they are 0."""
    _row_form: RowForm | None = field(default=None, kw_only=True)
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

    def to_dict(self) -> dict[str, Any]:
        """The batch as one flat dict, whose arrays share its frames' memory.

        For a robot dataset it is what LeRobot's items collate to: each camera and column, `task`,
        and `<key>_is_pad` for each key of a `Window`. As there, only a key with offsets has a time
        axis, and a video only with several. Pictures have the loader's layout and type. Other
        batches give their attributes that are not None. A batch of tensors gives tensors.

            loss, _ = policy(batch.to_dict())
        """
        if self._row_form is None:
            values = {name: each for name, each in vars(self).items() if not name.startswith("_")}
            return {name: each for name, each in values.items() if each is not None}
        columns = self._row_form.columns(self.fields)
        if not isinstance(self.sample_indices, np.ndarray):
            columns = to_tensors(columns, self.sample_indices.device)
        layout = "THWC" if self._legend is None else self._legend.pixels.layout
        return self._row_form.cameras(self.frames, layout) | columns

    def targets(self, *, min_size: float = 1, masks: bool = True) -> list[Any]:
        """The dicts that torchvision's detection models train on, nested as `annotations` is.

        Each has a row for each object: float32 `boxes` (x1, y1, x2, y2, cut to the picture), int64
        `labels` and `track_ids` (-1 for none), and uint8 `masks` (N, H, W). Labels are positions in
        `dataset.classes`, so add 1 for a model whose class 0 is the background. Shapes that are
        `outside`, or have no area in the picture, are left out. A batch of tensors gives tensors.

            losses = model(list(batch.frames[:, 0]), batch.targets())

        Args:
            min_size: Leave out objects whose box is narrower or lower than this many pixels.
            masks: False leaves `masks` out, which saves a picture's memory for each object.
        """
        layout = "THWC" if self._legend is None else self._legend.pixels.layout
        targets = batch_targets(self, layout, min_size, masks)
        if isinstance(self.sample_indices, np.ndarray):
            return targets
        return list(to_tensors(targets, self.sample_indices.device))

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


def check_alike(columns: Columns, shapes: Sequence[Shapes], *, stack: bool) -> None:
    """Refuse samples that cannot share a batch. `shapes` are those of each one's frames."""
    indices, audio = columns["frame_indices"], columns["audio"]
    if isinstance(indices, dict) and not any(audio) and isinstance(audio, list):
        are_stacked = all(isinstance(each, np.ndarray) for each in indices.values())
        if are_stacked and shapes.count(shapes[0]) == len(shapes):
            return
    indices, audio = listed(indices), listed(audio)

    def form(row: int) -> Any:
        if not stack:
            return shapes[row].keys()
        lengths = {name: each.shape for name, each in indices[row].items()}
        return shapes[row], lengths, {name: each.shape[:-1] for name, each in audio[row].items()}

    def describe(row: int, other: int) -> str:
        frames = {name: f"{dtype} {shape}" for name, (shape, dtype) in shapes[row].items()}
        sound = f" and audio {_describe(unnamed(audio[row]))}" if audio[row] else ""
        key = listed(columns["key"])[row]
        name = columns["sample_index"][row] if key is None else repr(key)
        chosen = ""
        if shapes[row] == shapes[other] and not sound:  # a function made them alike
            chosen = f" with frame_indices {_describe(unnamed(indices[row]))}"
        return f"sample {name} has frames {_describe(unnamed(frames))}{sound}{chosen}"

    forms = list(map(form, range(len(shapes))))
    for row in range(1, len(shapes)):
        if forms[row] != forms[0]:
            advice = "Give every sample the same video names"
            if shapes[row].keys() == shapes[0].keys():
                advice = (
                    "Make them alike with a sampler, a Resize or crop of fixed size and one "
                    'number of audio channels, or pass collate="list"'
                )
            raise OptionError(
                f"These cannot share a batch: {describe(0, row)}, but {describe(row, 0)}. {advice}."
            )


def collate(columns: Columns, is_repeat: Sequence[bool], *, stack: bool) -> Batch:
    """Make a batch of samples that are alike."""

    def per_video(attribute: str, stack: bool = stack) -> Any:
        if not is_repeat:
            return None if attribute.startswith("audio") else np.empty(0) if stack else []
        join: Callable[[Any], Any] = stack_padded if attribute == "audio" else _stacked
        return unnamed(
            {
                name: listed(each) if not stack else join(each) if isinstance(each, list) else each
                for name, each in by_key(columns[attribute]).items()
            }
        )

    fields, forms = listed(columns["fields"]), columns["single_frames"]
    return Batch(
        _row_form=RowForm(forms[0], fields[0]) if forms and None not in forms else None,
        **{attribute: per_video(attribute) for attribute in PER_VIDEO},
        labels=_labels(listed(columns["label"])),
        keys=listed(columns["key"]),
        sample_indices=np.array(columns["sample_index"], np.int64),
        dataset_indices=np.zeros(len(is_repeat), np.int64),
        is_repeat=np.array(is_repeat, bool),
        fields=fields,
        annotations=listed(columns["annotations"]),
        metadata=per_video("metadata", stack=False),
    )


def _stacked(rows: list[Any]) -> Any:
    return import_torch().stack(rows) if hasattr(rows[0], "data_ptr") else np.array(rows)


def emptied(batch: Batch) -> Batch:
    """A batch of no samples, with the shapes and types of this one."""

    def empty(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: empty(each) for name, each in value.items()}
        if isinstance(value, np.ndarray):
            return np.empty((0, *value.shape[1:]), value.dtype)
        if hasattr(value, "data_ptr"):
            return value.new_empty((0, *value.shape[1:]))
        return [] if isinstance(value, list) else value

    return Batch(**{name: empty(value) for name, value in vars(batch).items()})


def _labels(labels: list[Any]) -> Any:
    if all(issubclass(kind, numbers.Number | np.bool_) for kind in set(map(type, labels))):
        return np.array(labels, None if labels else np.int64)
    if all(hasattr(label, "__array__") for label in labels):
        arrays = [np.asarray(label) for label in labels]
        if len({array.shape for array in arrays}) == 1:
            return np.array(arrays)
    return labels


def _describe(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_describe(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_describe, value[:3])) + ", ..." * (len(value) > 3) + "]"
    return value if isinstance(value, str) else f"{dtype_name(value.dtype)} {tuple(value.shape)}"
