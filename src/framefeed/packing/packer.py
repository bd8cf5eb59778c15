"""Feeds videos to the workers, and gathers their results into shards."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from itertools import chain

from framefeed._support.atomic import partial_path
from framefeed._support.job_pool import JobPool
from framefeed._support.jobs import TaskLostError
from framefeed._support.warning import warn
from framefeed.annotations.fitting import check_picture, drawn_on
from framefeed.datasets import Sample
from framefeed.datasets.formats.pack.contents import shard_name
from framefeed.datasets.formats.pack.packed_robot import robot_note
from framefeed.errors import DatasetError
from framefeed.packing.first_release import were_mistimed
from framefeed.packing.frameless_rows import FramelessRows
from framefeed.packing.manifest import ShardRecord
from framefeed.packing.pack_folder import PackFolder
from framefeed.packing.plan import PlannedSample, SampleGroup, SourceVideo, digest_of
from framefeed.packing.shard_writer import ShardWriter
from framefeed.packing.staging import PackSettings, StagedVideo, StagingArea, StagingTask, stage
from framefeed.sources import BufferSource
from framefeed.sources.local import FileObjectSource


class PackWarning(UserWarning):
    """Something of a video, such as its bit depth, does not survive in the pack.

    Each kind of loss is warned of once, and `PackReport.warnings` counts the videos.
    """


class Packer:
    """Writes the shards that a folder lacks. Nothing that it writes depends on the workers."""

    def __init__(
        self,
        dataset: Sequence[Sample],
        groups: list[SampleGroup],
        folder: PackFolder,
        settings: PackSettings,
        progress: Callable[[str, float, float | None], None],
    ) -> None:
        self._dataset, self._folder, self._progress = dataset, folder, progress
        self._staged = StagingArea(folder.work, settings)
        self._executor: Executor | None = None
        self._indexing: dict[int, Future[None]] = {}  # by shard number
        self._frameless = FramelessRows()
        self._warned: set[str] = set()
        self._missing: dict[int, list[SampleGroup]] = {}  # of recorded shards, by number
        start, may_be_mistimed = 0, settings.transcode and folder.is_of_first_release
        for number, record in enumerate(folder.manifest.shards):
            own = groups[start : start + record.units]
            if not folder.has(record) or (may_be_mistimed and were_mistimed(dataset, own)):
                self._missing[number] = own
            start += record.units
        self._new = groups[start:]
        self.kept_shards = len(folder.manifest.shards) - len(self._missing)
        self.unrecorded: list[tuple[int, str | None, str]] = []
        """Samples left out after the last shard. The next run tries them again."""

    def run(self, shard_bytes: int, workers: int, executor: Executor | None) -> None:
        """Finish the pack. One that is finished and up to date is not touched."""
        folder = self._folder
        if folder.is_finished and not (self._missing or self._new):
            return
        folder.begin(self._missing)
        with JobPool(executor, processes=workers) as pool:
            self._executor = pool.executor
            pool.callback(lambda: [each.cancel() for each in self._indexing.values()])
            groups = [group for each in (*self._missing.values(), self._new) for group in each]
            results = pool.map(stage, self._tasks(groups), self._stage_again)
            sizes = self._gather(groups, results)
            for number, own in self._missing.items():
                for _ in own:
                    next(sizes)
                self._write(number, own)
            self._write_new(sizes, shard_bytes)
            self._finish_indexing()
        folder.finish()

    def _tasks(self, groups: list[SampleGroup]) -> Iterator[StagingTask]:
        for group in groups:
            for video, (position, name) in group.videos().items():
                sample, settings = self._dataset[position], self._staged.settings
                if sample.depth_coding(name) is not None:  # measurements, which must stay exact
                    settings = PackSettings(False, None, None)
                source = sample.open_source(name)
                if isinstance(source, FileObjectSource):  # it cannot travel to another process
                    source = BufferSource(source.read(0, source.size), source.name)
                yield StagingTask(source, self._staged.path_of(video), settings)

    def _stage_again(self, task: StagingTask, _: TaskLostError) -> tuple[StagedVideo, bytes | None]:
        """A video whose worker has died gets one more try, as the cause may lie elsewhere."""
        assert self._executor is not None
        try:
            return self._executor.submit(stage, task).result()
        except TaskLostError as error:
            problem = f"{task.source.name}: {error}, and not for the first time. Check the file."
            return StagedVideo(problem), None

    def _gather(
        self, groups: list[SampleGroup], results: Iterator[tuple[StagedVideo, bytes | None]]
    ) -> Iterator[int]:
        """Wait for each group's videos in turn, and yield the bytes that it will add to a shard."""
        doing = "Transcoding" if self._staged.settings.transcode else "Copying"
        done, total = 0, sum(video.size for group in groups for video in group.videos())
        self._progress(doing, done, total)
        for group in groups:
            for video in group.videos():
                staged, data = next(results)
                self._staged.add(video, staged, data)
                self._warn(staged, video)
                done += video.size
                self._progress(doing, done, total)
            group[:] = map(self._fitted, group)
            packed = (each for each in group if not self._staged.problem_of(each))
            videos = {video for entry in packed for video in entry.videos.values()}
            yield sum(self._staged[video].bytes for video in videos)

    def _fitted(self, entry: PlannedSample) -> PlannedSample:
        """Give a sample a problem if its shapes were drawn on a picture of another size.

        A loader would notice that, but not in a pack, which does not keep the stated size.
        A robot's row that has no frame gets a problem too.
        """
        if entry.is_row and not self._staged.problem_of(entry):
            lengths = {name: self._staged[each].num_frames for name, each in entry.videos.items()}
            problem = self._frameless.problem_of(self._dataset[entry.position], lengths)
            entry = entry._replace(problem=problem)
        if entry.is_annotated and not self._staged.problem_of(entry):
            sample = self._dataset[entry.position]
            for video in entry.videos.values():
                staged = self._staged[video]
                geometry = drawn_on(sample, staged.source, staged.square_size)
                try:
                    check_picture(sample, video.name, geometry)
                except DatasetError as error:
                    return entry._replace(problem=str(error))
        return entry

    def _warn(self, staged: StagedVideo, video: SourceVideo) -> None:
        """Warn of each kind of loss when it first happens, so that a long run can be stopped."""
        for loss in staged.losses:
            if loss not in self._warned:
                self._warned.add(loss)
                warn(f"{video.name}: {loss}.", PackWarning)

    def _write_new(self, sizes: Iterator[int], shard_bytes: int) -> None:
        shards = self._folder.manifest.shards
        groups: list[SampleGroup] = []
        filled = 0
        for group, size in zip(self._new, sizes, strict=True):
            if filled and size and filled + size > shard_bytes:
                self._write(len(shards), groups)
                groups, filled = [], 0
            groups.append(group)
            filled += size
        if filled:
            self._write(len(shards), groups)
        elif groups and shards:  # nothing but unreadable samples has been added to the source
            self.unrecorded = self._left_out(groups)
        elif groups:
            self._folder.abandon()
            raise DatasetError(
                f"None of the {len(self._dataset):,} samples can be packed. The first: "
                f"{self._staged.problem_of(groups[0][0])}"
            )

    def _left_out(self, groups: list[SampleGroup]) -> list[tuple[int, str | None, str]]:
        return [
            (entry.position, None if entry.key is None else str(entry.key), problem)
            for entry in chain.from_iterable(groups)
            if (problem := self._staged.problem_of(entry))
        ]

    def _write(self, number: int, groups: list[SampleGroup]) -> None:
        folder = self._folder
        record = ShardRecord(shard_name(number), len(groups), digest_of(groups))
        record.left_out = self._left_out(groups)
        entries = sorted(chain.from_iterable(groups), key=lambda each: each.position)
        entries = [entry for entry in entries if not self._staged.problem_of(entry)]
        robot = robot_note(self._dataset, (entry.position for entry in entries))
        with partial_path(folder.work) as path:
            with path.open("wb") as file:
                writer = ShardWriter(file, record, folder.manifest.classes, robot, self._staged)
                for entry in entries:
                    writer.add(entry, self._dataset[entry.position])
                writer.close()
            folder.add(number, record, path)
        for group in groups:
            for video in group.videos():
                self._staged.discard(video)
        if self._executor is not None:
            self._indexing[number] = self._executor.submit(folder.indexing(record))

    def _finish_indexing(self) -> None:
        """Index here each shard that no worker has indexed, for whatever reason."""
        shards = self._folder.manifest.shards
        for number, record in enumerate(shards):
            if number in self._indexing:
                self._indexing[number].exception()
            self._folder.indexing(record)()
            self._progress("Indexing", number + 1, len(shards))
