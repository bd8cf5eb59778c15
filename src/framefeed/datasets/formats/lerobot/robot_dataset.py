"""A LeRobot dataset as a sample for each row."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.dataset import Dataset
from framefeed.datasets.episodes.episode import EpisodeRow
from framefeed.datasets.formats.interface import Format, SourcePath
from framefeed.datasets.formats.lerobot.episode_list import read_episodes
from framefeed.datasets.formats.lerobot.info import INFO_PATH, RobotInfo, read_file, understanding
from framefeed.datasets.formats.lerobot.recording import Recording
from framefeed.datasets.formats.lerobot.statistics import Statistics, read_statistics
from framefeed.datasets.sample import Sample
from framefeed.errors import DatasetError, OptionError, OptionTypeError, SourceError
from framefeed.sources import locations, redact
from framefeed.sources.remote.policy import UnreachableError


class RobotDataset(Dataset):
    """The rows of some episodes, in the order of `index`. No table is read until a row is.

    A sample's videos are the cameras, and its fields are the row's values and its `task`.
    """

    shares_videos = True

    def __init__(
        self,
        info: RobotInfo,
        *,
        episodes: Iterable[int] | None = None,
        cameras: Iterable[str] | None = None,
        subset: str | None = None,
    ) -> None:
        self.name, self.classes = redact(info.root), []
        self.fps = info.fps
        """Rows a second."""
        self.cameras = _chosen_cameras(info, cameras)
        self.features = {
            key: feature
            for key, feature in info.features.items()
            if key in self.cameras or key not in info.cameras
        }
        """The `dtype`, `shape` and `names` of each column and each chosen camera."""
        self._recording = recording = Recording(info, self.cameras)
        is_chosen = _is_chosen(self.name, recording.numbers, episodes)
        self._chosen = np.flatnonzero(is_chosen & _is_in_split(info, recording.numbers, subset))
        self._bounds = np.append(0, recording.lengths[self._chosen].cumsum())
        self.recognised = (
            f"a LeRobot {info.version} dataset; {len(self._chosen):,} episodes, and the cameras "
            f"{', '.join(self.cameras) or '(none)'}"
        )

    @cached_property
    def stats(self) -> Statistics:
        """By feature, the stored `min`, `max`, `mean`, `std` and so on of the whole dataset."""
        return read_statistics(self._recording.info)

    @property
    def tasks(self) -> list[str]:
        """The tasks, in the order of `task_index`."""
        return list(self._recording.reader.texts["task"].values())

    @cached_property
    def episodes(self) -> dict[int, dict[str, Any]]:
        """By `episode_index`, each chosen one's `length`, `tasks`, and `rows` in this dataset."""
        table = read_episodes(self._recording.info, ["tasks"])
        columns = [table[key][self._chosen].tolist() for key in ("episode_index", "tasks")]
        rows = map(range, self._bounds[:-1].tolist(), self._bounds[1:].tolist())
        return {
            number: {"episode_index": number, "length": len(own), "tasks": tasks, "rows": own}
            for number, tasks, own in zip(*columns, rows, strict=True)
        }

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def _sample(self, position: int) -> Sample:
        at = int(self._bounds.searchsorted(position, "right")) - 1
        episode = self._recording.episode(self._chosen[at])
        row = EpisodeRow(episode, position - int(self._bounds[at]))
        return Sample.of_row(row, episode.videos, key=f"{episode.name}, row {row.position}")

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {len(self):,} rows in {len(self._chosen):,} episodes>"


def _chosen_cameras(info: RobotInfo, given: Iterable[str] | None) -> list[str]:
    if given is None:
        return info.cameras
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if unknown := [name for name in names if name not in info.cameras]:
        raise OptionError(
            f"{redact(info.root)}: it has no camera {unknown[0]!r}. Choose from {info.cameras}."
        )
    return list(dict.fromkeys(names))


def _is_chosen(name: str, numbers: NDArray[Any], given: Iterable[int] | None) -> NDArray[np.bool_]:
    if given is None:
        return np.ones(len(numbers), bool)
    try:
        items = given.tolist() if hasattr(given, "tolist") else list(given)
        wanted = {operator.index(each) for each in items}
        if any(isinstance(each, bool) for each in items):
            raise TypeError
    except TypeError:
        raise OptionTypeError(
            f"{name}: episodes={given!r:.80} must be a list of episode numbers, such as [0, 3]."
        ) from None
    if not wanted or (unknown := wanted.difference(numbers.tolist())):
        cause = f"it has no episode {min(unknown)}" if wanted else "episodes is empty"
        raise OptionError(f"{name}: {cause}. Choose from {numbers[0]} to {numbers[-1]}.")
    return np.isin(numbers, list(wanted))


def _is_in_split(info: RobotInfo, numbers: NDArray[Any], subset: str | None) -> NDArray[np.bool_]:
    if subset is None:
        return np.ones(len(numbers), bool)
    splits = info.stated.get("splits") or {}
    if subset not in splits:
        raise DatasetError(f"{info.root}: subset={subset!r} is not there. Choose from {[*splits]}.")
    with understanding(info.location):
        start, stop = map(int, splits[subset].split(":"))
    return (numbers >= start) & (numbers < stop)


def _is_lerobot(path: SourcePath) -> bool:
    if not path.is_folder:
        return False
    try:
        content = read_file(locations.join(locations.absolute(path.location), INFO_PATH))
    except UnreachableError:
        raise
    except SourceError:  # a private bucket says "denied" of a missing file
        return False
    return b'"codebase_version"' in content.replace(b"\0", b"")  # it may be UTF-16


def _open(folders: Sequence[str], name: str, **options: Any) -> Dataset:
    if len(folders) > 1:
        raise DatasetError(
            f"{name}: several LeRobot datasets cannot be opened as one. Open each, and mix() them."
        )
    return RobotDataset(RobotInfo(locations.absolute(folders[0])), **options)


LEROBOT = Format("LeRobot dataset", _is_lerobot, _open, ("episodes", "cameras", "subset"))
