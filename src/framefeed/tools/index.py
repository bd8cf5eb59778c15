"""`index`: saves what opening a dataset and its videos would otherwise find out each time."""

from __future__ import annotations

import os
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from framefeed._support.job_pool import JobPool, worker_count
from framefeed.datasets import Dataset
from framefeed.datasets.opening import scan_dataset
from framefeed.datasets.saved.index_file import Tables
from framefeed.datasets.saved.index_paths import Request, leaves_folder, make_cache_folder, resolved
from framefeed.datasets.saved.index_writing import IndexJob, witnessed
from framefeed.datasets.saved.lookup import Found, find_indexes
from framefeed.errors import DatasetError, FramefeedError, OptionError, SourceError
from framefeed.sources import is_url
from framefeed.sources.locations import PathLike, as_patterns
from framefeed.sources.remote.urls import is_http
from framefeed.tools.progress import Progress, no_progress


@dataclass(frozen=True)
class IndexReport:
    """What `index` saved."""

    path: Path
    size_bytes: int
    num_samples: int
    num_videos: int
    """Those whose packet tables are saved. A video that samples share counts once."""
    num_reused: int
    """Of them, those that an earlier index still described."""
    unreadable: tuple[str, ...]
    """The error of each video that has no tables. Its sample stays in the dataset."""
    notes: tuple[str, ...]


def index(
    source: PathLike | Iterable[PathLike],
    *,
    subset: str | None = None,
    root: PathLike | None = None,
    beside: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> IndexReport:
    """Save the index of a dataset, which `open_dataset` then finds given the same arguments.

    Every new or changed video is read once. The index replaces an earlier one atomically.

    Args:
        source, subset, root: As for `open_dataset`.
        beside: Write it in the dataset's folder, to be shared, copied or uploaded with the data.
            By default it goes to the user's cache folder.
        workers: The processes that read videos. None is one for each core; 0 is the caller.
        executor: Runs the reading instead of those processes, for example on a cluster.

    Raises:
        DatasetError: The source is no dataset, or an encrypted one.
        SourceError: It is missing, or the index cannot be written.
    """
    workers = worker_count(workers)
    source = as_patterns(source)
    request = Request.of(source, root, subset)
    if beside and is_url(request.folder):
        raise OptionError(
            f"{request.name}: nothing is written to a URL. Keep the index in your cache, or "
            "index a local copy with beside=True and upload both."
        )
    progress("Listing", 0, None)
    found = list(find_indexes(request, []))
    scan = partial(_scan, source, subset, root, request, found)
    dataset, witnesses = witnessed(scan, request.folder, portable=beside)
    if dataset.encrypted:
        raise DatasetError(
            f"{request.name}: the dataset is encrypted, and an index would keep what it hides "
            "in the clear. Open it without one."
        )
    progress("Listing", 1, 1)

    path, count = request.beside if beside else request.cached, len(dataset)
    earlier = Tables([each.file for each in found], request.folder)
    job = IndexJob(request.folder, portable=beside, earlier=earlier)
    progress("Indexing", 0, count)
    with JobPool(executor, processes=workers) as pool:
        try:
            if not beside:
                make_cache_folder()
            advance = partial(_advance, progress, count)
            tally = job.write(path, dataset, witnesses, executor=pool.executor, advance=advance)
        except FramefeedError:
            raise
        except OSError as error:
            way_out = "Set FRAMEFEED_CACHE_DIR to another folder"
            if beside:
                way_out = "Your cache is used instead unless you pass beside=True"
            raise SourceError(f"{path}: cannot be written: {error.strerror}. {way_out}.") from error
    if beside:
        with suppress(OSError):
            os.unlink(request.cached)  # it would be found first
    notes = []
    if tally.unlisted_because:
        notes.append(f"The samples are listed at each opening, as {tally.unlisted_because}.")
    return IndexReport(
        path=Path(path),
        size_bytes=os.path.getsize(path),
        num_samples=count,
        num_videos=tally.videos,
        num_reused=tally.reused,
        unreadable=tuple(tally.failures),
        notes=tuple(notes),
    )


def _scan(
    source: str | list[str],
    subset: str | None,
    root: PathLike | None,
    request: Request,
    found: list[Found],
) -> Dataset:
    try:
        return scan_dataset(source, subset=subset, root=root)
    except (DatasetError, SourceError):
        # A web server need not list a pack's folder. Then only the pack's index names its shards.
        witnesses = [
            w for each in found if each.portable and each.is_own for w in each.file.witnesses
        ]
        paths = [w.path for w in witnesses if w.kind == "shard" and not leaves_folder(w.path)]
        if not (paths and is_http(request.folder)):
            raise
    dataset = scan_dataset([resolved(request.folder, path) for path in paths])
    dataset.listed_from = [*(dataset.listed_from or ()), request.beside]
    return dataset


def _advance(progress: Progress, total: int, done: int) -> None:
    progress("Indexing", done, total)
