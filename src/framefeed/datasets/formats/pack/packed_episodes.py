"""A robot's episode in a pack: one member with its whole table, to which each row links.

The member is a `RowFile` whose notes are {"name", "length", "fps", "cameras": {name: footage}}.
A footage has the fields of `Footage`, and its "depth" those of `DepthCoding`.
"""

from __future__ import annotations

import io
from collections.abc import Hashable, Mapping
from typing import Any

from framefeed.datasets.episodes.depth_coding import DepthCoding
from framefeed.datasets.episodes.episode import Episode, EpisodeRow, RowValues
from framefeed.datasets.episodes.footage import Footage
from framefeed.datasets.episodes.row_file import RowFile, TableColumns, write_rows
from framefeed.datasets.sample import Sample
from framefeed.errors import DatasetError
from framefeed.sources import Source
from framefeed.sources.member import MemberSource

_REMEMBERED = 4096
_opened: dict[Hashable, PackedEpisode] = {}


def episode_member(episode: Episode, start: int = 0, stop: int | None = None) -> bytes:
    """The member, or what it would be with only some of the rows."""
    stop = episode.length if stop is None else stop
    cameras = {
        name: each._asdict() | {"depth": each.depth and each.depth._asdict()}
        for name, each in episode.cameras.items()
    }
    notes = {"name": episode.name, "length": episode.length, "fps": episode.fps, "cameras": cameras}
    write_rows(file := io.BytesIO(), stop - start, [episode.read(start, stop)], notes)
    return file.getvalue()


def row_entries(sample: Sample) -> dict[str, Any]:
    """What the sample's note says. `row_values` means that its fields are those in the table."""
    if sample.row is None:
        return {}
    return {"row": sample.row.position, "row_values": has_row_values(sample)}


def has_row_values(sample: Sample) -> bool:
    return isinstance(sample.fields, RowValues) and sample.fields.row == sample.row


def restore_row(sample: Sample, note: Mapping[str, Any], member: Source | None) -> None:
    """Give a sample what `row_entries` has put in its note, and its episode's member."""
    if "row" not in note:
        return
    try:
        if member is None:
            raise ValueError("it is missing")
        episode = _episode_in(member)
        if note["row"] not in range(episode.length):
            raise ValueError(f"it has no row {note['row']!r}")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DatasetError(
            f"{sample!r}: its episode's table cannot be read: {error}. Pack the dataset again."
        ) from error
    sample.row = EpisodeRow(episode, note["row"])
    if note.get("row_values"):
        sample.fields = RowValues(sample.row)


def _episode_in(member: Source) -> PackedEpisode:
    if not (isinstance(member, MemberSource) and member.parent_fingerprint):
        return PackedEpisode(member)
    key = member.identity, member.parent_fingerprint
    if (episode := _opened.get(key)) is None:
        if len(_opened) >= _REMEMBERED:
            _opened.clear()
        episode = _opened[key] = PackedEpisode(member)
    return episode


class PackedEpisode(Episode):
    def __init__(self, member: Source) -> None:
        self._file = RowFile(member)
        notes = self._file.notes
        self.identity, self.columns = str(member.identity), self._file.names
        self.name, self.length, self.fps = notes["name"], notes["length"], notes["fps"]
        self.cameras = {
            name: Footage(**each | {"depth": each["depth"] and DepthCoding(**each["depth"])})
            for name, each in notes["cameras"].items()
        }

    def read(self, start: int, stop: int) -> TableColumns:
        return self._file.read(start, stop)
