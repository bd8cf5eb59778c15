"""The members of a sample that are not videos, decoded as WebDataset does."""

from __future__ import annotations

import gzip
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np

from framefeed.datasets.formats.pack.notes import EPISODE_FIELD, SAMPLE_NOTE, TIMELINE_FIELD
from framefeed.errors import DatasetError, FramefeedError
from framefeed.limits import Limit
from framefeed.sources import Source
from framefeed.sources.member import MemberSource

FIELD_BYTES = Limit("FRAMEFEED_MAX_FIELD_BYTES", 1 << 30, "bytes")


class MemberFields(Mapping[str, Any]):
    """Fields that are read and decoded when first asked for. Pickles stay bytes."""

    def __init__(self, members: dict[str, Source], note: dict[str, Any]) -> None:
        self.members = members
        """The undecoded bytes, by WebDataset's name of the field."""
        self._values: dict[str, Any] = {}
        self._fetched: dict[str, bytes] = {}
        self.note = note
        """What a pack says about the sample; empty in other shards."""

    @cached_property
    def _places(self) -> dict[str, str | None]:
        """For each name its member, or None where the note holds the value."""
        renamed, members = self.note.get("members", {}), self.members
        ours = SAMPLE_NOTE, TIMELINE_FIELD, EPISODE_FIELD
        taken = [*ours, *renamed.values()] if SAMPLE_NOTE in members else []
        places = {field: field for field in members if field not in taken}
        return {**places, **renamed, **dict.fromkeys(self.note.get("fields", {}))}

    def __getitem__(self, name: str) -> Any:
        field = self._places[name]
        if field is None:
            return self.note["fields"][name]
        if field not in self._values:
            if field not in self._fetched:
                self._fetched = _read_with_neighbours(field, self.members)
            data = self._fetched.pop(field)
            self._values[field] = decode_field(field, data, self.members[field].name)
        return self._values[field]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return f"<fields {', '.join(self)}>"


def decode_field(field: str, data: bytes, name: str) -> Any:
    """The value of a member's bytes, by the ending of its field. `name` is for messages."""
    try:
        ending = field.rpartition(".")[2]
        if ending == "gz":
            ending, data = field.removesuffix(".gz").rpartition(".")[2], _gunzip(data, name)
        if ending in ("txt", "text", "transcript"):
            return data.decode("utf-8")
        if ending in ("cls", "cls2", "index", "inx", "id"):
            return _integer(data)
        if ending in ("json", "jsn"):
            return json.loads(data)
        return _numpy(data, name) if ending in ("npy", "npz") else data
    except FramefeedError:
        raise
    except Exception as error:  # NumPy and zipfile raise many kinds
        raise DatasetError(
            f"{name}: not a valid {field} field: {error}. Repair it, or leave the sample out."
        ) from error


def read_member(member: Source) -> bytes:
    """The undecoded bytes of a field."""
    FIELD_BYTES.check(member.size, member.name, "the field")
    with closing(member.copy()) as own:
        return own.read(0, own.size)


def _read_with_neighbours(field: str, members: dict[str, Source]) -> dict[str, bytes]:
    """Over a network, one request for a sample's small fields is far cheaper than one each."""
    wanted = members[field]
    if not isinstance(wanted, MemberSource) or wanted.size > wanted.merge_gap:
        return {field: read_member(wanted)}
    first, last = wanted.offset - wanted.merge_gap, wanted.offset + wanted.size + wanted.merge_gap
    near = {
        name: each
        for name, each in members.items()
        if isinstance(each, MemberSource) and each.parent.name == wanted.parent.name
        if first <= each.offset <= last - each.size
    }
    start = min(each.offset for each in near.values())
    stop = max(each.offset + each.size for each in near.values())
    data = read_member(wanted.moved(start, stop - start))
    return {name: data[each.offset - start :][: each.size] for name, each in near.items()}


def _gunzip(data: bytes, name: str) -> bytes:
    result = bytearray()
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
        while part := file.read(1 << 20):
            result += part
            FIELD_BYTES.check(len(result), name, "the start of the decompressed field")
    return bytes(result)


def _integer(data: bytes) -> int | str:
    """An `id` or a `cls` is often a word, which is no reason to lose the sample."""
    text = data.decode("utf-8-sig").strip()
    try:
        return int(text)
    except ValueError:
        return text


def _numpy(data: bytes, name: str) -> Any:
    """An array or a dict of them. Arrays of objects are pickles, so their member stays bytes."""
    try:
        if not data.startswith(b"PK"):
            return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        FIELD_BYTES.check(size, name, "the decompressed field")
        return dict(np.load(io.BytesIO(data), allow_pickle=False))
    except ValueError as error:
        if "allow_pickle" in str(error):
            return data
        raise
