"""What a batch holds of a sample's annotations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets import Sample
from framefeed.loading.transforms import View


def output_annotations(
    sample: Sample,
    frame_indices: Mapping[str | None, NDArray[np.int64]],
    views: Mapping[str | None, Sequence[View]],
) -> Any:
    """The sample's entry in `batch.annotations`. It runs in the worker.

    Both mappings are by video name, which is None for a single video. Indices count in the whole
    video and are shaped (T,) with one view, or (views, T) with a view for each row.
    """
    return sample.annotations
