"""`framefeed-pack.json`: which shards are this pack's own, and what each was made from."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from framefeed.datasets.formats.pack.contents import (
    MANIFEST_VERSION,
    is_shard_record,
    parse_manifest,
)
from framefeed.errors import DatasetError, FramefeedError


class PackError(FramefeedError, OSError):
    """A pack cannot be written to its folder."""


@dataclass
class ShardRecord:
    """What the manifest says of one shard. The fields are the keys of its JSON."""

    name: str
    units: int
    """How many of the dataset's groups of samples it covers, after those of earlier shards."""
    digest: str
    """Of those samples, as they were in the source."""
    bytes: int = 0
    crc32: int = 0
    samples: int = 0
    videos: int = 0
    source_bytes: int = 0
    psnr_sum: float = 0.0
    psnr_min: float | None = None
    left_out: list[tuple[int, str | None, str]] = field(default_factory=list)
    """Position, key and reason."""
    losses: dict[str, tuple[int, str]] = field(default_factory=dict)
    """For each kind, the number of videos and the key of one."""


@dataclass
class Manifest:
    """How a pack was made, and the shards that it has so far."""

    settings: dict[str, Any]
    classes: list[str]
    shards: list[ShardRecord] = field(default_factory=list)

    def encode(self) -> bytes:
        return json.dumps({"version": MANIFEST_VERSION, **asdict(self)}, indent=1).encode() + b"\n"

    @classmethod
    def read(cls, path: Path, journal: Path) -> Self:
        """The saved manifest, with the shards that an unfinished run has added since."""
        try:
            content = parse_manifest(path.read_bytes(), str(path))
        except DatasetError as error:
            raise PackError(str(error)) from None
        records = {each["name"]: each for each in (*content["shards"], *_journalled(journal))}
        shards = [ShardRecord(**record) for record in records.values()]
        return cls(content["settings"], content["classes"], shards)


def journal_line(record: ShardRecord) -> bytes:
    return json.dumps(asdict(record)).encode() + b"\n"


def _journalled(journal: Path) -> Iterator[dict[str, Any]]:
    """The records up to one that a kill or a full disk has cut off."""
    with suppress(FileNotFoundError, ValueError):
        lines = journal.read_bytes().splitlines()
        yield from takewhile(is_shard_record, map(json.loads, lines))
