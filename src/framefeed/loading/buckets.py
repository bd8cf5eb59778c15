"""`Buckets`: batches of clips that keep nearly their own aspect and length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed._support.arguments import check_dataset, positive, whole, whole_or_none
from framefeed.datasets import Sample
from framefeed.datasets.dataset import samples_of, with_methods
from framefeed.datasets.metadata_columns import MetadataColumns
from framefeed.errors import FrameNotFoundError, OptionError, OptionTypeError
from framefeed.loading.samplers import RandomClip
from framefeed.video.selection import TIME_SLACK

TOO_SHORT, UNREADABLE = -1, -2
"""They stand in for the number of a sample's bucket."""

_MAX_BUCKETS = 10_000
_FIT = np.dtype([("bucket", np.int16), ("cropped", np.float32)])


class Bucket(NamedTuple):
    """One shape of clip, and the sampler that chooses its frames."""

    frames: int
    size: tuple[int, int]
    sampler: RandomClip

    def check_filled(self, name: str, is_padding: NDArray[np.bool_]) -> None:
        if is_padding.any():
            raise FrameNotFoundError(
                f"{name}: too short for its bucket of {self.frames} frames. It has changed since "
                "the loader was made or it was indexed, or is shorter than the sample's first "
                "video. Run `framefeed index` again, or give the sample a time_range."
            )


@dataclass(frozen=True)
class BucketUse:
    """How many samples one bucket gets. `height` and `width` are in pixels."""

    frames: int
    height: int
    width: int
    num_samples: int
    cropped: float
    """The mean share of a picture's area that is cropped away, from 0 to 1."""


@dataclass(frozen=True)
class BucketReport:
    """What `Buckets.report` found. The lists of samples hold their positions in the dataset."""

    buckets: list[BucketUse]
    """All of them, the empty ones too, in the order of `sizes` and then of `frames`."""
    cropped: float
    """The mean share of a picture that is cropped away, over the samples that have a bucket."""
    too_short: list[int]
    unreadable: list[int]


@dataclass
class Buckets:
    """Shapes of clips, for `Loader(..., buckets=)`. Every batch has one of them, and no padding.

    A sample goes to the size nearest its aspect, and to the most frames that it can fill. Its clip
    starts at random, is resized to cover that size, and is cropped in the middle. A still is a clip
    of one frame. A sample that is too short for every bucket is left out, with a warning.

        buckets = Buckets([(480, 832), (640, 640), (832, 480)], frames=[1, 17, 49], fps=16)
        loader = Loader(dataset, buckets=buckets, batch_size=4)

    Args:
        sizes: Each (height, width) in pixels. Among sizes of one aspect, a sample gets the largest
            for which it need not be enlarged, or else the smallest.
        frames: The lengths of clips. Each makes a bucket with each size.
        fps: Take the frame on screen every `1 / fps` seconds. By default frames are consecutive.
        pixels_per_batch: A batch has as many samples as fit into this sum of frames x height x
            width. A `batch_size` above 1 then only limits their number.
    """

    sizes: Sequence[tuple[int, int]]
    frames: Sequence[int]
    _: KW_ONLY
    fps: float | None = None
    pixels_per_batch: int | None = None

    def __post_init__(self) -> None:
        self.sizes = list(dict.fromkeys(map(_checked_size, _listed("sizes", self.sizes))))
        self.frames = sorted({whole("frames", each) for each in _listed("frames", self.frames)})
        self.fps = None if self.fps is None else positive("fps", self.fps)
        self.pixels_per_batch = whole_or_none("pixels_per_batch", self.pixels_per_batch)
        whole("The number of buckets", len(self.sizes) * len(self.frames), 1, _MAX_BUCKETS)
        frames, (height, width) = self.frames[-1], max(self.sizes, key=np.prod)
        if (most := frames * height * width) > (self.pixels_per_batch or most):
            raise OptionError(
                f"pixels_per_batch={self.pixels_per_batch} has no room for one clip of {frames} "
                f"frames of {width}x{height}. Raise it to {most}, or take smaller buckets."
            )

    @cached_property
    def shapes(self) -> list[Bucket]:
        """Every bucket, by its number."""
        samplers = [RandomClip(frames, fps=self.fps) for frames in self.frames]
        return [Bucket(sampler.n, size, sampler) for size in self.sizes for sampler in samplers]

    def batch_sizes(self, batch_size: int) -> list[int]:
        """The samples in a full batch of each bucket, for a loader with that `batch_size`."""
        if (budget := self.pixels_per_batch) is None:
            return [batch_size] * len(self.shapes)
        fitting = [
            budget // (frames * height * width) for frames, (height, width), _ in self.shapes
        ]
        return fitting if batch_size == 1 else [min(each, batch_size) for each in fitting]

    def assign(self, columns: MetadataColumns) -> NDArray[np.int16]:
        """The number of the bucket for each row of a dataset's metadata."""
        lengths = self._lengths(columns)
        numbers = (self._sizes(columns) * len(self.frames) + lengths).astype(np.int16)
        numbers[lengths < 0] = TOO_SHORT
        numbers[~columns["readable"]] = UNREADABLE
        return numbers

    def _lengths(self, columns: MetadataColumns) -> NDArray[np.intp]:
        """Which of `frames` is the most that each sample fills, or -1."""
        frames, count = np.array(self.frames), columns["num_frames"]
        if self.fps is None:
            return frames.searchsorted(count, side="right") - 1
        # The last frame is taken at this time, with room for the sampler's slack and for rounding.
        last = (frames - 1) / self.fps + 2 * TIME_SLACK
        filled = last.searchsorted(np.where(count > 1, columns["duration_seconds"], 0))
        return np.asarray(np.maximum(filled, frames[0] == 1) - 1)

    def _sizes(self, columns: MetadataColumns) -> NDArray[np.intp]:
        """Which of `sizes` each sample gets: the one that crops least of it away."""
        heights, widths = columns["height"], columns["width"]
        by_area = sorted(enumerate(self.sizes), key=lambda each: each[1][0] * each[1][1])
        smallest = {width / height: at for at, (height, width) in reversed(by_area)}
        aspects = np.array(sorted(smallest))
        borders = np.sqrt(aspects[:-1] * aspects[1:])
        nearest = borders.searchsorted(widths / np.maximum(heights, 1))
        chosen = np.array([smallest[aspect] for aspect in aspects.tolist()])[nearest]
        for at, (height, width) in by_area:
            if at != smallest[width / height]:
                is_alike = aspects[nearest] == width / height
                chosen[is_alike & (heights >= height) & (widths >= width)] = at
        return chosen  # type: ignore[no-any-return]

    def report(self, dataset: Sequence[Sample], *, square_pixels: bool = False) -> BucketReport:
        """The count in each bucket, and the share of the picture that is cropped away.

        It decodes nothing. Of a mix, it counts each of `mix.samples` once, whatever the weights.
        Pass `square_pixels` as the loader has it.

            print(buckets.report(dataset).too_short)
        """
        return survey(dataset, self, square_pixels)[0]

    def _fit(self, columns: MetadataColumns) -> NDArray[Any]:
        fits = np.empty(len(columns["height"]), _FIT)
        fits["bucket"] = self.assign(columns)
        wanted = np.array([width / height for height, width in self.sizes])[self._sizes(columns)]
        own = np.maximum(columns["width"], 1) / np.maximum(columns["height"], 1)
        fits["cropped"] = 1 - np.minimum(own / wanted, wanted / own)
        return fits


def survey(
    dataset: Sequence[Sample], buckets: Buckets, square_pixels: bool = False
) -> tuple[BucketReport, NDArray[np.int16]]:
    """`Buckets.report`, and the number of each sample's bucket."""
    check_dataset(dataset)
    samples = with_methods(samples_of(dataset))
    is_wanted = np.ones(len(samples), bool)
    fits = samples.map_metadata(buckets._fit, is_wanted, square_pixels=square_pixels)
    numbers, placed = fits["bucket"], fits[fits["bucket"] >= 0]
    counts = np.bincount(placed["bucket"], minlength=len(buckets.shapes)).tolist()
    sums = np.bincount(placed["bucket"], placed["cropped"], len(buckets.shapes)).tolist()
    report = BucketReport(
        [
            BucketUse(bucket.frames, *bucket.size, count, cropped / max(count, 1))
            for bucket, count, cropped in zip(buckets.shapes, counts, sums, strict=True)
        ],
        sum(sums) / max(len(placed), 1),
        np.flatnonzero(numbers == TOO_SHORT).tolist(),
        np.flatnonzero(numbers == UNREADABLE).tolist(),
    )
    return report, numbers


def _listed(option: str, given: Any) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise OptionError(f"{option}={given!r} is empty. Give at least one.")
    return values


def _checked_size(size: Any) -> tuple[int, int]:
    try:
        height, width = size
    except (TypeError, ValueError):
        raise OptionTypeError(
            f"Each of sizes must be (height, width), as in [(480, 832), (640, 640)], not {size!r}."
        ) from None
    return whole("A bucket's height", height), whole("A bucket's width", width)
