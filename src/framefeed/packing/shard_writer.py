"""Writes one shard."""

from __future__ import annotations

import tarfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import BinaryIO, NamedTuple

from framefeed.annotations import Placement
from framefeed.datasets import Sample
from framefeed.datasets.formats.pack.notes import NOTE_VERSION, SHARD_NOTE, TIMELINE_FIELD
from framefeed.datasets.formats.pack.packed_annotations import holds_own_types, timeline_member
from framefeed.errors import SourceError
from framefeed.packing.files import pieces
from framefeed.packing.manifest import ShardRecord
from framefeed.packing.members import Members, to_json_bytes
from framefeed.packing.plan import Entry, Video, stamp_of
from framefeed.packing.staging import Staged
from framefeed.sources import FileSource

_UNMOVED = "annotations of your own types do not follow the resize. Use classes such as Bbox"


class Ready(NamedTuple):
    staged: Staged
    path: Path


def problem_of(entry: Entry, ready: Mapping[Video, Ready]) -> str | None:
    """Why a sample must be left out, if it must."""
    problems = (ready[video].staged.problem for video in entry.videos.values())
    return entry.problem or next(filter(None, problems), None)


class ShardWriter:
    """The same samples give the same bytes: no member has a time or an owner.

    What was written is counted in `record`.
    """

    def __init__(
        self,
        file: BinaryIO,
        record: ShardRecord,
        classes: Sequence[str],
        ready: Mapping[Video, Ready],
    ) -> None:
        self._file, self._record, self._ready = file, record, ready
        self._videos: dict[Video, str] = {}  # the member that holds each
        self._timelines: dict[tuple[Video, str | None], str] = {}
        self._write(SHARD_NOTE, to_json_bytes({"version": NOTE_VERSION, "classes": classes}))

    def add(self, entry: Entry, sample: Sample) -> None:
        staged = {name: self._ready[video].staged for name, video in entry.videos.items()}
        placements = {
            name: Placement.of(each.source_size, each.size)
            for name, each in staged.items()
            if each.size != each.source_size
        }
        if placements and holds_own_types(sample.annotations):
            self._count_loss(_UNMOVED, entry)
        members = Members(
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
        for name, field in members.videos.items():
            self._add_video(f"{entry.member_key}.{field}", entry, sample, name)
        self._record.samples += 1

    def close(self) -> None:
        self._append([bytes(2 * tarfile.BLOCKSIZE)])

    def _add_timeline(self, entry: Entry, sample: Sample, placement: Placement | None) -> None:
        timeline, video = getattr(sample, "timeline", None), next(iter(entry.videos.values()))
        num_frames = self._ready[video].staged.num_frames
        if timeline is None or num_frames == 1:
            return
        path = f"{entry.member_key}.{TIMELINE_FIELD}"
        holder = self._timelines.setdefault((video, getattr(sample, "subset", None)), path)
        if holder == path:
            self._write(path, timeline_member(timeline, num_frames, placement))
        else:
            self._member(path, link=holder)

    def _add_video(self, path: str, entry: Entry, sample: Sample, name: str | None) -> None:
        video = entry.videos[name]
        if (holder := self._videos.setdefault(video, path)) != path:
            self._member(path, link=holder)
            return
        staged, file = self._ready[video]
        with closing(
            FileSource(str(file)) if staged.has_file else sample.open_source(name)
        ) as source:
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

    def _count_loss(self, loss: str, entry: Entry) -> None:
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
