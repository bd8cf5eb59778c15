"""Annotated samples in the loader: which frames they offer, and their annotations in a batch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed.annotations import Annotation, FrameAnnotations, Mask, Placement
from framefeed.annotations.fitting import check_picture
from framefeed.annotations.kinds import Shape
from framefeed.datasets import Sample
from framefeed.errors import OptionError
from framefeed.loading.samplers import _TIME_SLACK, Sampler, Span, Window, _Clips, _Everything
from framefeed.loading.transforms import View
from framefeed.video.indexed_video import IndexedVideo


class Offer(NamedTuple):
    """The frames that `sampler` chooses from."""

    sampler: Sampler
    span: Span
    frames: int | NDArray[np.int64]  # their indices in the video; the first, if they are adjacent

    def indices(self, chosen: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.frames[chosen] if isinstance(self.frames, np.ndarray) else chosen + self.frames


def frames_on_offer(
    sample: Sample, sampler: Sampler, video: IndexedVideo, start: int, span: Span
) -> Offer:
    """The sample's range, unless it has a step or is one frame around which a clip is wanted."""
    check_picture(sample, video.name, video.geometry)
    step = getattr(sample, "frame_step", 1)
    if step > 1:
        frames = np.arange(start, start + len(span.timestamps), step)
        anchor = None if span.anchor is None else span.anchor // step
        span = span._replace(timestamps=span.timestamps[::step], anchor=anchor)
        return Offer(sampler, span, frames)
    is_frame = getattr(sample, "timeline", None) is not None and len(span.timestamps) == 1
    if not (is_frame and isinstance(sampler, Window | _Clips)):
        return Offer(sampler, span, start)
    times, end = video.timestamps, video.metadata.duration_seconds
    if isinstance(sampler, Window):
        return Offer(sampler, Span(span.name, times, end, start), 0)
    # Any n neighbours among these hold the annotated frame.
    steps = np.arange(1 - sampler.n, sampler.n)
    if sampler.fps is None:
        frames = start + steps * sampler.stride
        frames = frames[(frames >= 0) & (frames < len(times))]
    else:
        wanted = times[start] + steps / sampler.fps + _TIME_SLACK
        frames = times.searchsorted(wanted, side="right") - 1
        frames[steps == 0] = start
        frames = frames[(steps == 0) | ((wanted >= 0) & (wanted < end))]
    adjacent = replace(sampler, stride=1, fps=None)
    return Offer(adjacent, Span(span.name, times[frames], end, None), frames)


def output_annotations(
    sample: Sample,
    frame_indices: Mapping[str | None, NDArray[np.int64]],
    views: Mapping[str | None, Sequence[View]],
    sampler: Sampler,
) -> Any:
    """The sample's entry in `batch.annotations`. It runs in the worker.

    Both mappings are by video name, which is None for a single video. Indices count in the whole
    video and are shaped (T,) with one view, or (views, T) with a view for each row.
    """
    own: Any = sample.annotations
    if isinstance(own, Mapping) and own.keys() <= views.keys():
        return {
            name: _by_view(each, frame_indices[name], views[name]) for name, each in own.items()
        }
    name = next(iter(views))
    if any(each != views[name] for each in views.values()) and _holds(own, Shape | Mask):
        raise OptionError(
            f"{sample!r}: its videos are cut differently, and its shapes could be on any of them. "
            "Give annotations as a dict by video name."
        )
    timeline = getattr(sample, "timeline", None)
    if timeline is None or (
        isinstance(sampler, _Everything) and frame_indices[name].shape[-1] == 1
    ):
        return _by_view(own, frame_indices[name], views[name])
    indices, annotated = frame_indices[name], getattr(getattr(sample, "media", None), "index", None)
    annotated = sample.anchor if annotated is None else annotated  # the caller may move the anchor
    found = {
        index: own if index == annotated else timeline.get(index)
        for index in set(indices.ravel().tolist())
    }
    clips = [
        [_of_frame(found[index], placement) for index in row]
        for row, placement in zip(
            np.atleast_2d(indices).tolist(), _placements(views[name]), strict=True
        )
    ]
    return clips[0] if indices.ndim == 1 else clips


def _holds(annotations: Any, kind: Any) -> bool:
    return isinstance(annotations, list | tuple) and any(isinstance(a, kind) for a in annotations)


def _by_view(annotations: Any, indices: NDArray[np.int64], views: Sequence[View]) -> Any:
    """Objects that are not ours travel as they are."""
    is_empty = isinstance(annotations, list | tuple) and not annotations
    if not _holds(annotations, Annotation) and not (is_empty and indices.ndim > 1):
        return annotations
    moved = [_moved(annotations, placement) for placement in _placements(views)]
    return moved[0] if indices.ndim == 1 else moved


def _placements(views: Sequence[View]) -> list[Placement]:
    return [Placement.of(view.upright, view.size, crop=view.crop, flip=view.flip) for view in views]


def _moved(annotations: Iterable[Any], placement: Placement) -> list[Any]:
    return [a.transformed(placement) if isinstance(a, Annotation) else a for a in annotations]


def _of_frame(annotations: Iterable[Any] | None, placement: Placement) -> FrameAnnotations:
    frame = FrameAnnotations(_moved(annotations or (), placement))
    frame.is_annotated = annotations is not None
    return frame
