"""`framefeed-pack.json`: which shards are this pack's own, and what each was made from."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from framefeed.errors import FramefeedError

MANIFEST_NAME = "framefeed-pack.json"
MANIFEST_VERSION = 1

_SHARD_NAME = re.compile(r"shard-\d+\.tar")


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
    def read(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            if (version := content["version"]) != MANIFEST_VERSION:
                raise PackError(
                    f"{path}: written in format version {version!r}, but this release writes "
                    f"version {MANIFEST_VERSION}. Upgrade framefeed, or choose another folder."
                )
            shards = [ShardRecord(**record) for record in content["shards"]]
            # The names are those of files that we may delete.
            if not all(_SHARD_NAME.fullmatch(each.name) and each.units > 0 for each in shards):
                raise ValueError
            return cls(dict(content["settings"]), list(content["classes"]), shards)
        except (ValueError, TypeError, KeyError, RecursionError):
            raise PackError(
                f"{path}: this is damaged, so the pack's files cannot be told from others. Remove "
                "the folder, or choose another."
            ) from None


def shard_name(number: int) -> str:
    return f"shard-{number:06}.tar"
