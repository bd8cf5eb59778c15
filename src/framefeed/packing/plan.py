"""Looks at every sample once, to learn what must be stored and which samples share it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from framefeed._support.job_pool import REMOTE_THREADS, JobPool
from framefeed.datasets import Sample
from framefeed.datasets.dataset import describe
from framefeed.datasets.formats.pack.packed_episodes import episode_member
from framefeed.errors import FramefeedError, OptionError, OptionTypeError
from framefeed.packing.files import pieces
from framefeed.packing.members import MemberKeys, SampleMembers
from framefeed.sources import Source, as_source
from framefeed.video.images.image_sequence import ImageSequence

_REMEMBERED_VIDEOS = 64


@dataclass(frozen=True, slots=True)
class SourceVideo:
    """A video to be packed. Those that compare equal are stored once.

    Bytes in memory have no identity that lasts, so they are told apart by their hash alone.
    """

    name: str
    identity: str
    stamp: str  # changes with the content, but not when a folder of videos is moved
    size: int
    path: str  # of the file that holds it, if that is on this machine
    version: str | None = field(compare=False)


_Recent = dict[str | bytes | ImageSequence, SourceVideo]  # by the video that a sample gave


class PlannedSample(NamedTuple):
    """What is remembered of a sample until its shard is written."""

    position: int
    key: str | None
    member_key: str
    videos: dict[str | None, SourceVideo]
    digest: bytes  # of all that the pack is to hold of it
    problem: str | None  # why it cannot be packed
    is_annotated: bool = False
    is_row: bool = False


class SampleGroup(list[PlannedSample]):
    """Samples that shared videos tie together, and that therefore go in one shard."""

    def videos(self) -> dict[SourceVideo, tuple[int, str | None]]:
        """Each video once, with a sample that has it and its name there."""
        return {video: (one.position, name) for one in self for name, video in one.videos.items()}


def digest_of(groups: Sequence[SampleGroup]) -> str:
    """What a manifest records of a shard's samples, to notice that they have changed."""
    digests = (entry.digest for group in groups for entry in group)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def plan(
    dataset: Sequence[Sample], *, decrypt: bool, advance: Callable[[int], object]
) -> list[SampleGroup]:
    """The groups, in the order of their first samples. `advance` is told how many are done."""
    if not decrypt and (about := describe(dataset)).encrypted:
        raise _encrypted(about.name or "The dataset")
    keys, entries = MemberKeys(), []
    with closing(_looks(dataset, decrypt)) as looks:
        for entry in looks:
            entries.append(entry._replace(member_key=keys.add(entry.key, entry.position)))
            advance(entry.position + 1)
    return _groups(entries)


def stamp_of(source: Source) -> str:
    """What a manifest's digests know of a video: its fingerprint, or else a hash of it."""
    if source.fingerprint is not None:
        return source.fingerprint
    content = hashlib.sha256()
    for piece in pieces(source):
        content.update(piece)
    return content.hexdigest()


def _encrypted(name: str) -> OptionError:
    return OptionError(
        f"{name}: this is encrypted, and a pack is not. To write it in the clear, pass "
        "decrypt=True."
    )


def _looks(dataset: Sequence[Sample], decrypt: bool) -> Generator[PlannedSample, None, None]:
    """Each sample's plan. Threads take over at the first remote video, to wait for servers.

    Samples are still made in this thread, since a dataset need not be safe across threads.
    """
    recent: _Recent = {}
    remaining = _samples(dataset, decrypt)
    for position, sample in remaining:
        yield _look(position, sample, recent)
        if isinstance(sample, Sample) and _is_remote(sample):
            with JobPool(threads=REMOTE_THREADS) as pool:
                yield from pool.map(lambda each: _look(*each, recent), remaining)


def _samples(dataset: Sequence[Sample], decrypt: bool) -> Iterator[tuple[int, Sample | str]]:
    """Each position with its sample, or with the reason why that cannot be made."""
    for position in range(len(dataset)):
        try:
            sample = dataset[position]
        except FramefeedError as error:
            yield position, str(error)
            continue
        check_sample(sample, position)
        if sample.encrypted and not decrypt:
            raise _encrypted(repr(sample))
        yield position, sample


def check_sample(sample: object, position: int) -> None:
    """Refuse an item of a dataset that is not a `Sample`."""
    if not isinstance(sample, Sample):
        raise OptionTypeError(
            f"Item {position} of the dataset is {sample!r:.200}, not a Sample. Wrap each video in "
            "framefeed.Sample, or use open_dataset()."
        )


def _is_remote(sample: Sample) -> bool:
    with suppress(FramefeedError):
        given = sample.video.values() if isinstance(sample.video, Mapping) else [sample.video]
        return any(as_source(each).is_remote for each in given if isinstance(each, str | Source))
    return False


def _identify(sample: Sample, name: str | None, recent: _Recent) -> SourceVideo:
    """A video that is in `recent` is not opened or hashed again."""
    given = sample.video[str(name)] if isinstance(sample.video, Mapping) else sample.video
    if isinstance(given, str | bytes | ImageSequence) and (video := recent.get(given)):
        return video
    with closing(sample.open_source(name)) as source:
        is_stored = bool(source.fingerprint)
        video = SourceVideo(
            name=source.name if is_stored else f"<{source.size:,} bytes>",
            identity=source.identity if is_stored and isinstance(source.identity, str) else "",
            stamp=stamp_of(source),
            size=source.size,
            path="" if source.is_remote else source.location or "",
            version=source.version,
        )
    if len(recent) >= _REMEMBERED_VIDEOS:
        recent.clear()
    if isinstance(given, str | bytes | ImageSequence):
        recent[given] = video
    return video


def _look(position: int, sample: Sample | str, recent: _Recent) -> PlannedSample:
    if isinstance(sample, str):
        return PlannedSample(position, None, "", {}, b"unreadable", sample)
    digest = hashlib.sha256(ascii(sample.key).encode())
    try:
        videos = {name: _identify(sample, name, recent) for name in sample.video_names}
        if (row := sample.row) is not None:
            digest.update(episode_member(row.episode, row.position, row.position + 1))
            if not videos:
                raise OptionError(f"{sample!r}: it has no camera, and so needs no pack.")
    except FramefeedError as error:
        return PlannedSample(position, sample.key, "", {}, digest.digest(), str(error))
    members = SampleMembers(sample, "", dict.fromkeys(videos, "mp4"))
    digest.update(ascii([(name, video.stamp) for name, video in videos.items()]).encode())
    # Different files can have one size and time, as after unpacking an archive that keeps none.
    digest.update(ascii([os.path.basename(video.path) for video in videos.values()]).encode())
    for member, data in members.data.items():
        digest.update(f"{member}:{len(data)}:".encode() + data)
    is_annotated = isinstance(sample.annotations, list | tuple) and bool(sample.annotations)
    kinds = is_annotated, sample.row is not None
    return PlannedSample(position, sample.key, "", videos, digest.digest(), None, *kinds)


def _groups(entries: list[PlannedSample]) -> list[SampleGroup]:
    """The connected components of samples and videos, by union-find."""
    leaders = list(range(len(entries)))

    def leader(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
            position = leaders[position]
        return position

    first_use: dict[SourceVideo, int] = {}
    for entry in entries:
        for video in entry.videos.values():
            earlier = first_use.setdefault(video, entry.position)
            low, high = sorted((leader(earlier), leader(entry.position)))
            leaders[high] = low
    groups: dict[int, SampleGroup] = {}
    for entry in entries:
        groups.setdefault(leader(entry.position), SampleGroup()).append(entry)
    return list(groups.values())
