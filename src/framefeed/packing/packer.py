"""Feeds videos to the workers, and gathers their results into shards."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing

from framefeed._support.jobs import ProcessExecutor, TaskLostError
from framefeed._support.mapping import ordered_map
from framefeed.annotations.fitting import check_picture
from framefeed.datasets import Sample
from framefeed.errors import DatasetError
from framefeed.packing import staging
from framefeed.packing.files import partial_file
from framefeed.packing.manifest import ShardRecord, shard_name
from framefeed.packing.pack_folder import PackFolder
from framefeed.packing.plan import Entry, Unit, Video, digest_of
from framefeed.packing.shard_writer import Ready, ShardWriter, problem_of
from framefeed.packing.staging import Settings, Staged, Task
from framefeed.pixels import Geometry
from framefeed.sources import BufferSource
from framefeed.sources.local import FileObjectSource


class PackWarning(UserWarning):
    """Something of a video does not survive in the pack."""


class Packer:
    """Writes the shards that a folder lacks. Nothing that it writes depends on the workers."""

    def __init__(
        self,
        dataset: Sequence[Sample],
        units: list[Unit],
        folder: PackFolder,
        settings: Settings,
        progress: Callable[[str, float, float | None], None],
    ) -> None:
        self._dataset, self._folder, self._settings = dataset, folder, settings
        self._progress = progress
        self._ready: dict[Video, Ready] = {}
        self._executor: Executor | None = None
        self._indexing: dict[int, Future[None]] = {}  # by shard number
        self._warned: set[str] = set()
        self._missing: dict[int, list[Unit]] = {}  # of recorded shards, by number
        start = 0
        for number, record in enumerate(folder.manifest.shards):
            if not folder.has(record):
                self._missing[number] = units[start : start + record.units]
            start += record.units
        self._new = units[start:]
        self.kept_shards = len(folder.manifest.shards) - len(self._missing)

    def run(self, shard_bytes: int, workers: int, executor: Executor | None) -> None:
        folder = self._folder
        if folder.is_finished and not (self._missing or self._new):
            return
        folder.begin(self._missing)
        with ExitStack() as stack:
            if executor is None and workers:
                executor = stack.enter_context(ProcessExecutor(workers))
            self._executor = executor
            stack.callback(lambda: [each.cancel() for each in self._indexing.values()])
            units = [unit for each in (*self._missing.values(), self._new) for unit in each]
            results = stack.enter_context(closing(_stage_all(executor, self._tasks(units))))
            sizes = self._gather(units, results)
            for number, own in self._missing.items():
                for _ in own:
                    next(sizes)
                self._write(number, own)
            self._write_new(sizes, shard_bytes)
            self._finish_indexing()
        folder.finish()

    def _tasks(self, units: list[Unit]) -> Iterator[Task]:
        for unit in units:
            for video, (position, name) in unit.videos().items():
                source = self._dataset[position].open_source(name)
                if isinstance(source, FileObjectSource):  # it cannot travel to another process
                    source = BufferSource(source.read(0, source.size), source.name)
                path = staging.staged_path(self._folder.work, video, self._settings)
                yield Task(source, path, self._settings)

    def _gather(
        self, units: list[Unit], results: Iterator[tuple[Staged, bytes | None]]
    ) -> Generator[int, None, None]:
        """Wait for each unit's videos in turn, and yield the bytes that it will add to a shard."""
        stage = "Transcoding" if self._settings.transcode else "Copying"
        done, total = 0, sum(video.size for unit in units for video in unit.videos())
        self._progress(stage, done, total)
        for unit in units:
            for video in unit.videos():
                staged, data = next(results)
                path = staging.staged_path(self._folder.work, video, self._settings)
                staging.keep(path, staged, data)
                self._ready[video] = Ready(staged, path)
                self._warn(staged, video)
                done += video.size
                self._progress(stage, done, total)
            unit.entries = list(map(self._fitted, unit.entries))
            packed = (each for each in unit.entries if not problem_of(each, self._ready))
            videos = {video for entry in packed for video in entry.videos.values()}
            yield sum(self._ready[video].staged.bytes for video in videos)

    def _fitted(self, entry: Entry) -> Entry:
        """A pack does not keep the sizes by which a loader knows shapes of another picture."""
        if entry.is_annotated and not problem_of(entry, self._ready):
            sample = self._dataset[entry.position]
            for video in entry.videos.values():
                staged = self._ready[video].staged
                geometry = Geometry(*staged.source_size, staged.source_rotation)
                try:
                    check_picture(sample, video.name, geometry)
                except DatasetError as error:
                    return entry._replace(problem=str(error))
        return entry

    def _warn(self, staged: Staged, video: Video) -> None:
        """At once, so that a long run can be stopped."""
        for loss in staged.losses:
            if loss not in self._warned:
                self._warned.add(loss)
                warnings.warn(f"{video.name}: {loss}.", PackWarning, stacklevel=6)

    def _write_new(self, sizes: Iterator[int], shard_bytes: int) -> None:
        shards = self._folder.manifest.shards
        units: list[Unit] = []
        filled = 0
        for unit, size in zip(self._new, sizes, strict=True):
            if filled and size and filled + size > shard_bytes:
                self._write(len(shards), units)
                units, filled = [], 0
            units.append(unit)
            filled += size
        if filled:
            self._write(len(shards), units)
        elif units and shards:  # nothing but unreadable samples has been added to the source
            self._report_only(units)
        elif units:
            self._folder.abandon()
            raise DatasetError(
                f"None of the {len(self._dataset):,} samples can be packed. The first: "
                f"{problem_of(units[0].entries[0], self._ready)}"
            )

    def _left_out(self, units: list[Unit]) -> list[tuple[int, str | None, str]]:
        return [
            (entry.position, None if entry.key is None else str(entry.key), problem)
            for unit in units
            for entry in unit.entries
            if (problem := problem_of(entry, self._ready))
        ]

    def _report_only(self, units: list[Unit]) -> None:
        """They go in the report, but not on record: the next run tries them again."""
        self._folder.manifest.shards[-1].left_out += self._left_out(units)

    def _write(self, number: int, units: list[Unit]) -> None:
        folder = self._folder
        record = ShardRecord(shard_name(number), len(units), digest_of(units))
        record.left_out = self._left_out(units)
        entries = (entry for unit in units for entry in unit.entries)
        with partial_file(folder.work) as path:
            with path.open("wb") as file:
                writer = ShardWriter(file, record, folder.manifest.classes, self._ready)
                for entry in sorted(entries, key=lambda each: each.position):
                    if not problem_of(entry, self._ready):
                        writer.add(entry, self._dataset[entry.position])
                writer.close()
            folder.add(number, record, path)
        for unit in units:
            for video in unit.videos():
                staging.discard(self._ready.pop(video).path)
        if self._executor is not None:
            self._indexing[number] = self._executor.submit(folder.indexing(record))

    def _finish_indexing(self) -> None:
        """What a worker has not done, for whatever reason, is done here."""
        shards = self._folder.manifest.shards
        for number, record in enumerate(shards):
            if number in self._indexing:
                self._indexing[number].exception()
            self._folder.indexing(record)()
            self._progress("Indexing", number + 1, len(shards))


def _stage_all(
    executor: Executor | None, tasks: Iterator[Task]
) -> Generator[tuple[Staged, bytes | None], None, None]:
    if executor is None:
        return (staging.stage(task) for task in tasks)

    def try_again(task: Task, _: TaskLostError) -> tuple[Staged, bytes | None]:
        try:
            return executor.submit(staging.stage, task).result()
        except TaskLostError as error:
            return Staged(
                problem=f"{task.source.name}: {error}, and not for the first time. Check the file."
            ), None

    return ordered_map(executor, staging.stage, tasks, try_again)
