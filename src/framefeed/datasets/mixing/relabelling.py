"""Gives a sample the labels that its classes have in a mix."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from framefeed.annotations import Annotation, Timeline
from framefeed.datasets.sample import Sample


def is_class_number(label: Any) -> bool:
    return isinstance(label, numbers.Integral) and not isinstance(label, bool)


def relabelled(sample: Sample, labels: Sequence[int]) -> Sample:
    """A copy that has `labels[n]` for each label `n`, in its annotations too."""
    new = copy.copy(sample)
    new.label = _relabelled(sample.label, labels)
    if len(sample.annotations):
        new.annotations = _in_annotations(sample.annotations, labels)
    if sample.timeline is not None:
        new.timeline = RelabelledTimeline(sample.timeline, labels)
    return new


@dataclass(frozen=True)
class RelabelledTimeline:
    timeline: Timeline
    labels: Sequence[int]

    def get(self, frame: int, /) -> Any:
        return _in_annotations(self.timeline.get(frame), self.labels)


def _relabelled(label: Any, labels: Sequence[int]) -> Any:
    if isinstance(label, list | tuple):
        return type(label)(_relabelled(each, labels) for each in label)
    if isinstance(label, np.ndarray) and label.ndim == 0:
        label = label.item()
    return labels[label] if is_class_number(label) and 0 <= label < len(labels) else label


def _in_annotations(annotations: Any, labels: Sequence[int]) -> Any:
    if isinstance(annotations, Mapping):
        return {name: _in_annotations(each, labels) for name, each in annotations.items()}
    if isinstance(annotations, list | tuple):
        return [_in_annotations(each, labels) for each in annotations]
    if not (isinstance(annotations, Annotation) and hasattr(annotations, "label")):
        return annotations
    new: Any = copy.copy(annotations)
    new.label = _relabelled(new.label, labels)
    return new
