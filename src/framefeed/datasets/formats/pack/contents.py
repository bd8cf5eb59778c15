"""What a pack's manifest says that the pack holds, so that a lost shard is noticed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from framefeed.datasets.formats.pack.notes import has_type
from framefeed.errors import DatasetError, SourceError
from framefeed.sources import as_source, locations, redact

MANIFEST_NAME = "framefeed-pack.json"
MANIFEST_VERSION = 1

_SHARD_NAME = re.compile(r"shard-(\d+)\.tar")
_COUNTS = ("units", "bytes", "crc32", "samples", "videos", "source_bytes")
_RECORD_TYPES = {
    **dict.fromkeys(_COUNTS, int),
    **{"name": str, "digest": str, "psnr_sum": int | float, "psnr_min": int | float | None},
    "left_out": list[tuple[int, str | None, str]],
    "losses": dict[str, tuple[int, str]],
}
_WAY_OUT = (
    "Fetch it again, or restore it with the same `framefeed pack` command. To read only what is "
    "there, name the shards with a pattern such as '*.tar'."
)


def shard_name(number: int) -> str:
    return f"shard-{number:06}.tar"


def parse_manifest(data: bytes, name: str) -> dict[str, Any]:
    """The manifest's JSON, once every entry is known to have its type."""
    try:
        content = json.loads(data)
    except (ValueError, RecursionError):
        content = None
    content = content if isinstance(content, dict) else {}
    if has_type(version := content.get("version"), int) and version != MANIFEST_VERSION:
        raise DatasetError(
            f"{name}: written in format version {version}, but this release knows only version "
            f"{MANIFEST_VERSION}. Upgrade framefeed."
        )
    types = {"version": int, "settings": dict, "classes": list[str], "shards": list}
    is_typed = all(has_type(content.get(entry), kind) for entry, kind in types.items())
    if not (is_typed and all(map(is_shard_record, content["shards"]))):
        raise DatasetError(
            f"{name}: this is damaged, so the pack's files cannot be told from others. Fetch it "
            "again, or pack into another folder. Without this file, the shards can still be read."
        )
    return content


def _read_manifest(location: str) -> dict[str, Any]:
    with closing(as_source(location)) as source:
        return parse_manifest(source.read(0, source.size), source.name)


def is_transcoded(folder: str) -> bool:
    """Whether a folder has the manifest of a pack whose videos were encoded again."""
    try:
        manifest = _read_manifest(locations.join(folder, MANIFEST_NAME))
    except (DatasetError, SourceError):
        return False
    return bool(manifest["settings"].get("transcode"))


def is_shard_record(record: Any) -> bool:
    """Whether JSON describes a shard. The name matters most, as a packer may delete that file."""
    return (
        isinstance(record, dict)
        and {"name", "units", "digest"} <= record.keys() <= _RECORD_TYPES.keys()
        and all(has_type(value, _RECORD_TYPES[entry]) for entry, value in record.items())
        and _SHARD_NAME.fullmatch(record["name"]) is not None
        and record["units"] > 0
    )


def check_complete(manifests: Iterable[str], samples: Mapping[str, int]) -> None:
    """Refuse packs that lack samples. `samples` counts those found, by each shard's location.

    Where a pack has lost its manifest too, a gap in the shards' numbers still tells.
    """
    wanted: dict[str, int] = {}
    for location in samples:
        match = _SHARD_NAME.fullmatch(locations.base_name(location))
        if match and (number := int(match[1])):
            wanted[locations.join(locations.parent(location), shard_name(number - 1))] = 0
    for manifest in manifests:
        folder = locations.parent(manifest)
        for record in _read_manifest(manifest)["shards"]:
            wanted[locations.join(folder, record["name"])] = record.get("samples", 0)
    for shard, count in sorted(wanted.items()):
        if shard not in samples:
            raise DatasetError(f"{redact(shard)}: this shard of the pack is missing. {_WAY_OUT}")
        if samples[shard] < count:
            raise DatasetError(
                f"{redact(shard)}: this shard of the pack has only {samples[shard]:,} of its "
                f"{count:,} samples. {_WAY_OUT}"
            )
