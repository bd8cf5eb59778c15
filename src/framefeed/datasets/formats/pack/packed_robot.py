"""What a pack keeps of a robot dataset as a whole, such as its `fps` and `stats`.

It is the entry `robot` of each shard's note, and of the pack's index:

    fps, cameras, features, stats, tasks
                    those of the source
    episode_tasks   {episode_index: its tasks}
    runs            [episode_index, count] for each run of consecutive samples of one episode
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.dataset import ROBOT_DETAILS, Dataset

RobotNote: TypeAlias = dict[str, Any]


def robot_note(dataset: Any, positions: Iterable[int]) -> RobotNote | None:
    """The note for a shard of these samples, or None if the dataset is no robot's."""
    if not (isinstance(dataset, Dataset) and all(hasattr(dataset, each) for each in ROBOT_DETAILS)):
        return None
    note = {name: getattr(dataset, name) for name in ROBOT_DETAILS}
    rows = (row for position in positions if (row := dataset[position].row))
    runs = []
    for _, run in groupby(rows, lambda row: row.episode.identity):
        first, *rest = run
        runs.append([first.episode.read(0, 1)["episode_index"].item(), 1 + len(rest)])
    episodes = note.pop("episodes")
    tasks = {str(number): episodes[number]["tasks"] for number, _ in runs}
    return note | {"episode_tasks": tasks, "runs": runs}


def joined(notes: Sequence[RobotNote | None]) -> RobotNote | None:
    """The note for shards end to end. The last knows best, as the dataset may have grown."""
    known = [note for note in notes if note is not None]
    if not known or len(known) < len(notes):
        return None
    tasks = {number: each for note in known for number, each in note["episode_tasks"].items()}
    runs = [run for note in known for run in note["runs"]]
    return known[-1] | {"episode_tasks": tasks, "runs": runs}


class PackedRobot:
    """Gives a dataset the attributes of the robot dataset that its shards were made from."""

    robot: RobotNote | None = None

    def _noted(self, entry: str) -> Any:
        if self.robot is None:
            raise AttributeError(
                "Only one pack of one robot dataset has `fps`, `stats` and so on. If this is one, "
                "it was made before packs kept them: pack the dataset into a new folder."
            )
        return self.robot[entry]

    @property
    def fps(self) -> float:
        return self._noted("fps")  # type: ignore[no-any-return]

    @property
    def cameras(self) -> list[str]:
        return list(self._noted("cameras"))

    @property
    def tasks(self) -> list[str]:
        return list(self._noted("tasks"))

    @cached_property
    def features(self) -> dict[str, dict[str, Any]]:
        stored = self._noted("features")
        return {key: each | {"shape": tuple(each["shape"])} for key, each in stored.items()}

    @cached_property
    def stats(self) -> dict[str, dict[str, NDArray[Any]]]:
        return {
            key: {name: np.array(value) for name, value in values.items()}
            for key, values in self._noted("stats").items()
        }

    @cached_property
    def episodes(self) -> dict[int, dict[str, Any]]:
        runs, start = defaultdict(list), 0
        for number, count in self._noted("runs"):
            runs[number].append(range(start, start + count))
            start += count
        tasks, episodes = self._noted("episode_tasks"), {}
        for number, own in sorted(runs.items()):
            length, span = sum(map(len, own)), range(own[0].start, own[-1].stop)
            episodes[number] = {
                "episode_index": number,
                "length": length,
                "tasks": tasks[str(number)],
                "rows": span if len(span) == length else list(chain(*own)),
            }
        return episodes
