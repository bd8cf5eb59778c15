"""A pack's folder. Whenever the process dies, every shard in it is whole and recorded.

The manifest is written when a run begins and ends. In between, each shard adds a line to a journal.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

from framefeed._support.atomic import PARTIAL, publish
from framefeed.datasets import saved
from framefeed.datasets.formats.folder import is_video_name
from framefeed.datasets.formats.pack.contents import MANIFEST_NAME
from framefeed.datasets.formats.pack.unfinished import UNFINISHED_PACK
from framefeed.datasets.formats.shards.grouping import is_shard_name
from framefeed.datasets.saved.index_file import IndexFile
from framefeed.errors import DatasetError
from framefeed.packing.files import pieces, write_whole
from framefeed.packing.manifest import Manifest, PackError, ShardRecord, journal_line
from framefeed.packing.plan import SampleGroup, digest_of
from framefeed.sources import FileSource
from framefeed.sources.locations import is_hidden_name

# What a killed writer of the index leaves in the folder: this release's, and the first one's.
_PARTIAL_INDEXES = (f".framefeed-*{PARTIAL}", ".framefeed-index-*.tmp")


class PackFolder:
    """The files of one pack. Use it only within `locked`."""

    def __init__(self, path: Path, wanted: Manifest) -> None:
        self.path, self.work = path, path / UNFINISHED_PACK
        self.manifest = wanted
        self._journal = self.work / "shards.jsonl"

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """Make the folder if it is new, keep other packers out, and read what it holds."""
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise PackError(f"{self.path}: this is not a folder. Name a new or empty one.")
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise PackError(
                f"{self.path}: another process is packing into this folder. Wait for it to end."
            ) from None
        except OSError:
            pass  # some network file systems have no locks
        try:
            self._earlier = self._read()
            yield self
        finally:
            if is_new:
                with suppress(OSError):  # unless something was written
                    self.path.rmdir()
            os.close(lock)

    def _read(self) -> Manifest | None:
        names = {name for name in os.listdir(self.path) if not is_hidden_name(name)}
        manifest = self.path / MANIFEST_NAME
        earlier = Manifest.read(manifest, self._journal) if MANIFEST_NAME in names else None
        if earlier is not None:  # a README may stay, but these would be read as part of the pack
            names = {name for name in names if is_shard_name(name) or is_video_name(name)}
            names -= {record.name for record in earlier.shards}
        if names:
            raise PackError(
                f"{self.path}: it holds {min(names)}, which is not part of a pack made here. Name "
                "a new or empty folder."
            )
        return earlier

    def resume(self, groups: Sequence[SampleGroup], *, overwrite: bool) -> None:
        """Take over the earlier shards that hold what would be written now."""
        earlier, wanted = self._earlier, self.manifest
        if earlier is None:
            return
        reason = None
        if earlier.settings != wanted.settings:
            settings = ", ".join(f"{name}={value}" for name, value in earlier.settings.items())
            reason = f"made with other settings ({settings})"
        elif earlier.classes != wanted.classes:
            reason = "of a dataset with other classes"
        else:
            wanted.shards += earlier.shards[: _matching(earlier.shards, groups)]
        if outdated := earlier.shards[len(wanted.shards) :]:
            if not overwrite:
                differs = f"{outdated[0].name} differs"
                reason = reason or f"whose source was another, or has changed since ({differs})"
                raise PackError(
                    f"{self.path}: it holds a pack {reason}. Name another folder, or pass "
                    "overwrite=True to replace what differs."
                )
            self._mark_unfinished()
            for record in outdated:
                (self.path / record.name).unlink(missing_ok=True)

    def has(self, record: ShardRecord) -> bool:
        """Whether a shard is as it was written. One that is older than its record is not read."""
        path = self.path / record.name
        if not path.is_file() or (status := path.stat()).st_size != record.bytes:
            return False
        records = self._journal if self._journal.exists() else self.path / MANIFEST_NAME
        if status.st_mtime_ns < records.stat().st_mtime_ns:
            return True
        checksum = 0
        with closing(FileSource(os.fspath(path))) as shard:
            for piece in pieces(shard):
                checksum = zlib.crc32(piece, checksum)
        return checksum == record.crc32

    @property
    def is_finished(self) -> bool:
        try:
            self._index_file()
        except (OSError, DatasetError):
            return False
        return not self.work.exists()

    @property
    def is_of_first_release(self) -> bool:
        """Whether that release finished the pack, as its index shows."""
        return self.is_finished and self._index_file().is_of_first_release

    def _index_file(self) -> IndexFile:
        return IndexFile(os.fspath(self.path / saved.INDEX_NAME))

    @property
    def num_earlier_groups(self) -> int:
        return sum(record.units for record in self._earlier.shards) if self._earlier else 0

    def holds(self, groups: Sequence[SampleGroup], classes: list[str]) -> bool:
        """Whether the earlier shards hold these samples as they are now."""
        earlier = self._earlier
        if earlier is None or earlier.classes != classes:
            return False
        return _matching(earlier.shards, groups) == len(earlier.shards)

    def _mark_unfinished(self) -> None:
        self.work.mkdir(exist_ok=True)
        if self._earlier is not None:
            (self.path / saved.INDEX_NAME).unlink(missing_ok=True)

    def begin(self, lacking: Iterable[int]) -> None:
        """Start a run that is to write the recorded shards of these numbers again."""
        self._mark_unfinished()
        for number in lacking:  # or an altered one would be older than the manifest, and trusted
            (self.path / self.manifest.shards[number].name).unlink(missing_ok=True)
        indexes = (path for pattern in _PARTIAL_INDEXES for path in self.path.glob(pattern))
        for leftover in (*self.work.glob(f"*{PARTIAL}"), *indexes):
            leftover.unlink(missing_ok=True)
        self._save_manifest()
        self._journal.unlink(missing_ok=True)

    def add(self, number: int, record: ShardRecord, written: Path) -> None:
        """Make a written tar the shard of that number."""
        self._part(record).unlink(missing_ok=True)
        self.manifest.shards[number : number + 1] = [record]
        with self._journal.open("ab") as journal:
            journal.write(journal_line(record))
            journal.flush()
            os.fsync(journal.fileno())
        publish(written, self.path / record.name)

    def indexing(self, record: ShardRecord) -> Callable[[], None]:
        """A call that indexes a shard, unless that is done or its machine does not see it."""
        return partial(_index, self.path / record.name, self._part(record), record.samples)

    def finish(self) -> None:
        self._save_manifest()
        parts = [os.fspath(self._part(each)) for each in self.manifest.shards if each.samples]
        saved.merge_parts(parts, os.fspath(self.path))
        shutil.rmtree(self.work)

    def abandon(self) -> None:
        """Remove the traces of a pack that has no shard."""
        (self.path / MANIFEST_NAME).unlink(missing_ok=True)
        shutil.rmtree(self.work, ignore_errors=True)

    def _part(self, record: ShardRecord) -> Path:
        return self.work / f"{record.name}.index"

    def _save_manifest(self) -> None:
        write_whole(self.path / MANIFEST_NAME, self.manifest.encode(), self.work)


def _matching(shards: list[ShardRecord], groups: Sequence[SampleGroup]) -> int:
    """How many of the first shards were made from the first groups as they are now."""
    start = 0
    for number, record in enumerate(shards):
        if record.digest != digest_of(groups[start : start + record.units]):
            return number
        start += record.units
    return len(shards)


def _index(shard: Path, part: Path, samples: int) -> None:
    if samples and part.parent.is_dir() and not part.exists():
        saved.save_part(os.fspath(shard), os.fspath(part))
