"""`LeRobotDatasetMetadata`: what LeRobot's policies and trainer ask about a dataset."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from framefeed.datasets.episodes.row_file import TableColumns
from framefeed.datasets.formats.lerobot.episode_list import read_episodes, read_texts
from framefeed.datasets.formats.lerobot.info import INFO_PATH, RobotInfo
from framefeed.datasets.formats.lerobot.statistics import Statistics, read_statistics
from framefeed.sources import is_url, locations


def _default_root(repo_id: str, revision: str | None) -> str:
    """The folder in which LeRobot keeps a dataset or, if it is not there, the Hub's copy."""
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    home = os.environ.get("HF_HOME", f"{cache}/huggingface")
    folder = Path(os.environ.get("HF_LEROBOT_HOME", f"{home}/lerobot"), repo_id).expanduser()
    if (folder / INFO_PATH).is_file():
        return str(folder)
    return f"hf://datasets/{repo_id}{f'@{revision}' if revision else ''}"


class EpisodeTable:
    """`table[3]` is an episode's row as a dict, and `table["length"]` is a column as a list."""

    def __init__(self, columns: TableColumns) -> None:
        self._columns = {key: column.tolist() for key, column in columns.items()}
        self.column_names = list(columns)

    def __len__(self) -> int:
        return len(self._columns["length"])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._columns[key]
        return {name: column[key] for name, column in self._columns.items()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))


class LeRobotDatasetMetadata:
    """A whole dataset's description, under LeRobot's names. The arguments are `LeRobotDataset`'s.

    Example:
        policy = make_policy(config, ds_meta=LeRobotDatasetMetadata("me/pick", root="pick"))
    """

    def __init__(
        self, repo_id: str, root: str | os.PathLike[str] | None = None, revision: str | None = None
    ) -> None:
        given = _default_root(repo_id, revision) if root is None else root
        location = locations.absolute(locations.as_text(given, "root"))
        self.checked_info = about = RobotInfo(location)
        self.repo_id, self.revision = repo_id, revision or about.version
        self.root = location if is_url(location) else Path(location)
        self.info, self.features, self.fps = about.stated, about.features, about.fps
        self.robot_type: str | None = self.info.get("robot_type")
        self.data_path, self.video_path = self.info["data_path"], self.info.get("video_path")
        self.chunks_size = about.chunk_size
        self.camera_keys, self.depth_keys = list(about.cameras), list(about.depth)
        self.video_keys, self.image_keys = list(about.videos), about.keys_of("image")
        self.names = {key: feature.get("names") for key, feature in self.features.items()}
        self.shapes = {key: feature["shape"] for key, feature in self.features.items()}

    @cached_property
    def stats(self) -> Statistics:
        """By feature, its `min`, `max`, `mean`, `std` and so on, as NumPy arrays."""
        return read_statistics(self.checked_info)

    @cached_property
    def episodes(self) -> EpisodeTable:
        """The table of episodes. The ranges of rows are counted, as stored ones may be wrong."""
        table = read_episodes(self.checked_info, None)
        table["dataset_to_index"] = table["length"].cumsum()
        table["dataset_from_index"] = table["dataset_to_index"] - table["length"]
        return EpisodeTable(table)

    @cached_property
    def _tasks(self) -> dict[int, str]:
        return read_texts(self.checked_info, "task")

    @cached_property
    def tasks(self) -> Any:
        """As the LeRobot that reads this format has them.

        For v3.0 that is a pandas frame of `task_index` by text, and for v2 a dict of the reverse.
        """
        if not self.checked_info.shares_files:
            return dict(self._tasks)
        import pandas

        texts = pandas.Index(list(self._tasks.values()), name="task")
        return pandas.DataFrame({"task_index": list(self._tasks)}, index=texts)

    def get_task_index(self, task: str) -> int | None:
        """The `task_index` of a task, or None if there is no such task."""
        return next((index for index, text in self._tasks.items() if text == task), None)

    @property
    def total_episodes(self) -> int:
        return len(self.episodes)

    @property
    def total_frames(self) -> int:
        return int(self.episodes["dataset_to_index"][-1])

    @property
    def total_tasks(self) -> int:
        return len(self._tasks)

    def __repr__(self) -> str:
        return f"<LeRobotDatasetMetadata {self.repo_id}: {', '.join(self.features)}>"
