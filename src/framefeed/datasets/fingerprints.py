"""What a loader's state keeps of a dataset, to tell whether its samples have changed order.

A fingerprint is a few named checksums. Two agree unless a checksum that both have differs, so a
dataset may gain or lose its saved index in between. Labels, fields and the dataset's location play
no part.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from framefeed.datasets.sample import Sample
from framefeed.errors import FramefeedError

Fingerprint: TypeAlias = dict[str, int]

PROBES = 10_000
"""The most samples that are made to take a fingerprint."""


def name_of_sample(sample: object) -> str:
    """What tells a sample from the others of its dataset, wherever that is stored."""
    if not isinstance(sample, Sample):  # the loader says so when it gets there
        return ""
    name = sample.key
    if name is None:
        videos = sample.video.values() if isinstance(sample.video, Mapping) else [sample.video]
        name = " ".join(map(_file_name, videos))
    elif _is_location(str(name), sample.video):
        name = _file_name(str(name))
    if sample.frame_range is None and sample.time_range is None and sample.anchor is None:
        return str(name)
    return f"{name} {sample.frame_range} {sample.time_range} {sample.anchor}"


def _is_location(key: str, video: Any) -> bool:
    """Whether a key says where the video is, and so changes when the dataset moves."""
    is_video = isinstance(video, str | os.PathLike) and key == os.fspath(video)
    return is_video or key.startswith("/") or "://" in key


def _file_name(video: Any) -> str:
    if isinstance(video, bytes | bytearray | memoryview):
        return str(len(video))
    location = getattr(video, "location", video)
    if not isinstance(location, str | os.PathLike):
        return ""
    return os.path.basename(os.fsdecode(location).partition("?")[0])  # a signature changes


def checksum_of_names(name_at: Callable[[int], str], positions: Iterable[int]) -> int:
    value = 0
    for position in positions:
        try:
            name = name_at(position)
        except (FramefeedError, OSError):  # that is for a loader's `on_error` to deal with
            name = ""
        value = zlib.crc32(f"{name}\0".encode(errors="backslashreplace"), value)
    return value


def probed(name_at: Callable[[int], str], count: int, probes: int) -> Fingerprint:
    """From the names of all `count` samples, or of some if there are more than `probes`."""
    if count <= probes:
        return {"names": checksum_of_names(name_at, range(count))}
    probes = max(probes // 10, 2)  # enough to notice that a long dataset has shifted
    positions = (at * (count - 1) // (probes - 1) for at in range(probes))
    return {"some": checksum_of_names(name_at, positions)}


def combined(parts: Sequence[Fingerprint]) -> Fingerprint:
    """For datasets laid end to end. A checksum's name says which of them it covers."""
    joined = {}
    for kind in sorted({kind for part in parts for kind in part}):
        covered = {at: part[kind] for at, part in enumerate(parts) if kind in part}
        name = f"{kind.partition('/')[0]}/{zlib.crc32(f'{kind}{[*covered]}'.encode()):08x}"
        joined[name] = zlib.crc32(repr(covered).encode())
    return joined


def agree(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return all(first[kind] == second[kind] for kind in first.keys() & second.keys())
