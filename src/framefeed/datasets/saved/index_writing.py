"""Saves the index of a dataset, or of a pack shard by shard."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from framefeed._support.job_pool import JobPool
from framefeed.datasets.dataset import Dataset
from framefeed.datasets.fingerprints import PROBES, checksum_of_names
from framefeed.datasets.formats.pack.packed_robot import RobotNote, joined
from framefeed.datasets.formats.shards import ShardDataset
from framefeed.datasets.formats.shards.grouping import is_shard_name
from framefeed.datasets.sample import Sample
from framefeed.datasets.saved.checksums import NO_VERSION, changed_since
from framefeed.datasets.saved.dependencies import (
    Dependency,
    DependencyTracker,
    map_all,
    pack_dependency,
)
from framefeed.datasets.saved.index_file import (
    EXTENDED_VERSION,
    LISTING_RULES,
    IndexFile,
    IndexWriter,
    SavedTables,
    video_key,
)
from framefeed.datasets.saved.index_paths import INDEX_NAME
from framefeed.datasets.saved.sample_rows import RowEncoder, UnlistableError
from framefeed.datasets.saved.saved_metadata import MetadataCollector
from framefeed.datasets.saved.video_indexing import IndexingTask, VideoToIndex, run_tasks
from framefeed.errors import DatasetError, FramefeedError
from framefeed.sources import Source, is_url

_LISTING_ATTEMPTS = 3
_MAX_VIDEOS_PER_TASK = 32
_LEAST_TASKS = 256  # where there are that many samples, so that long videos are spread well
_MAX_SAMPLES_PER_TASK = 10_000
_SAMPLES_AT_ONCE = 128


@dataclass
class IndexSummary:
    """How many videos an index holds, and what could not go into it."""

    videos: int = 0
    reused: int = 0
    failures: list[str] = field(default_factory=list)
    unlisted_because: str | None = None


def scan_with_dependencies(
    scan: Callable[[], Dataset], folder: str, *, portable: bool
) -> tuple[Dataset, list[Dependency] | None]:
    """A fresh listing and its dependencies, which are None if unknown or still changing.

    They can only be recorded after the listing. So that a file added in between does not go
    unseen, a listing that rests on anything recent is repeated until two agree.
    """
    earlier = None
    for _ in range(_LISTING_ATTEMPTS):
        started = time.time_ns()
        dataset = scan()
        listed_from = dataset.listed_from
        if listed_from is None:
            break
        tracker = DependencyTracker(folder, portable=portable)
        are_shards = len(dataset) > 0 and dataset.archive_entry(0) is not None
        dependencies = tracker.record(listed_from, are_shards=are_shards)
        state = [(each.path, each.content) for each in dependencies]
        # Shards are slow to list twice, and each sample knows the version that it was found in.
        doubtful = list(filter(os.path.isdir, listed_from)) if are_shards else listed_from
        is_settled = all(_is_older(location, started) for location in doubtful)
        is_settled &= set(filter(is_shard_name, tracker.matches)) <= set(listed_from)
        if is_settled or state == earlier:
            return dataset, dependencies
        earlier = state
    return dataset, None


def _is_older(location: str, moment_ns: int) -> bool:
    try:
        return not changed_since(os.stat(location), moment_ns)
    except OSError:
        return False


@dataclass
class IndexJob:
    """Writes one index. Paths in it are relative to `folder`.

    Args:
        portable: Whether it lies with the data, and so must name nothing outside `folder`.
        for_pack: Whether its bytes must depend on the shards alone, in every run and release. It
            then holds no file times and no metadata.
        warnings: Those that listing the dataset gave.
        earlier: Tables to reuse where they still describe their videos.
    """

    folder: str
    portable: bool
    for_pack: bool = False
    warnings: Sequence[str] = ()
    earlier: SavedTables | None = None
    _summary: IndexSummary = field(default_factory=IndexSummary)
    _rows: RowEncoder | None = None
    _seen: set[int] = field(default_factory=set)

    def write(
        self,
        path: str,
        dataset: Dataset,
        dependencies: list[Dependency] | None,
        *,
        executor: Executor | None = None,
        advance: Callable[[int], object] = int,
    ) -> IndexSummary:
        """Write the index at `path`. `advance` is told how many samples are done."""
        summary, collector = self._summary, MetadataCollector(self.folder)
        try:
            if dataset.listed_from is None:
                raise UnlistableError("an index cannot hold those of this format")
            if dependencies is None:
                raise UnlistableError("their files kept changing meanwhile")
            self._rows = RowEncoder(self.folder, dependencies, portable=self.portable)
        except UnlistableError as reason:
            summary.unlisted_because = str(reason)
        with IndexWriter(path) as writer, JobPool(executor) as pool:
            for results, done in run_tasks(self._tasks(dataset, writer, collector), pool):
                for result in results:
                    if result.failure is None:
                        writer.add_video(result.key, result.record)
                        summary.videos += 1
                        summary.reused += result.reused
                    else:
                        summary.failures.append(result.failure)
                advance(done)
            if self._rows is None:
                dependencies = None
            elif dependencies and self.for_pack:
                dependencies = [
                    each._replace(version=NO_VERSION, fingerprint=None) for each in dependencies
                ]
            has_metadata = self._rows is not None and not self.for_pack
            robot = dataset.robot if isinstance(dataset, ShardDataset) else None
            writer.save(
                dataset.classes,
                dependencies,
                shares_videos=dataset.shares_videos,
                notes=_robot_entry(robot) | ({} if self.for_pack else self._notes(dataset)),
                metadata=collector.arrays(len(dataset), writer) if has_metadata else None,
            )
        return summary

    def _notes(self, dataset: Dataset) -> dict[str, Any]:
        if self._rows is None:
            return {}
        names = {}
        if len(dataset) > PROBES:  # too many for a loader to go through when it saves its state
            names["names_checksum"] = checksum_of_names(dataset.sample_name, range(len(dataset)))
        is_mistimed = self.portable and self.earlier is not None and self.earlier.is_mistimed
        return {
            **names,
            **({"first_release": True} if is_mistimed else {}),
            **({"version": EXTENDED_VERSION} if self._rows.is_extended else {}),
            "rules": LISTING_RULES,
            "recognised": dataset.recognised,
            "warnings": [each.replace(self.folder, "\0") for each in self.warnings],
        }

    def _tasks(
        self, dataset: Dataset, writer: IndexWriter, collector: MetadataCollector
    ) -> Iterator[IndexingTask]:
        threaded = dataset.reads_to_make_samples and is_url(self.folder)
        count = len(dataset)
        per_task = min(count // _LEAST_TASKS + 1, _MAX_VIDEOS_PER_TASK)
        videos: list[VideoToIndex] = []
        for start in range(0, count, _SAMPLES_AT_ONCE):
            positions = list(range(start, min(start + _SAMPLES_AT_ONCE, count)))
            samples = map_all(partial(self._prepare, dataset), positions, threaded=threaded)
            for done, (row, sample, sources) in enumerate(samples, start + 1):
                keyed = [(video_key(self.folder, source), source) for source in sources]
                if row is not None:
                    writer.add_sample(row)
                    if sample is not None and keyed:
                        collector.add_sample(done - 1, sample, keyed)
                videos += self._unseen(keyed)
                if len(videos) >= per_task or done == count or done % _MAX_SAMPLES_PER_TASK == 0:
                    yield IndexingTask(videos, done)
                    videos = []

    def _prepare(
        self, dataset: Dataset, position: int
    ) -> tuple[bytes | None, Sample | None, list[Source]]:
        """A sample's row, if the samples can be saved, the sample, and its videos."""
        row, sample, sources = None, None, []
        try:
            sample = dataset[position]
            if sample.video is not None:
                sources = [sample.open_source(name) for name in sample.video_names]
        except FramefeedError as error:
            self._summary.failures.append(str(error))
        if (rows := self._rows) is not None:
            try:
                row = rows.encode(dataset, position, sample)
            except UnlistableError as reason:
                self._rows, self._summary.unlisted_because = None, str(reason)
        return row, sample, sources

    def _unseen(self, keyed: list[tuple[int | None, Source]]) -> Iterator[VideoToIndex]:
        for key, source in keyed:
            if key is not None and key not in self._seen:
                self._seen.add(key)
                records = self.earlier.records(source) if self.earlier else ()
                earlier = [bytes(record.data) for record in records]
                yield VideoToIndex(key, source, earlier, self.for_pack)


def _robot_entry(note: RobotNote | None) -> dict[str, Any]:
    return {} if note is None else {"robot": note}


def save_part(shard: str, part: str) -> None:
    """Index one finished shard of a pack, under its final name, into the file `part`."""
    shard = os.path.abspath(shard)
    folder = os.path.dirname(shard)
    dataset = ShardDataset([shard], shard)
    dataset.listed_from = [shard]
    dependencies = DependencyTracker(folder, portable=True).record([shard], are_shards=True)
    job = IndexJob(folder, portable=True, for_pack=True)
    if reason := job.write(part, dataset, dependencies).unlisted_because:
        raise DatasetError(f"{shard}: its samples cannot be indexed, as {reason}.")


def merge_parts(parts: Sequence[str], folder: str) -> str:
    """Join the parts of a pack's shards, in order, into its index, and return that file's path.

    Its bytes depend on those of the shards alone.
    """
    path = os.path.join(os.path.abspath(folder), INDEX_NAME)
    classes: list[str] = []
    shards: list[Dependency] = []
    robots = []
    shares_videos = False
    with IndexWriter(path) as writer:
        for part in map(IndexFile, parts):
            if shards and part.classes != classes:
                raise DatasetError(f"{part.path}: its classes differ from those of earlier shards.")
            classes = part.classes
            shards += part.dependencies
            robots.append(part.robot)
            shares_videos |= part.shares_videos
            for row in range(len(part.samples)):
                writer.add_sample(part.verified(part.samples[row]))
            for key, record in part.videos():
                writer.add_video(key, part.verified(record))
        dependencies = [pack_dependency(each.path for each in shards), *shards]
        notes = _robot_entry(joined(robots))
        writer.save(classes, dependencies, shares_videos=shares_videos, notes=notes)
    return path
