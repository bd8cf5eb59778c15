"""Members to samples, by WebDataset's conventions."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from framefeed.datasets.formats.folder import RARER_VIDEO_EXTENSIONS, VIDEO_EXTENSIONS
from framefeed.datasets.formats.pack.notes import NOTE_VERSION, SAMPLE_NOTE, SHARD_NOTE, parse_note
from framefeed.datasets.formats.shards.fields import decode_field
from framefeed.datasets.formats.shards.tar import BLOCK, Member, ReadAhead, decompressed, members
from framefeed.errors import DatasetError
from framefeed.sources import Source, as_source
from framefeed.sources.locations import base_name

_SHARD_NAME = re.compile(r"\.(tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz|zst|lz4))$", re.IGNORECASE)
_METADATA = re.compile(r"__[^/]*__($|/)|(\./)?__MACOSX/")
_KEY_AND_FIELD = re.compile(r"((?:.*/|)[^./]+)\.([^/]*)", re.DOTALL)
_MAX_LABEL_BYTES = 4 << 10
_MAX_NOTE_BYTES = 64 << 20
# Beside a video, these are more often a preview, timestamps or a name than another camera.
_DOUBTFUL = frozenset({"gif", "ts", "video"})
_CERTAIN = VIDEO_EXTENSIONS - _DOUBTFUL


@dataclass
class Shard:
    source: Source
    """The tar's bytes, decompressed if need be. It is closed."""
    fingerprint: str | None
    groups: list[tuple[str, dict[str, Member], int | str | None]] = field(default_factory=list)
    """The key, the members by field and the label of each sample that has a video."""
    keys_without_video: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    """The paths of links that were skipped, as WebDataset does."""
    note: dict[str, Any] | None = None
    """What a pack says about itself."""
    shared: dict[int, str] = field(default_factory=dict)
    """The path, by offset, of each member that a pack links to."""
    held: Counter[str] = field(default_factory=Counter)
    """How many members there are of each kind, to say why none is a video."""


def is_shard_name(location: str) -> bool:
    return _SHARD_NAME.search(base_name(location)) is not None


def video_fields(fields: Collection[str]) -> list[str]:
    """Those of a sample's fields that hold videos."""
    for extensions in (_CERTAIN, _DOUBTFUL, RARER_VIDEO_EXTENSIONS):
        if videos := [name for name in fields if name.rpartition(".")[2] in extensions]:
            return videos
    return []


def _sample_videos(fields: Collection[str]) -> list[str]:
    """A rarer extension, such as `rm`, counts only where a whole sample has no other video."""
    rarer = (name for name in fields if name.rpartition(".")[2] in RARER_VIDEO_EXTENSIONS)
    return video_fields(fields) or list(rarer)


def camera_names(fields: Collection[str]) -> dict[str, str | None]:
    """For each video field its name: `left` for `left.mp4`, and None if there is only one."""
    videos = _sample_videos(fields)
    if len(videos) == 1:
        return {videos[0]: None}
    stems = [name.rpartition(".")[0] or name for name in videos]
    return dict(zip(videos, stems if len(set(stems)) == len(stems) else videos, strict=True))


def scan_shard(location: str) -> Shard:
    """List the samples of one shard. Of a plain tar, only headers and labels are read."""
    with closing(as_source(location)) as stored:
        archive = ReadAhead(stored, remote=stored.is_remote)
        content = decompressed(stored, archive.read(0, BLOCK))
        if content is not stored:
            archive = ReadAhead(content, remote=False)
        shard = Shard(content, stored.fingerprint)
        _add_samples(archive, shard)
        _ = content.size  # verifies the checksum of a compressed shard
    if shard.held and not shard.groups:
        found = ", ".join(f"{count:,} {kind}" for kind, count in shard.held.most_common(6))
        raise DatasetError(
            f"{stored.name}: no video in this shard; its members are {found}. A video is a "
            "member named like KEY.mp4 or KEY.webm."
        )
    return shard


def _add_samples(archive: ReadAhead, shard: Shard) -> None:
    name = archive.source.name
    for key, run in itertools.groupby(_named(archive, shard), lambda each: each[0]):
        found: dict[str, Member] = {}
        label = None
        for _, kind, member in run:
            if kind in found:
                raise DatasetError(
                    f"{name}: the sample {key!r} has the field {kind!r} twice, which WebDataset "
                    f"forbids. Rename or remove {member.path!r}."
                )
            found[kind] = member
            if kind in ("cls", "cls.gz") and member.size <= _MAX_LABEL_BYTES:
                data = archive.read(member.offset, member.size)
                label = _label(decode_field(kind, data, f"{name}:{member.path}"))
        if SAMPLE_NOTE in found or _sample_videos(found):
            shard.groups.append((key, found, label))
        else:
            shard.keys_without_video.append(key)


def _label(value: int | str) -> int | str | None:
    """pandas makes 3.0 of 3, which must not pass for a name and be numbered anew."""
    if isinstance(value, str) and (whole := re.fullmatch(r"(-?[0-9]+)\.0*", value)):
        return int(whole[1])
    return None if value == "" else value


def _named(archive: ReadAhead, shard: Shard) -> Iterator[tuple[str, str, Member]]:
    """The key and field of each member that has them. Hidden files, such as macOS adds, do not."""
    name = archive.source.name
    earlier: dict[str, Member] = {}
    for member in members(archive, must_end=lambda: shard.note is not None):
        if member.path == SHARD_NOTE:
            data = archive.read(member.offset, min(member.size, _MAX_NOTE_BYTES))
            shard.note = parse_note(data, name, newest=NOTE_VERSION)
        elif _METADATA.match(member.path):
            continue
        elif member.target is not None and member.target not in earlier:
            shard.held["links (write the tar with --dereference --hard-dereference)"] += 1
            shard.links += [member.path] * bool(_KEY_AND_FIELD.fullmatch(member.path))
        elif match := _KEY_AND_FIELD.fullmatch(member.path):
            if member.target is not None:
                member = earlier[member.target]
                shard.shared[member.offset] = member.path
            elif shard.note is not None:
                earlier[member.path] = member
            kind = match[2].lower()
            shard.held["." + kind] += 1
            yield match[1], kind, member
        else:
            shard.held["without a key and a field"] += 1
