"""`index`: saves what opening a dataset and its videos would otherwise find out each time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from framefeed._support.job_pool import JobPool, worker_count
from framefeed.datasets import Dataset
from framefeed.datasets.dataset import recorded_warnings
from framefeed.datasets.opening import scan_dataset
from framefeed.datasets.saved.index_file import SavedTables
from framefeed.datasets.saved.index_paths import (
    DatasetArguments,
    leaves_folder,
    make_cache_folder,
    resolved,
)
from framefeed.datasets.saved.index_writing import IndexJob, scan_with_dependencies
from framefeed.datasets.saved.lookup import FoundIndex, find_indexes
from framefeed.errors import DatasetError, FramefeedError, OptionError, OptionTypeError, SourceError
from framefeed.sources import is_url
from framefeed.sources.locations import PathLike, as_patterns
from framefeed.sources.remote.urls import is_http
from framefeed.tools.inputs import is_table, reported
from framefeed.tools.progress import Progress, no_progress
from framefeed.video.images.image_sequence import ImageSequence


@dataclass(frozen=True)
class IndexReport:
    """What `index` saved."""

    path: Path
    size_bytes: int
    num_samples: int
    num_videos: int
    """How many videos have their packet tables saved. A video that samples share counts once."""
    num_reused: int
    """How many of those an earlier index still described, so that they were not read."""
    unreadable: tuple[str, ...]
    """The error of each video that has no tables. Its sample stays in the dataset."""
    notes: tuple[str, ...]


def index(
    source: PathLike | Iterable[PathLike],
    *,
    subset: str | None = None,
    root: PathLike | None = None,
    columns: Mapping[str, str | int | None] | None = None,
    images: bool = False,
    beside: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> IndexReport:
    """Save the index of a dataset, which `open_dataset` then finds given the same arguments.

    Every new or changed video is read once. The index replaces an earlier one atomically.

        index("videos")
        dataset = open_dataset("videos")  # reads the index, and opens no video

    Args:
        source, subset, root, columns, images: As for `open_dataset`.
        beside: Write it in the dataset's folder, to be shared, copied or uploaded with the data.
            By default it goes to the user's cache folder.
        workers: The processes that read videos. None is one for each core; 0 is the caller.
        executor: Runs the reading instead of those processes, for example on a cluster.

    Raises:
        DatasetError: The source is no dataset, or an encrypted one.
        SourceError: It is missing, or the index cannot be written.
    """
    workers = worker_count(workers)
    if is_table(source):
        raise OptionTypeError(
            "A table in memory has no place under which its index could be found again. Save it "
            "as Parquet or CSV, and index that file."
        )
    if isinstance(source, ImageSequence):
        raise OptionTypeError(f"{source.name}: an ImageSequence needs no index. Use it as it is.")
    source = as_patterns(source)
    arguments = DatasetArguments.of(source, root, subset, columns, images)
    if beside and is_url(arguments.folder):
        raise OptionError(
            f"{arguments.name}: nothing is written to a URL. Keep the index in your cache, or "
            "index a local copy with beside=True and upload both."
        )
    progress("Listing", 0, None)
    found = list(find_indexes(arguments, []))
    options: dict[str, Any] = {"subset": subset, "root": root, "columns": columns, "images": images}
    scan = partial(_scan, partial(scan_dataset, source, **options), arguments, found)
    with recorded_warnings() as warnings:
        dataset, dependencies = scan_with_dependencies(scan, arguments.folder, portable=beside)
    if dataset.encrypted:
        raise DatasetError(
            f"{arguments.name}: the dataset is encrypted, and an index would keep what it hides "
            "in the clear. Open it without one."
        )
    progress("Listing", 1, 1)
    reported(dataset)

    path, count = arguments.beside if beside else arguments.cached, len(dataset)
    earlier = SavedTables([each.file for each in found], arguments.folder)
    job = IndexJob(
        arguments.folder, portable=beside, earlier=earlier, warnings=list(dict.fromkeys(warnings))
    )

    def advance(done: int) -> None:
        progress("Indexing", done, count)

    advance(0)
    with JobPool(executor, processes=workers) as pool:
        try:
            if not beside:
                make_cache_folder()
            counts = job.write(path, dataset, dependencies, executor=pool.executor, advance=advance)
        except FramefeedError:
            raise
        except OSError as error:
            way_out = "Set FRAMEFEED_CACHE_DIR to another folder"
            if beside:
                way_out = "Your cache is used instead unless you pass beside=True"
            raise SourceError(f"{path}: cannot be written: {error.strerror}. {way_out}.") from error
    if beside:
        with suppress(OSError):
            os.unlink(arguments.cached)  # it would be found first
    notes = []
    if counts.unlisted_because:
        notes.append(f"The samples are listed at each opening, as {counts.unlisted_because}.")
    return IndexReport(
        path=Path(path),
        size_bytes=os.path.getsize(path),
        num_samples=count,
        num_videos=counts.videos,
        num_reused=counts.reused,
        unreadable=tuple(counts.failures),
        notes=tuple(notes),
    )


def _scan(
    scan: Callable[[], Dataset], arguments: DatasetArguments, found: list[FoundIndex]
) -> Dataset:
    try:
        return scan()
    except (DatasetError, SourceError):
        # A web server need not list a pack's folder. Then only the pack's index names its shards.
        own = (each.file for each in found if each.portable and each.is_own)
        shards = (each.path for file in own for each in file.dependencies if each.kind == "shard")
        paths = [path for path in shards if not leaves_folder(path)]
        if not (paths and is_http(arguments.folder)):
            raise
    dataset = scan_dataset([resolved(arguments.folder, path) for path in paths])
    dataset.listed_from = [*(dataset.listed_from or ()), arguments.beside]
    return dataset
