"""`Episode`, and `EpisodeRow`, which ties a sample to one of its time steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import NDArray

from framefeed.datasets.episodes.footage import Footage
from framefeed.datasets.episodes.row_file import TableColumns
from framefeed.datasets.ranges import FrameRange
from framefeed.errors import FrameNotFoundError


class Episode(ABC):
    """A table with a row for each time step, and where each camera has filmed them.

    Making one reads nothing. The table has a `timestamp` column, in seconds from its first row.
    """

    name: str
    """What messages call it."""
    identity: str
    """Equal for objects that stand for the same episode."""
    length: int
    fps: float
    columns: Sequence[str]
    cameras: Mapping[str, Footage]

    @abstractmethod
    def read(self, start: int, stop: int) -> TableColumns:
        """Some rows of every column."""

    def faults(self) -> list[str]:
        """What the dataset says wrongly about where the episode's files are."""
        return []

    def no_frame(self, row: int, camera: str, video: str, times: NDArray[Any]) -> Exception:
        """The error for a row that has no frame in the video whose frames start at `times`."""
        footage = self.cameras[camera]
        cause = f"the video has {len(times):,} frames for {footage.rows_in_video:,} rows"
        if footage.is_contested:
            cause += ", and another episode is said to be in the same place"
        elif len(times) == footage.rows_in_video:
            cause = "no frame starts at the row's timestamp"
        return FrameNotFoundError(
            f"{video}: no frame is known to be that of row {row} of {self.name}, which is said to "
            f"start at {footage.start_seconds:g} s: {cause}. Leave the episode out with episodes=, "
            'or pass on_error="skip".'
        )


class EpisodeRow(NamedTuple):
    """A time step of an episode, counted from 0."""

    episode: Episode
    position: int


class RowValues(Mapping[str, Any]):
    """The values in a row, which are read when the first of them is asked for."""

    def __init__(self, row: EpisodeRow) -> None:
        self.row = row

    @cached_property
    def _values(self) -> dict[str, Any]:
        episode, position = self.row
        return {key: each[0] for key, each in episode.read(position, position + 1).items()}

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self.row.episode.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.row.episode.columns)

    def __len__(self) -> int:
        return len(self.row.episode.columns)

    def __repr__(self) -> str:
        return f"<fields {', '.join(self)}>"


def stated_places(row: EpisodeRow) -> tuple[dict[str, FrameRange], dict[str, int]]:
    """By camera, the episode's frames and the row's, if the dataset's stated times are right."""
    ranges: dict[str, FrameRange] = {}
    episode, anchors = row.episode, {}
    for name, footage in episode.cameras.items():
        first = max(round(footage.start_seconds * episode.fps), 0)
        ranges[name], anchors[name] = (first, first + episode.length), first + row.position
    return ranges, anchors
