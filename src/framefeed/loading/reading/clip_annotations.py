"""Which frames of an annotated sample may be chosen, and its annotations in a batch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed.annotations import Annotation, FrameAnnotations, Mask, Placement
from framefeed.annotations.fitting import check_picture, describes_anchor, drawn_on, own_region
from framefeed.annotations.kinds import Shape
from framefeed.datasets import Sample
from framefeed.datasets.sample import for_video
from framefeed.errors import FrameNotFoundError, OptionError
from framefeed.loading import samplers
from framefeed.loading.transforms import View
from framefeed.loading.window import Window
from framefeed.pixels import Geometry
from framefeed.video.display import square_size
from framefeed.video.indexed_video import IndexedVideo


def candidate_frames(
    sample: Sample, sampler: samplers.Sampler, video: IndexedVideo, start: int, span: samplers.Span
) -> samplers.Candidates:
    """What the sampler chooses from, given the sample's range, which begins at frame `start`.

    That is the range itself, or every so many frames of it. For a sample that is one annotated
    frame, samplers of clips and windows choose among the frames around it. A clip of a sample
    whose shapes are on its anchor holds that frame.
    """
    check_picture(sample, video.name, _drawn_on(sample, video))
    step = sample.frame_step
    if span.anchor is not None and _is_anchored(sample, sampler):
        if not 0 <= span.anchor < len(span.timestamps):
            raise FrameNotFoundError(
                f"{video.name}: the shapes of {sample!r} are on frame {start + span.anchor}, its "
                f"anchor, but its frames are {start} to {start + len(span.timestamps) - 1}. "
                "Change the anchor or the range."
            )
        if isinstance(sampler, samplers.ClipSampler):
            place, first = divmod(span.anchor, step)
            stepped = span._replace(timestamps=span.timestamps[first::step])
            around = samplers.candidates_around(place, sampler, stepped)
            return around._replace(frames=start + first + around.frames * step)
    if step > 1:
        frames = np.arange(start, start + len(span.timestamps), step)
        anchor = None if span.anchor is None else span.anchor // step
        span = span._replace(timestamps=span.timestamps[::step], anchor=anchor)
        return samplers.Candidates(sampler, span, frames)
    is_frame = sample.timeline is not None and len(span.timestamps) == 1
    if not (is_frame and isinstance(sampler, Window | samplers.ClipSampler)):
        return samplers.Candidates(sampler, span, start)
    whole_video = samplers.Span(span.name, video.timestamps, video.metadata.duration_seconds, start)
    if isinstance(sampler, Window):
        return samplers.Candidates(sampler, whole_video, 0)
    return samplers.candidates_around(start, sampler, whole_video)


def _is_anchored(sample: Sample, sampler: samplers.Sampler) -> bool:
    """Whether a sample of the user's own has shapes on one frame, and others may be chosen.

    The frames of a `Window` are placed by the anchor, so there the shapes describe the whole clip.
    """
    if sample.timeline is not None or isinstance(sampler, Window) or not describes_anchor(sample):
        return False
    frames = sample.frame_range
    return not (isinstance(frames, tuple) and frames[1] == frames[0] + 1)


def _drawn_on(sample: Sample, video: IndexedVideo) -> Geometry:
    info = video.index.info
    return drawn_on(sample, info.geometry, square_size(info))


def annotated_views(sample: Sample, video: IndexedVideo, views: list[View]) -> list[View]:
    """The same views, in the pixels of the picture that the sample's shapes were drawn on."""
    drawn, shown = _drawn_on(sample, video), video.geometry
    if drawn[:2] == shown[:2] and drawn.margins == shown.margins:
        return views
    y, x, tall, wide = own_region(drawn, video.index.info.geometry)
    down, across = tall / shown.height, wide / shown.width

    def moved(view: View) -> View:
        top, left, height, width = view.crop
        crop = y + top * down, x + left * across, height * down, width * across
        return view._replace(upright=(drawn.height, drawn.width), crop=crop)

    return list(map(moved, views))


def output_annotations(
    sample: Sample,
    frame_indices: Mapping[str | None, NDArray[np.int64]],
    views: Mapping[str | None, Sequence[View]],
    sampler: samplers.Sampler,
) -> Any:
    """The sample's entry in `batch.annotations`. It runs in the worker.

    Both mappings are by video name, which is None for a single video. Indices count in the whole
    video and are shaped (T,) with one view, or (views, T) with a view for each row.
    """
    own: Any = sample.annotations
    is_anchored = _is_anchored(sample, sampler)

    def of_video(annotations: Any, name: str | None) -> Any:
        indices, anchor = frame_indices[name], for_video(sample.anchor, name)
        if not is_anchored or anchor is None or _is_one_picture(sampler, indices):
            return _by_view(annotations, indices, views[name])
        return _by_frame({int(anchor): annotations}, indices, views[name])

    if isinstance(own, Mapping) and own.keys() <= views.keys():
        return {name: of_video(each, name) for name, each in own.items()}
    name = next(iter(views))
    if any(each != views[name] for each in views.values()) and _holds(own, Shape | Mask):
        raise OptionError(
            f"{sample!r}: its videos are cut differently, and its shapes could be on any of them. "
            "Give annotations as a dict by video name."
        )
    indices = frame_indices[name]
    if sample.timeline is None:
        return of_video(own, name)
    found = {index: sample.annotations_at(index) for index in set(indices.ravel().tolist())}
    if _is_one_picture(sampler, indices):
        shown = own if sample.own_frame is None else found[indices.item(0)]
        return _by_view([] if shown is None else shown, indices, views[name])
    return _by_frame(found, indices, views[name])


def _is_one_picture(sampler: samplers.Sampler, indices: NDArray[np.int64]) -> bool:
    return isinstance(sampler, samplers.AllFrames) and indices.shape[-1] == 1


def _by_frame(found: Mapping[int, Any], indices: NDArray[np.int64], views: Sequence[View]) -> Any:
    clips = [
        [_of_frame(found.get(index), placement) for index in row]
        for row, placement in zip(np.atleast_2d(indices).tolist(), _placements(views), strict=True)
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
