"""`sheet`: a picture of a video, or of what a loader delivers."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from framefeed._support.arguments import whole
from framefeed.datasets import Sample
from framefeed.datasets.dataset import describe
from framefeed.errors import DatasetError, OptionError, OptionTypeError
from framefeed.limits import PICTURE_PIXELS
from framefeed.loading import Batch, BucketReport, Buckets, Loader, Resize
from framefeed.packing.files import write_output
from framefeed.tools.inputs import (
    Data,
    PathLike,
    ReportingLoader,
    as_dataset,
    is_table,
    refuse_options,
)
from framefeed.tools.progress import Progress, no_progress
from framefeed.video import VideoDecoder

if TYPE_CHECKING:
    from framefeed.preview.sheets import Strip

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
_MAX_SKIPPED = 100
_PER_ROW = 6


@dataclass(frozen=True)
class SheetReport:
    """What `sheet` drew. `width` and `height` are the picture's, in pixels."""

    picture: Path
    width: int
    height: int
    titles: list[str]
    """The title of each clip on the sheet."""
    frame_indices: list[list[int]]
    """The frames shown of each clip."""
    skipped: list[str]
    """The error of each sample of a dataset that was passed over."""
    captions: list[str] = field(default_factory=list)
    """The caption of each clip, which is empty where its sample has none."""
    buckets: BucketReport | None = None
    """What the buckets do to the whole dataset, if any were given."""


def sheet(
    source: Data | bytes | VideoDecoder | Batch,
    out: PathLike,
    *,
    frames: int | None = None,
    columns: int | Mapping[str, str | int | None] = _PER_ROW,
    per_row: int | None = None,
    size: int = 224,
    samples: int = 6,
    seed: int = 0,
    decrypt: bool = False,
    buckets: Buckets | None = None,
    progress: Progress = no_progress,
    **dataset_options: Any,
) -> SheetReport:
    """Save a labelled contact sheet of a video, a batch, or random samples of a dataset.

    Annotations and captions are drawn. A `Batch` shows what the model is fed, less any
    normalisation.

        sheet("clip.mp4", "clip.png")
        sheet(next(iter(loader)), "batch.png")

    Args:
        source: A video's path, bytes or decoder; a `Batch`; what `open_dataset` takes, with its
            options; or any sequence of samples.
        out: A .png, .jpg or .webp file, which is replaced if it exists.
        frames: How many evenly spread frames to show: by default four rows of a video, and one
            row of each clip.
        columns: A dict is the `columns` of `open_dataset`, and a number is `per_row`.
        per_row: How many frames stand in a row; by default six.
        size: The longer side of each frame, in pixels.
        samples, seed: How many of a dataset's samples are shown, and which.
        decrypt: Allows a plain picture of an encrypted dataset.
        buckets: Shows one sample of each bucket instead, as a loader cuts it, under the number of
            samples in that bucket and the share of their picture that is cropped away.
        progress: Called with the name of a stage, how much of it is done, and its total.
    """
    from framefeed.preview.bucket_strips import bucket_strips
    from framefeed.preview.sheets import draw_sheet
    from framefeed.preview.strips import batch_strips, video_strip

    out = Path(out).expanduser()
    if out.suffix.lower() not in _FORMATS:
        raise OptionError(f"{out}: a sheet's name must end in one of {', '.join(_FORMATS)}.")
    for each in source if isinstance(source, list | tuple) else [source]:
        if isinstance(each, str | Path) and Path(each).expanduser().resolve() == out.resolve():
            raise OptionError(f"{out}: this is the source itself. Choose another name.")
    if columns is None or isinstance(columns, Mapping):
        dataset_options["columns"], columns = columns, _PER_ROW
    columns = whole("columns", columns) if per_row is None else whole("per_row", per_row)
    size = whole("size", size)
    of_clip = columns if frames is None else whole("frames", frames)
    of_video = frames or 4 * columns
    PICTURE_PIXELS.check(size * size * of_clip, str(out), "one row of the sheet")
    strips: list[Strip] = []
    skipped: list[str] = []
    pixels, bucket_report = 0, None

    def add(more: Iterable[Strip]) -> None:
        nonlocal pixels
        for strip in more:
            strips.append(strip)
            pixels += sum(cell.picture.width * cell.picture.height for cell in strip.cells)
            PICTURE_PIXELS.check(pixels, str(out), "the start of the sheet alone")

    if isinstance(source, Loader) or (hasattr(source, "__array__") and not is_table(source)):
        raise OptionTypeError(
            f"{out}: a {type(source).__name__} cannot be drawn. Pass a batch, such as "
            "next(iter(loader)), a video or a dataset."
        )
    if isinstance(source, Batch | VideoDecoder):
        refuse_options(dataset_options | {"buckets": buckets})
    if isinstance(source, Batch):
        add(batch_strips(source, frames=of_clip, side=size))
    elif isinstance(source, VideoDecoder):
        add([video_strip(source, frames=of_video, side=size, progress=progress)])
    else:
        in_memory = isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read")
        dataset = as_dataset(Sample(cast(Any, source)) if in_memory else source, dataset_options)
        if describe(dataset).encrypted and not decrypt:
            raise OptionError(
                f"{out}: a sheet would store part of an encrypted dataset in the clear. If that "
                "is intended, pass decrypt=True."
            )
        if buckets is not None:
            shown, bucket_report = bucket_strips(
                dataset, buckets, skipped, frames=of_clip, side=size, seed=seed
            )
            add(shown)
        elif _is_bare_video(dataset):
            with dataset[0].open() as video:
                add([video_strip(video, frames=of_video, side=size, progress=progress)])
        else:
            count = min(whole("samples", samples), len(dataset))
            for done, batch in enumerate(_batches(dataset, of_clip, size, seed, skipped), 1):
                add(batch_strips(batch, frames=of_clip, side=size))
                progress("Reading samples", done, count)
                if done == count:
                    break
    if not strips:
        cause = f"no sample tried can be read. The first error was: {skipped[0]}" if skipped else ""
        cause = cause or "no sample has a bucket." * bool(buckets)
        raise DatasetError(f"{out}: nothing to draw, as {cause or 'there are no samples.'}")

    picture, encoded = draw_sheet(strips, columns), io.BytesIO()
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        picture.save(encoded, _FORMATS[out.suffix.lower()], quality=90)
        write_output(out, encoded.getvalue())
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise OptionError(f"{out}: cannot be written: {cause}. Choose another name.") from error
    indices = [[cell.frame_index for cell in strip.cells] for strip in strips]
    titles, captions = [strip.title for strip in strips], [strip.caption for strip in strips]
    return SheetReport(out, *picture.size, titles, indices, skipped, captions, bucket_report)


def _is_bare_video(dataset: Sequence[Sample]) -> bool:
    """Whether there is nothing to show but one whole video."""
    if len(dataset) != 1:
        return False
    from framefeed.preview.captions import caption_of

    only = dataset[0]
    is_part = only.frame_range or only.time_range
    is_described = only.label is not None or len(only.annotations) or caption_of(only.fields)
    return only.video_names == [None] and not (is_part or is_described)


def _batches(
    dataset: Sequence[Sample], frames: int, side: int, seed: int, skipped: list[str]
) -> Iterator[Batch]:
    """Readable samples in a shuffled order, each alone, so that they need not be alike."""
    from framefeed.preview.sheets import fitted, spread

    with ReportingLoader(
        dataset,
        lambda timestamps, rng: spread(len(timestamps), frames),
        transform=[Resize(lambda video: fitted(video.height, video.width, side))],
        seed=seed,
        workers=0,
        world_size=1,
        on_error="skip",
    ) as loader:
        for batch in loader:
            skipped[:] = [each.error for each in loader.skipped]
            if len(batch):
                yield batch
            elif len(skipped) >= _MAX_SKIPPED:
                return
