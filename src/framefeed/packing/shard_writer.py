"""Writes one shard."""

from __future__ import annotations

import hashlib
import tarfile
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import BinaryIO

from framefeed.annotations import Placement, Timeline
from framefeed.datasets import Sample
from framefeed.datasets.formats.pack.notes import (
    EPISODE_FIELD,
    NOTE_VERSION,
    SHARD_NOTE,
    TIMELINE_FIELD,
)
from framefeed.datasets.formats.pack.packed_annotations import (
    holds_own_types,
    holds_unknown_types,
    timeline_member,
)
from framefeed.datasets.formats.pack.packed_episodes import episode_member
from framefeed.datasets.formats.pack.packed_robot import RobotNote
from framefeed.errors import SourceError
from framefeed.packing.files import pieces
from framefeed.packing.manifest import ShardRecord
from framefeed.packing.members import SampleMembers, to_json_bytes
from framefeed.packing.plan import PlannedSample, SourceVideo, stamp_of
from framefeed.packing.staging import StagingArea
from framefeed.sources import FileSource

_UNMOVED = "annotations of your own types do not follow the resize. Use classes such as Bbox"
_UNKNOWN = "annotations of unknown types are kept as they are, and do not follow a resize"


class ShardWriter:
    """Writes samples to a tar, and counts in `record` what it has written.

    No member has a time or an owner, so the same samples always give the same bytes.
    """

    def __init__(
        self,
        file: BinaryIO,
        record: ShardRecord,
        classes: Sequence[str],
        robot: RobotNote | None,
        staged: StagingArea,
    ) -> None:
        self._file, self._record, self._staged = file, record, staged
        self._videos: dict[SourceVideo, str] = {}  # the member that holds each
        # By video and subset: the last timeline met and its member; and each member by its hash.
        self._last_timelines: dict[tuple[SourceVideo, str | None], tuple[Timeline, str]] = {}
        self._timelines: dict[tuple[SourceVideo, str | None, bytes], str] = {}
        self._episodes: dict[tuple[str, ...], str] = {}  # by identity and cameras, its member
        note = {"version": NOTE_VERSION, "classes": classes} | ({"robot": robot} if robot else {})
        self._write(SHARD_NOTE, to_json_bytes(note))

    def add(self, entry: PlannedSample, sample: Sample) -> None:
        staged = {name: self._staged[video] for name, video in entry.videos.items()}
        placements = {
            name: placement
            for name, each in staged.items()
            if (placement := each.placement_for(sample)) is not None
        }
        if placements and holds_own_types(sample.annotations):
            self._count_loss(_UNMOVED, entry)
        if holds_unknown_types(sample.annotations):
            self._count_loss(_UNKNOWN, entry)
        members = SampleMembers(
            sample,
            entry.member_key,
            {name: each.extension for name, each in staged.items()},
            placements,
            {name: self._videos[v] for name, v in entry.videos.items() if v in self._videos},
        )
        # Small members first: a reader that lists the tar finds them in one read.
        for field, data in members.data.items():
            self._write(f"{entry.member_key}.{field}", data)
        self._add_timeline(entry, sample, placements.get(next(iter(staged))))
        self._add_episode(entry, sample)
        for name, field in members.videos.items():
            self._add_video(f"{entry.member_key}.{field}", entry, sample, name)
        self._record.samples += 1

    def close(self) -> None:
        self._append([bytes(2 * tarfile.BLOCKSIZE)])

    def _add_timeline(
        self, entry: PlannedSample, sample: Sample, placement: Placement | None
    ) -> None:
        """Store the annotations of a video's other frames, once for the samples that agree."""
        timeline, video = sample.timeline, next(iter(entry.videos.values()))
        num_frames = self._staged[video].num_frames
        if timeline is None or num_frames == 1:
            return
        path, key = f"{entry.member_key}.{TIMELINE_FIELD}", (video, sample.subset)
        last, holder = self._last_timelines.get(key, (None, path))
        # A dict may hold arrays, which `!=` cannot compare.
        if timeline is not last and (isinstance(timeline, dict) or timeline != last):
            data = timeline_member(timeline, num_frames, placement)
            holder = self._timelines.setdefault((*key, hashlib.sha256(data).digest()), path)
            self._last_timelines[key] = timeline, holder
            if holder == path:
                self._write(path, data)
        if holder != path:
            self._member(path, link=holder)

    def _add_episode(self, entry: PlannedSample, sample: Sample) -> None:
        """Store the table of a row's whole episode, which its windows need, once."""
        if sample.row is not None:
            episode, path = sample.row.episode, f"{entry.member_key}.{EPISODE_FIELD}"
            holder = self._episodes.setdefault((episode.identity, *episode.cameras), path)
            if holder == path:
                self._write(path, episode_member(episode))
            else:
                self._member(path, link=holder)

    def _add_video(self, path: str, entry: PlannedSample, sample: Sample, name: str | None) -> None:
        video = entry.videos[name]
        if (holder := self._videos.setdefault(video, path)) != path:
            self._member(path, link=holder)
            return
        staged, file = self._staged[video], self._staged.path_of(video)
        source = FileSource(str(file)) if staged.has_file else sample.open_source(name)
        with closing(source):
            if not staged.has_file and stamp_of(source) != video.stamp:
                raise SourceError(
                    f"{source.name}: it has changed while being packed. Run the command again."
                )
            self._member(path, source.size, pieces(source))
        record = self._record
        record.videos += 1
        record.source_bytes += video.size
        if staged.psnr is not None:
            record.psnr_sum += staged.psnr
            record.psnr_min = min(staged.psnr, record.psnr_min or staged.psnr)
        for loss in staged.losses:
            self._count_loss(loss, entry)

    def _count_loss(self, loss: str, entry: PlannedSample) -> None:
        count, example = self._record.losses.get(loss, (0, str(entry.key or entry.member_key)))
        self._record.losses[loss] = count + 1, example

    def _write(self, path: str, data: bytes) -> None:
        self._member(path, len(data), [data])

    def _member(
        self, path: str, size: int = 0, content: Iterable[bytes] = (), link: str | None = None
    ) -> None:
        header = tarfile.TarInfo(path)
        header.size = size
        if link is not None:
            header.type, header.linkname = tarfile.LNKTYPE, link
        self._append([header.tobuf(tarfile.PAX_FORMAT, "utf-8")])
        self._append(content)
        self._append([bytes(-size % tarfile.BLOCKSIZE)])

    def _append(self, content: Iterable[bytes]) -> None:
        for piece in content:
            self._file.write(piece)
            self._record.bytes += len(piece)
            self._record.crc32 = zlib.crc32(piece, self._record.crc32)
