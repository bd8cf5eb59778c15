"""Shards as a dataset."""

from __future__ import annotations

import os
from array import array
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from framefeed._support.job_pool import JobPool
from framefeed.datasets.dataset import ArchiveEntry, Dataset, warn
from framefeed.datasets.formats.interface import Format
from framefeed.datasets.formats.pack.notes import (
    EPISODE_FIELD,
    SAMPLE_NOTE,
    TIMELINE_FIELD,
    damaged_note,
    parse_note,
)
from framefeed.datasets.formats.pack.packed_annotations import restore_annotations
from framefeed.datasets.formats.pack.packed_episodes import restore_row
from framefeed.datasets.formats.pack.packed_robot import PackedRobot, joined
from framefeed.datasets.formats.pack.unfinished import warn_if_unfinished
from framefeed.datasets.formats.shards import grouping
from framefeed.datasets.formats.shards.fields import MemberFields, decode_field, read_member
from framefeed.datasets.formats.shards.tar import is_archive
from framefeed.datasets.sample import Sample
from framefeed.datasets.string_table import Texts
from framefeed.errors import DatasetError, OptionError
from framefeed.sources import Source, is_url
from framefeed.sources.locations import consulted
from framefeed.sources.member import MemberSource

_REMOTE_THREADS = 8


class ShardDataset(PackedRobot, Dataset):
    """The samples of some shards, in order. `threads` shards are scanned at a time."""

    reads_to_make_samples = True

    def __init__(self, locations: Sequence[str], name: str, threads: int = 1) -> None:
        self.name = name
        self.classes = []
        self.packed_samples: dict[str, int] = {}
        """How many samples each shard of a pack has, by its location."""
        self._shards: list[grouping.Shard] = []
        self._shard_ends = array("q")  # in samples
        self._keys = Texts()
        self._member_bounds = array("q", [0])
        self._label_numbers = array("i")
        self._field_numbers = array("i")
        self._offsets = array("q")
        self._sizes = array("q")
        fields: dict[str, int] = {}
        labels: dict[Any, int] = {}
        left_out: list[str] = []
        links: list[str] = []
        robots = []
        with JobPool(threads=threads if min(threads, len(locations)) > 1 else 0) as pool:
            shards = pool.map(grouping.scan_shard, locations, ahead=2)  # listings are bulky
            for location, shard in zip(locations, shards, strict=True):
                if shard.note is not None:
                    self.packed_samples[location] = len(shard.groups)
                self._add(shard, fields, labels)
                robots.append((shard.note or {}).get("robot"))
                left_out += (f"{key!r} in {shard.source.name}" for key in shard.keys_without_video)
                links += (f"{path!r} in {shard.source.name}" for path in shard.links)
        self.shares_videos = any(shard.shared for shard in self._shards)
        if len(set(map(os.path.dirname, locations))) == 1:  # two packs have other statistics
            self.robot = joined(robots)
        self._fields = list(fields)
        self._labels = self._numbered(list(labels))
        if not self._keys:
            raise DatasetError(f"{name}: no video, as the shards are empty. Check the path.")
        is_pack = all(shard.note is not None for shard in self._shards)
        self.recognised = "a pack" if is_pack else "tar shards"
        if left_out:
            self.recognised += f"; {len(left_out):,} samples without a video left out"
            warn(
                f"{name}: {len(left_out):,} samples have no video and are left out, such as "
                f"{left_out[0]}. The members of a sample must be adjacent (tar --sort=name)."
            )
        if links:
            warn(
                f"{name}: {len(links):,} members are links and are left out, such as {links[0]}. "
                "Write the shards with tar --dereference --hard-dereference."
            )

    def _add(self, shard: grouping.Shard, fields: dict[str, int], labels: dict[Any, int]) -> None:
        classes = (shard.note or {}).get("classes", [])
        if self.classes and classes and classes != self.classes:
            raise DatasetError(
                f"{shard.source.name}: its classes differ from those of the shards before it, so "
                "their labels cannot be mixed. Pack the datasets together, or open each alone."
            )
        self.classes = self.classes or classes
        for key, members, label in shard.groups:
            self._keys.append(key)
            self._label_numbers.append(labels.setdefault(label, len(labels)))
            for field, member in members.items():
                self._field_numbers.append(fields.setdefault(field, len(fields)))
                self._offsets.append(member.offset)
                self._sizes.append(member.size)
            self._member_bounds.append(len(self._offsets))
        note: dict[str, Any] | None = None if shard.note is None else {}  # not the classes again
        self._shards.append(replace(shard, groups=[], keys_without_video=[], note=note))
        self._shard_ends.append(len(self._keys))

    def _numbered(self, labels: list[Any]) -> list[Any]:
        """Where every `cls` is a name, the names become the classes."""
        names = sorted(label for label in labels if isinstance(label, str))
        if names and any(isinstance(label, int) for label in labels):
            key = self._keys[self._label_numbers.index(labels.index(names[0]))]
            raise DatasetError(
                f"{self.name}: the cls of the sample {key!r} is {names[0]!r:.80}, but others are "
                "whole numbers. Use numbers throughout, or names throughout."
            )
        self.classes = self.classes or names
        numbers = {name: number for number, name in enumerate(self.classes)}
        return [numbers.get(label, label) for label in labels]

    def __len__(self) -> int:
        return len(self._keys)

    def _sample(self, position: int) -> Sample:
        return shard_sample(*self.archive_entry(position))

    def archive_entry(self, position: int) -> ArchiveEntry:
        shard = self._shards[bisect_right(self._shard_ends, position)]
        key, fingerprint = self._keys[position], shard.fingerprint
        members: dict[str, MemberSource] = {}
        for at in range(self._member_bounds[position], self._member_bounds[position + 1]):
            field, offset = self._fields[self._field_numbers[at]], self._offsets[at]
            # The loader lets samples share a decode if their videos have one name.
            name = f"{shard.source.name}:{shard.shared.get(offset) or f'{key}.{field}'}"
            tar, size = shard.source.copy(), self._sizes[at]
            members[field] = MemberSource(tar, offset, size, name, parent_fingerprint=fingerprint)
        label = self._labels[self._label_numbers[position]]
        return ArchiveEntry(key, members, label, shard.note is not None)


def shard_sample(key: str, members: Mapping[str, Source], label: Any, in_pack: bool) -> Sample:
    """The sample that some members make up. `label` is what their `cls` stands for.

    In a pack, the sample's note corrects and adds to what WebDataset's conventions say.
    """
    noted = members.get(SAMPLE_NOTE)
    note = {} if noted is None else parse_note(read_member(noted), noted.name)
    cameras = note.get("videos") or grouping.camera_names(members)
    taken = {*cameras, *([note["label_field"]] if "label_field" in note else [])}  # not fields
    renamed = note.get("members", {}).values()
    if not cameras or not members.keys() >= {*taken, *renamed}:
        raise DatasetError(
            f"{members[SAMPLE_NOTE].name}: the sample lacks a member that this describes. Pack "
            "the dataset again."
        )
    if in_pack and "cls" not in renamed:
        taken.add("cls")
    if (field := note.get("label_field")) is not None:
        label = decode_field(field, read_member(members[field]), members[field].name)
    videos: dict[Any, Source] = {name: members[field] for field, name in cameras.items()}
    fields = MemberFields({f: each for f, each in members.items() if f not in taken}, note)
    video, key, label = videos.get(None, videos), note.get("key", key), note.get("label", label)
    places: dict[str, Any] = {
        each: note.get(each) for each in ("frame_range", "time_range", "anchor")
    }
    try:
        sample = Sample(video, key=key, label=label, fields=fields, **places)
    except OptionError as error:  # only a note gives what a sample can refuse
        raise damaged_note(members[SAMPLE_NOTE].name) from error
    restore_annotations(sample, note, members.get(TIMELINE_FIELD))
    restore_row(sample, note, members.get(EPISODE_FIELD))
    return sample


def open_shards(found: list[str], name: str, *, workers: int) -> ShardDataset:
    """The shards that a user has named, or that lie in a folder."""
    for location in found:
        consulted(location)
    for folder in sorted(set(map(os.path.dirname, found))):
        warn_if_unfinished(folder)
    return ShardDataset(found, name, workers or (_REMOTE_THREADS if is_url(found[0]) else 1))


SHARDS = Format(
    "shard",
    lambda it: grouping.is_shard_name(it.location) if it.start is None else is_archive(it.start),
    open_shards,
    options=("workers",),
    records_listing=True,
)
