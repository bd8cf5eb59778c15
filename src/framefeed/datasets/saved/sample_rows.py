"""Samples as rows of an index: a CRC-32 and a JSON array.

["file", key, label, video, fields, frame_range, anchor] or [..., anchor, more]
["tar", key, label, shard, compression, in_pack, [[field, offset, size, name], ...], checksum]

`more` holds `time_range` and `subset`, if the sample has them. Its `sidecars` are the paths of the
files that fields come from, and its `fps` says that `video` is a folder of frames.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from framefeed.datasets.dataset import ArchiveEntry, Dataset
from framefeed.datasets.fingerprints import name_of_sample
from framefeed.datasets.formats.shards.shard_dataset import shard_sample
from framefeed.datasets.formats.sidecars import SidecarFields
from framefeed.datasets.sample import Sample
from framefeed.datasets.saved.checksums import (
    Range,
    as_spans,
    digest,
    member_heads,
    members_checksum,
)
from framefeed.datasets.saved.dependencies import Dependency, ShardState
from framefeed.datasets.saved.index_file import IndexFile
from framefeed.datasets.saved.index_paths import leaves_folder, resolved, within
from framefeed.datasets.saved.npz import UnusableIndexError
from framefeed.datasets.saved.records import VideoRecord, checked, with_checksum
from framefeed.datasets.saved.verified import is_verified, remember_verified
from framefeed.errors import DatasetError
from framefeed.sources import Source, as_source, redact
from framefeed.sources.compressed import CompressedSource
from framefeed.sources.member import MemberSource
from framefeed.sources.source import Span
from framefeed.video.images.image_sequence import ImageSequence

_FIELD_BYTES = 16 << 10  # of a larger field, the rest is fetched when it is read
_to_json = json.JSONEncoder(separators=(",", ":")).encode


class UnlistableError(Exception):
    """The samples cannot be saved, only their packet tables. Its argument says why."""


class RowEncoder:
    """Makes rows, or raises `UnlistableError` for samples that a row would not give back."""

    def __init__(self, folder: str, dependencies: list[Dependency], *, portable: bool) -> None:
        self._folder = folder
        self._portable = portable
        self.is_extended = False
        """Whether any row has `more`."""
        self._shards = {each.path: each for each in dependencies if each.kind == "shard"}
        for each in dependencies:
            self._check(each.path)

    def _check(self, path: str) -> str:
        if redact(path) != path:
            raise UnlistableError("their URLs hold credentials")
        if self._portable and leaves_folder(path):
            raise UnlistableError("they depend on files outside the index's folder")
        return path

    def encode(self, dataset: Dataset, position: int, sample: Sample | None) -> bytes:
        if (entry := dataset.archive_entry(position)) is not None:
            row = self._tar_row(entry)
        elif sample is None:
            raise UnlistableError("some cannot be read")
        else:
            row = self._file_row(sample)
        try:
            text = _to_json(row)
        except (TypeError, ValueError):
            text = "null"
        if repr(json.loads(text)) != repr(row):  # unlike ==, this tells types and accepts NaN
            raise UnlistableError("their labels or fields are not plain JSON")
        return with_checksum(text.encode())

    def _path(self, location: Any) -> str:
        if not isinstance(location, str):
            raise UnlistableError("their videos are not plain files")
        return self._check(within(self._folder, location))

    def _file_row(self, sample: Sample) -> list[Any]:
        if not sample.is_plain:
            raise UnlistableError("they hold more than a label and fields")
        more: dict[str, Any] = {}
        video: Any = sample.video
        fields: Any = sample.fields
        if isinstance(video, ImageSequence):
            video, more["fps"] = video.folder, video.fps
        if isinstance(fields, SidecarFields):  # their content may change, so it is never saved
            fields, more["sidecars"] = fields.known, _by_name(self._path, fields.files)
        video = _by_name(self._path, video)
        span = sample.frame_range and _by_name(list, sample.frame_range)
        row = ["file", sample.key, sample.label, video, dict(fields), span, sample.anchor]
        if sample.time_range is not None:
            more["time_range"] = _by_name(list, sample.time_range)
        if sample.subset is not None:
            more["subset"] = sample.subset
        self.is_extended |= bool(more)
        return [*row, more] if more else row

    def _tar_row(self, entry: ArchiveEntry) -> list[Any]:
        key, members, label, in_pack = entry
        first = next(iter(members.values()))
        path = self._path(first.location)
        places: list[list[Any]] = [
            [field, each.offset, each.size, each.name.removeprefix(f"{each.parent.name}:")]
            for field, each in members.items()
        ]
        if path not in self._shards or self._shards[path].fingerprint != first.parent_fingerprint:
            raise UnlistableError("their shards changed meanwhile")
        checksum = None
        # A remote shard with a version is either proven or listed again, so this would be wasted.
        if not (first.is_remote and first.parent_fingerprint):
            with closing(first.parent.copy()) as shard:
                checksum = members_checksum(shard, (place[1:3] for place in places))
        return ["tar", key, label, path, first.compression, in_pack, places, checksum]


@dataclass
class RowDecoder:
    """Makes samples from rows, and checks those whose shard is not proven unchanged."""

    folder: str
    shards: dict[str, ShardState]
    portable: bool

    def decode(self, file: IndexFile, position: int) -> Sample:
        kind, *values = _row(file, position)
        return self._tar_sample(file, *values) if kind == "tar" else self._file_sample(*values)

    def name(self, file: IndexFile, position: int) -> str:
        """`Dataset.sample_name`, for which no shard is read."""
        kind, *values = _row(file, position)
        return str(values[0]) if kind == "tar" else name_of_sample(self._file_sample(*values))

    def _location(self, path: str) -> str:
        if self.portable and leaves_folder(path):  # such an index may come from anyone
            raise DatasetError(
                f"{redact(self.folder)}: its saved index names {redact(path)!r}, outside the "
                "folder. Delete the index."
            )
        return resolved(self.folder, path)

    def _file_sample(self, *values: Any) -> Sample:
        key, label, video, fields, span, anchor = values[:6]
        video = _by_name(self._location, video)
        more = values[6] if len(values) > 6 else {}
        if "fps" in more:
            video = ImageSequence.unlisted(video, more["fps"])
        if "sidecars" in more:
            fields = SidecarFields(_by_name(self._location, more["sidecars"]), fields)
        sample = Sample(
            video,
            key=key,
            label=label,
            fields=fields,
            frame_range=span,
            time_range=more.get("time_range"),
            anchor=anchor,
        )
        if "subset" in more:
            sample.subset = more["subset"]
        return sample

    def _tar_sample(self, file: IndexFile, *values: Any) -> Sample:
        key, label, path, compression, in_pack, places, checksum = values
        location = self._location(path)
        fingerprint, proven = self.shards[path]

        def shard() -> Source:
            stored = as_source(location)
            return CompressedSource(stored, compression) if compression else stored

        if not proven:
            with closing(shard()) as source:
                ranges = [place[1:3] for place in places]
                if not is_verified(source, fingerprint, (ranges, checksum)):
                    if source.is_remote:
                        source.fetch_ahead(_spans_to_check(file, path, ranges))
                    if members_checksum(source, ranges) != checksum:
                        raise DatasetError(
                            f"{source.name}: the sample {key!r} has changed since the shard was "
                            "indexed. Run `framefeed index` on the dataset."
                        )
                    remember_verified(source, (ranges, checksum))
        members: dict[str, Source] = {}
        for field, offset, size, name in places:
            parent = shard()
            members[field] = MemberSource(
                parent, offset, size, f"{parent.name}:{name}", fingerprint
            )
        return shard_sample(key, members, label, in_pack=in_pack)


def _row(file: IndexFile, position: int) -> Any:
    if (text := checked(file.samples[position])) is None:
        raise UnusableIndexError.damaged(file.path)
    return json.loads(str(text, "ascii"))


def _spans_to_check(file: IndexFile, path: str, members: list[Range]) -> list[Span]:
    """What the checks of a sample and of its videos read, and its other members."""
    spans = as_spans(member_heads(members))
    for offset, size in members:
        data = file.video(digest(path, offset))
        record = data and VideoRecord.parse(data)
        spans += as_spans(
            record.content.ranges if record else [(0, min(size, _FIELD_BYTES))], offset
        )
    return spans


def _by_name(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to a value, or to each camera's."""
    if isinstance(value, dict):
        return {name: function(each) for name, each in value.items()}
    return function(value)
