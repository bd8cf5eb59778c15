"""Which transforms and pixel options each of a sample's videos gets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from framefeed.datasets import Sample
from framefeed.datasets.episodes.depth_coding import DepthCoding
from framefeed.loading.reading.after_decoding import AfterDecoding
from framefeed.loading.reading.episode_rows import check_names
from framefeed.loading.reading.result import Name
from framefeed.loading.transforms import Pipeline
from framefeed.pixels import Pixels


class VideoSteps(NamedTuple):
    """All that is done to one video's frames."""

    pipeline: Pipeline
    after: AfterDecoding
    depth: DepthCoding | None = None

    def check_annotations(self, sample: Sample, name: Name, annotations: Any) -> None:
        """Refuse to move this video's pixels from under shapes that are on it."""
        is_by_name = isinstance(annotations, Mapping) and annotations.keys() <= {
            *sample.video_names
        }
        self.after.check_annotations(sample, annotations.get(name) if is_by_name else annotations)


class CameraSteps:
    """`transform=`, which is for all videos, or a dict by name. `options` are `AfterDecoding`'s.

    A depth camera gives one channel of float32, and gets only a transform that names it.
    """

    def __init__(self, transform: Any, **options: Any) -> None:
        is_named = isinstance(transform, Mapping)
        self._options = options
        self._shared = self._steps(Pipeline.of(None if is_named else transform))
        named = transform if is_named else {}
        self._named = {name: self._steps(Pipeline.of(each)) for name, each in named.items()}
        self._depths: dict[Name, VideoSteps] = {}
        self.pixels = self._shared.after.result
        """What describes the finished clips of a video that no transform names."""
        self.has_functions = any(
            each.pipeline.functions for each in (self._shared, *self._named.values())
        )

    def _steps(self, pipeline: Pipeline, **changes: Any) -> VideoSteps:
        return VideoSteps(pipeline, AfterDecoding(pipeline, **self._options | changes))

    @property
    def pixels_by_name(self) -> dict[str, Pixels]:
        return {name: steps.after.result for name, steps in self._named.items()}

    def check(self, sample: Sample) -> None:
        """Refuse a name that is not one of the sample's videos."""
        if self._named:
            check_names("transform", self._named, sample.video_names, sample)

    def of(self, sample: Sample, name: Name) -> VideoSteps:
        if (coding := sample.depth_coding(name)) is None:
            return self._named.get(name, self._shared)
        if name not in self._depths:
            pipeline = self._named[name].pipeline if name in self._named else Pipeline.of(None)
            steps = self._depths[name] = self._steps(pipeline, color="gray", dtype="float32")
            steps.after.decoded = steps.after.decoded._replace(dtype="float32")
        return self._depths[name]._replace(depth=coding)
