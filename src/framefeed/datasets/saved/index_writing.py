"""Saves the index of a dataset, or of a pack shard by shard."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial

from framefeed.datasets.dataset import Dataset
from framefeed.datasets.formats.shards import ShardDataset
from framefeed.datasets.formats.shards.grouping import is_shard_name
from framefeed.datasets.saved.checksums import NO_STAMP, changed_since, stored_in
from framefeed.datasets.saved.dependencies import Observer, Witness, map_all, pack_witness
from framefeed.datasets.saved.index_file import IndexFile, IndexWriter, Tables, video_key
from framefeed.datasets.saved.index_paths import INDEX_NAME
from framefeed.datasets.saved.npz import UnusableIndexError
from framefeed.datasets.saved.records import checked
from framefeed.datasets.saved.sample_rows import RowEncoder, UnlistableError
from framefeed.datasets.saved.video_indexing import Task, Video, run_tasks
from framefeed.errors import DatasetError, FramefeedError
from framefeed.sources import Source, is_url

_LISTING_ATTEMPTS = 3
_MAX_VIDEOS_PER_TASK = 32
_LEAST_TASKS = 256  # where there are that many samples, so that long videos are spread well
_MAX_SAMPLES_PER_TASK = 10_000
_SAMPLES_AT_ONCE = 128


@dataclass
class Tally:
    videos: int = 0
    reused: int = 0
    failures: list[str] = field(default_factory=list)
    unlisted_because: str | None = None


def witnessed(
    scan: Callable[[], Dataset], folder: str, *, portable: bool
) -> tuple[Dataset, list[Witness] | None]:
    """A fresh listing and the state of what it rests on; None where that is unknown or moving.

    The state can only be taken afterwards, so a file added in between must not go unseen.
    """
    earlier = None
    for _ in range(_LISTING_ATTEMPTS):
        started = time.time_ns()
        dataset = scan()
        listed_from = dataset.listed_from
        if listed_from is None:
            break
        observer, are_shards = (
            Observer(folder, portable=portable),
            isinstance(dataset, ShardDataset),
        )
        witnesses = observer.record(listed_from, are_shards=are_shards)
        state = [(each.path, each.content) for each in witnesses]
        # Shards are slow to list twice, and each sample knows the version that it was found in.
        doubtful = list(filter(os.path.isdir, listed_from)) if are_shards else listed_from
        is_settled = all(_is_older(location, started) for location in doubtful)
        is_settled &= set(filter(is_shard_name, observer.matches)) <= set(listed_from)
        if is_settled or state == earlier:
            return dataset, witnesses
        earlier = state
    return dataset, None


def _is_older(location: str, moment_ns: int) -> bool:
    try:
        return not changed_since(os.stat(location), moment_ns)
    except OSError:
        return False


class IndexJob:
    """Writes one index. Paths in it are relative to `folder`.

    Args:
        portable: Whether it lies with the data, and so must name nothing outside `folder`.
        stamped: Whether to note file times, which spare checks but differ from run to run.
        earlier: Tables to reuse where they still describe their videos.
    """

    def __init__(
        self, folder: str, *, portable: bool, stamped: bool = True, earlier: Tables | None = None
    ) -> None:
        self._folder = folder
        self._portable = portable
        self._stamped = stamped
        self._earlier = earlier or Tables([], folder)
        self._tally = Tally()
        self._rows: RowEncoder | None = None
        self._seen: set[int] = set()

    def write(
        self,
        path: str,
        dataset: Dataset,
        witnesses: list[Witness] | None,
        *,
        executor: Executor | None = None,
        advance: Callable[[int], object] = int,
    ) -> Tally:
        """`advance` is told how many samples are done."""
        tally = self._tally
        try:
            if dataset.listed_from is None:
                raise UnlistableError("an index cannot hold those of this format")
            if witnesses is None:
                raise UnlistableError("their files kept changing meanwhile")
            self._rows = RowEncoder(self._folder, witnesses, portable=self._portable)
        except UnlistableError as reason:
            tally.unlisted_because = str(reason)
        with IndexWriter(path) as writer:
            # Making the sample of a remote shard can take a request.
            threaded = isinstance(dataset, ShardDataset) and is_url(self._folder)
            tasks = self._tasks(dataset, writer, threaded=threaded)
            for outcomes, done in run_tasks(tasks, executor):
                for outcome in outcomes:
                    if outcome.failure is None:
                        writer.add_video(outcome.key, outcome.record)
                        tally.videos += 1
                        tally.reused += outcome.reused
                    else:
                        tally.failures.append(outcome.failure)
                advance(done)
            if self._rows is None:
                witnesses = None
            elif witnesses and not self._stamped:
                witnesses = [each._replace(stamp=NO_STAMP, fingerprint=None) for each in witnesses]
            shares_videos = getattr(dataset, "shares_videos", False)
            writer.save(dataset.classes, witnesses, shares_videos=bool(shares_videos))
        return tally

    def _tasks(self, dataset: Dataset, writer: IndexWriter, *, threaded: bool) -> Iterator[Task]:
        count = len(dataset)
        per_task = min(count // _LEAST_TASKS + 1, _MAX_VIDEOS_PER_TASK)
        videos: list[Video] = []
        for start in range(0, count, _SAMPLES_AT_ONCE):
            positions = list(range(start, min(start + _SAMPLES_AT_ONCE, count)))
            samples = map_all(partial(self._prepare, dataset), positions, threaded=threaded)
            for done, (row, sources) in enumerate(samples, start + 1):
                if row is not None:
                    writer.add_sample(row)
                videos += self._unseen(sources)
                if len(videos) >= per_task or done == count or done % _MAX_SAMPLES_PER_TASK == 0:
                    yield Task(videos, done)
                    videos = []

    def _prepare(self, dataset: Dataset, position: int) -> tuple[bytes | None, list[Source]]:
        """A sample's row, if the samples can be saved, and its videos."""
        row, sample, sources = None, None, []
        try:
            sample = dataset._sample(position)
            if sample.video is not None:
                sources = [sample.open_source(name) for name in sample.video_names]
        except FramefeedError as error:
            self._tally.failures.append(str(error))
        if (rows := self._rows) is not None:
            try:
                row = rows.encode(dataset, position, sample)
            except UnlistableError as reason:
                self._rows, self._tally.unlisted_because = None, str(reason)
        return row, sources

    def _unseen(self, sources: list[Source]) -> Iterator[Video]:
        for source in sources:
            place = stored_in(source)
            if place is not None and (key := video_key(self._folder, *place)) not in self._seen:
                self._seen.add(key)
                earlier = [bytes(record.data) for record in self._earlier.records(key)]
                yield Video(key, source, place[0], earlier, self._stamped)


def save_part(shard: str, part: str) -> None:
    """Index one finished shard of a pack, under its final name, into the file `part`."""
    shard = os.path.abspath(shard)
    folder = os.path.dirname(shard)
    dataset = ShardDataset([shard], shard)
    dataset.listed_from = [shard]
    witnesses = Observer(folder, portable=True).record([shard], are_shards=True)
    tally = IndexJob(folder, portable=True, stamped=False).write(part, dataset, witnesses)
    if tally.unlisted_because:
        raise DatasetError(f"{shard}: its samples cannot be indexed, as {tally.unlisted_because}.")


def merge_parts(parts: Sequence[str], folder: str) -> str:
    """Join the parts of a pack's shards, in order, into its index, and return the path of that.

    Its bytes depend on those of the shards alone.
    """
    path = os.path.join(os.path.abspath(folder), INDEX_NAME)
    classes: list[str] = []
    shards: list[Witness] = []
    shares_videos = False
    with IndexWriter(path) as writer:
        for part in map(IndexFile, parts):
            if shards and part.classes != classes:
                raise DatasetError(f"{part.path}: its classes differ from those of earlier shards.")
            classes = part.classes
            shards += part.witnesses
            shares_videos |= part.shares_videos
            for row in range(len(part.samples)):
                writer.add_sample(_intact(part.samples[row], part))
            for key, record in part.videos():
                writer.add_video(key, _intact(record, part))
        witnesses = [pack_witness(each.path for each in shards), *shards]
        writer.save(classes, witnesses, shares_videos=shares_videos)
    return path


def _intact(row: memoryview, file: IndexFile) -> memoryview:
    if checked(row) is None:
        raise UnusableIndexError.damaged(file.path)
    return row
