"""Looks at every sample once, to learn what must be stored and which samples share it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from framefeed._support.mapping import ordered_map
from framefeed.datasets import Sample
from framefeed.errors import FramefeedError, OptionError, OptionTypeError
from framefeed.packing.files import is_remote, outermost, pieces
from framefeed.packing.members import MemberKeys, Members
from framefeed.sources import FileSource, Source, as_source

_REMOTE_THREADS = 16
_REMEMBERED_VIDEOS = 64


class Video(NamedTuple):
    """Equal for sources of the same bytes."""

    place: str  # empty for bytes in memory
    stamp: str  # changes with the content, but not when a folder of videos is moved
    size: int
    path: str  # of the file that holds it, if that is on this machine

    @property
    def name(self) -> str:
        return self.place.partition("\n")[0] or f"<{self.size:,} bytes>"


class Entry(NamedTuple):
    position: int
    key: str | None
    member_key: str
    videos: dict[str | None, Video]
    digest: bytes  # of all that the pack is to hold of it
    problem: str | None  # why it cannot be packed
    is_annotated: bool = False


@dataclass(slots=True)
class Unit:
    """Samples that shared videos tie together, and that therefore go in one shard."""

    entries: list[Entry] = field(default_factory=list)

    def videos(self) -> dict[Video, tuple[int, str | None]]:
        """Each video once, with a sample that has it and its name there."""
        return {
            video: (entry.position, name)
            for entry in self.entries
            for name, video in entry.videos.items()
        }


def digest_of(units: Sequence[Unit]) -> str:
    digests = (entry.digest for unit in units for entry in unit.entries)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def plan(
    dataset: Sequence[Sample], *, decrypt: bool, advance: Callable[[int], object]
) -> list[Unit]:
    """The units, in the order of their first samples. `advance` is told each sample's number."""
    _check_encryption(dataset, decrypt)
    keys, entries = MemberKeys(), []
    with closing(_looks(dataset, decrypt)) as looks:
        for entry in looks:
            entries.append(entry._replace(member_key=keys.add(entry.key, entry.position)))
            advance(entry.position + 1)
    return _units(entries)


def stamp_of(source: Source) -> str:
    if source.fingerprint is not None:
        return source.fingerprint
    content = hashlib.sha256()
    for piece in pieces(source):
        content.update(piece)
    return content.hexdigest()


def _check_encryption(subject: Any, decrypt: bool) -> None:
    if getattr(subject, "encrypted", False) and not decrypt:
        raise OptionError(
            f"{getattr(subject, 'name', None) or repr(subject)}: this is encrypted, and a pack is "
            "not. To write it in the clear, pass decrypt=True."
        )


def _looks(dataset: Sequence[Sample], decrypt: bool) -> Generator[Entry, None, None]:
    """Datasets need not be safe across threads, so only the waiting for servers is spread."""
    identify = lru_cache(_REMEMBERED_VIDEOS)(_identify)

    def samples() -> Iterator[tuple[int, Sample | FramefeedError]]:
        for position in range(len(dataset)):
            try:
                sample = dataset[position]
            except FramefeedError as error:
                yield position, error
                continue
            if not isinstance(sample, Sample):
                raise OptionTypeError(
                    f"Item {position} of the dataset is {sample!r:.200}, not a Sample. Wrap each "
                    "video in framefeed.Sample, or use open_dataset()."
                )
            _check_encryption(sample, decrypt)
            yield position, sample

    remaining = samples()
    for numbered in remaining:
        yield _look(*numbered, identify)
        if _is_remote(numbered[1]):
            with ThreadPoolExecutor(_REMOTE_THREADS, "framefeed") as pool:
                yield from ordered_map(pool, lambda each: _look(*each, identify), remaining)


def _is_remote(sample: Sample | FramefeedError) -> bool:
    if isinstance(sample, Sample):
        with suppress(FramefeedError):
            given = sample.video.values() if isinstance(sample.video, Mapping) else [sample.video]
            return any(is_remote(as_source(v)) for v in given if isinstance(v, str | Source))
    return False


class _Given:
    """A sample's video. It equals another if both are given as one path or one bytes object."""

    def __init__(self, sample: Sample, name: str | None) -> None:
        self.sample, self.name = sample, name
        given = sample.video[str(name)] if isinstance(sample.video, Mapping) else sample.video
        self._key = given if isinstance(given, str | bytes) else object()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Given) and self._key == other._key


def _identify(given: _Given) -> Video:
    with closing(given.sample.open_source(given.name)) as source:
        whole = outermost(source)
        # The name of a URL hides its query, which may be all that tells two videos apart.
        place = f"{source.name}\n{getattr(whole, 'url', '')}" if source.fingerprint else ""
        path = whole.path if isinstance(whole, FileSource) else ""
        return Video(place, stamp_of(source), source.size, path)


def _look(
    position: int, sample: Sample | FramefeedError, identify: Callable[[_Given], Video]
) -> Entry:
    if not isinstance(sample, Sample):
        return Entry(position, None, "", {}, b"unreadable", str(sample))
    digest = hashlib.sha256(ascii(sample.key).encode())
    try:
        videos = {name: identify(_Given(sample, name)) for name in sample.video_names}
    except FramefeedError as error:
        return Entry(position, sample.key, "", {}, digest.digest(), str(error))
    members = Members(sample, "", dict.fromkeys(videos, "mp4"))
    digest.update(ascii([(name, video.stamp) for name, video in videos.items()]).encode())
    # Different files can have one size and time, as after unpacking an archive that keeps none.
    digest.update(ascii([os.path.basename(video.path) for video in videos.values()]).encode())
    for member, data in members.data.items():
        digest.update(f"{member}:{len(data)}:".encode() + data)
    is_annotated = isinstance(sample.annotations, list | tuple) and bool(sample.annotations)
    return Entry(position, sample.key, "", videos, digest.digest(), None, is_annotated)


def _units(entries: list[Entry]) -> list[Unit]:
    """The connected components of samples and videos, by union-find."""
    leaders = list(range(len(entries)))

    def leader(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
            position = leaders[position]
        return position

    first_use: dict[Video, int] = {}
    for entry in entries:
        for video in entry.videos.values():
            earlier = first_use.setdefault(video, entry.position)
            low, high = sorted((leader(earlier), leader(entry.position)))
            leaders[high] = low
    units: dict[int, Unit] = {}
    for entry in entries:
        units.setdefault(leader(entry.position), Unit()).entries.append(entry)
    return list(units.values())
