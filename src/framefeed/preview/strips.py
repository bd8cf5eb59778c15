"""Videos and batches as the strips of a contact sheet. It loads Pillow, so import it lazily."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from framefeed.errors import DamagedFrameError, OptionError
from framefeed.loading.batch import Batch, Legend, legend_of
from framefeed.pixels.options import LAYOUTS
from framefeed.preview.captions import caption_of
from framefeed.preview.overlays import annotations_at, draw_annotations
from framefeed.preview.sheets import Cell, Strip, as_png, draw_sheet, fitted, notice, spread
from framefeed.video.decoder import VideoDecoder

_NOTEBOOK_STRIPS = 8
_OVERSHOOT = 0.25  # of the range from black to white; bicubic resizing stays below


def video_png(video: VideoDecoder) -> bytes:
    """What a notebook shows."""
    return as_png(draw_sheet([video_strip(video, frames=12, side=160)], columns=6))


def video_strip(
    video: VideoDecoder,
    *,
    frames: int,
    side: int,
    progress: Callable[[str, float, float], None] = lambda stage, done, total: None,
) -> Strip:
    """Evenly spread frames, whose longer side is `side`. Damaged ones are marked as such."""
    about = video.metadata
    size = fitted(about.height, about.width, side)
    cells = []
    for index in spread(len(video), frames):
        try:
            picture = Image.fromarray(video.get_frames_at([index], size=size)[0])
        except DamagedFrameError:
            picture = notice("damaged", size)
        cells.append(Cell(picture, _frame_caption(index, video.timestamps[index]), index))
        progress("Reading frames", len(cells), min(frames, len(video)))
    facts = f"{about.num_frames:,} frames, {about.width}x{about.height}, {about.codec}"
    return Strip(f"{video.name}: {facts}, {about.duration_seconds:.2f} s", cells)


def _frame_caption(index: int, seconds: float) -> str:
    return f"#{index}, {seconds:.2f} s"


def batch_png(batch: Batch) -> bytes | None:
    """What a notebook shows: the first few clips, or nothing if they are not pictures."""
    try:
        strips = list(itertools.islice(batch_strips(batch, frames=8, side=128), _NOTEBOOK_STRIPS))
    except OptionError:
        return None
    return as_png(draw_sheet(strips, columns=8)) if strips else None


def batch_strips(batch: Batch, *, frames: int, side: int) -> Iterator[Strip]:
    """A strip of at most `frames` cells for each sample, each of its videos and each view."""
    legend = legend_of(batch)
    classes = legend.classes if legend else ()
    names = list(batch.frames) if isinstance(batch.frames, dict) else [None]
    for row, name in itertools.product(range(len(batch)), names):
        columns = batch.frames, batch.frame_indices, batch.timestamps, batch.is_padding
        parts = [(column if name is None else column[name])[row] for column in columns]
        for view in range(len(parts[1])) if parts[1].ndim == 2 else [None]:
            clip, indices, times, padding = (_array(p if view is None else p[view]) for p in parts)
            title = _title(batch, row, name, view, classes)
            own = legend and legend.of_video(name)
            clip = _as_thwc(clip, len(indices), own, title)
            chosen = spread(len(indices), frames)
            cells = []
            for place, pixels in zip(chosen, _as_rgb(clip[chosen], own), strict=True):
                size = fitted(pixels.shape[0], pixels.shape[1], side)
                picture = Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR)
                shapes = annotations_at(batch.annotations[row], name, view, place)
                draw_annotations(picture, shapes, pixels.shape[:2], classes)
                index = int(indices[place])
                caption = "padding" if padding[place] else _frame_caption(index, times[place])
                cells.append(Cell(picture, caption, index))
            yield Strip(title, cells, caption_of(batch.fields[row]))


def _title(batch: Batch, row: int, name: str | None, view: int | None, classes: Any) -> str:
    key, label = batch.keys[row], batch.labels[row]
    parts = [f"sample {int(batch.sample_indices[row])}" if key is None else key]
    parts += [] if name is None else [name]
    parts += [] if view is None else [f"view {view}"]
    label = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(label, numbers.Integral) and 0 <= int(label) < len(classes):
        label = f"{label} ({classes[int(label)]})"
    parts += [] if label is None else [f"label {label!s:.60}"]
    return "  |  ".join(map(str, parts))


def _array(value: Any) -> NDArray[Any]:
    if hasattr(value, "data_ptr"):  # a tensor, perhaps of a type that NumPy lacks
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    return np.asarray(value)


def _as_thwc(clip: NDArray[Any], length: int, legend: Legend | None, title: str) -> NDArray[Any]:
    """The loader's layout is tried first, but a transform function may have changed it."""
    for layout in ([legend.pixels.layout] if legend else []) + list(LAYOUTS):
        if clip.ndim == 4 and clip.dtype.kind in "iuf":
            turned = clip.transpose([layout.index(axis) for axis in "THWC"])
            if len(turned) == length and turned.shape[-1] in (1, 3) and turned.size:
                return turned
    raise OptionError(
        f"{title}: {clip.dtype} {clip.shape} is not a clip of {length} pictures, so it cannot be "
        "drawn. Draw a batch made without the function that reshapes it."
    )


def _as_rgb(clip: NDArray[Any], legend: Legend | None) -> NDArray[np.uint8]:
    """Undo the type, normalisation and order of colours."""
    if clip.dtype == np.uint16:
        clip = (clip >> 8).astype(np.uint8)
    elif clip.dtype != np.uint8:
        values = np.nan_to_num(clip.astype(np.float32), posinf=0, neginf=0)
        if legend and len(legend.pixels.mean) in (1, clip.shape[-1]):
            values = values * legend.pixels.std + legend.pixels.mean
        low, high = values.min(), values.max()
        if low < -_OVERSHOOT or high > 1 + _OVERSHOOT:  # a function has scaled them its own way
            values = (values - low) / ((high - low) or 1)
        clip = (values.clip(0, 1) * 255).round().astype(np.uint8)
    if legend and legend.pixels.color == "bgr":
        clip = clip[..., ::-1]
    return np.ascontiguousarray(np.broadcast_to(clip[..., :3], (*clip.shape[:-1], 3)))
