"""`LeRobotDataset`: LeRobot's items, read by framefeed."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from framefeed._support.arguments import one_of
from framefeed.compat.lerobot.lerobot_metadata import LeRobotDatasetMetadata
from framefeed.datasets.episodes.depth_coding import DEPTH_UNITS
from framefeed.datasets.formats.lerobot.robot_dataset import RobotDataset
from framefeed.loading import Window
from framefeed.loading.order.steps import Draw
from framefeed.loading.reading.result import SampleResult
from framefeed.loading.reading.sample_reader import Request, SampleReader


class LeRobotDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """A dataset in LeRobot's format v2.0, v2.1 or v3.0, whose items equal LeRobot's.

    It only reads. Unlike LeRobot's, it may be read before PyTorch forks its workers.

        dataset = LeRobotDataset("me/pick", root="pick", delta_timestamps={"action": [0.0, 0.1]})
        loader = torch.utils.data.DataLoader(dataset, batch_size=8, shuffle=True)

    Args:
        repo_id: Without `root`, the dataset is sought under this name in LeRobot's own folder, and
            otherwise streamed from the Hugging Face Hub.
        root: The dataset's folder or URL.
        episodes: The `episode_index` of each episode to read. They come in the dataset's order.
        image_transforms: Called with the tensor of each camera but those of depth.
        delta_timestamps: Offsets in seconds, by camera or column, as for `Window`.
        tolerance_s: How far an offset may be from a whole number of rows.
        revision: The branch, tag or commit on the Hub.
        return_uint8: Give the frames of videos as uint8, and not as float32 in [0, 1].
        depth_output_unit: "mm" or "m".
        download_videos, video_backend: Taken so that existing calls work; they have no effect.
    """

    def __init__(
        self,
        repo_id: str,
        root: str | os.PathLike[str] | None = None,
        episodes: Iterable[int] | None = None,
        image_transforms: Callable[[torch.Tensor], Any] | None = None,
        delta_timestamps: Mapping[str, Sequence[float]] | None = None,
        tolerance_s: float = 1e-4,
        revision: str | None = None,
        *,
        return_uint8: bool = False,
        depth_output_unit: str = "mm",
        download_videos: bool = True,
        video_backend: str | None = None,
    ) -> None:
        self.meta = LeRobotDatasetMetadata(repo_id, root, revision)
        self.repo_id, self.root, self.revision = repo_id, self.meta.root, self.meta.revision
        self.fps, self.features = self.meta.fps, self.meta.features
        self.image_transforms, self.delta_timestamps = image_transforms, delta_timestamps
        self.tolerance_s = tolerance_s
        unit = one_of("depth_output_unit", depth_output_unit, DEPTH_UNITS)
        info = copy.copy(self.meta.checked_info)
        info.depth = {key: coding._replace(unit=unit) for key, coding in info.depth.items()}
        self._rows = RobotDataset(info, episodes=episodes)
        self.episodes = None if episodes is None else list(self._rows.episodes)
        self._kept_as_bytes = self.meta.video_keys if return_uint8 else []
        window = Window(delta_timestamps or {}, tolerance=tolerance_s)
        self._reader = SampleReader(window, layout="TCHW", backend="CPU", annotations=False)
        self._reader.check_keys(self._rows)

    @property
    def num_frames(self) -> int:
        """The number of rows in the chosen episodes."""
        return len(self._rows)

    @property
    def num_episodes(self) -> int:
        return len(self._rows.episodes)

    @property
    def episode_data_index(self) -> dict[str, torch.Tensor]:
        """Where each chosen episode's items start ("from") and stop ("to")."""
        rows = [episode["rows"] for episode in self._rows.episodes.values()]
        starts, stops = torch.tensor([[each.start, each.stop] for each in rows]).T
        return {"from": starts, "to": stops}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """A `DataLoader`'s whole batch, so that neighbouring rows share their decode."""
        requests = [
            Request(self._rows[each], Draw(0, 0, int(each) % len(self))) for each in indices
        ]
        return list(map(self._item, self._reader.read(requests)))

    def _item(self, result: SampleResult) -> dict[str, Any]:
        item = {
            key: torch.from_numpy(np.array(value))
            if isinstance(value, np.ndarray | np.generic)
            else value
            for key, value in result.fields.items()
        }
        for key, clip in result.frames.items():
            frames = torch.from_numpy(clip[0] if key in (result.single_frames or ()) else clip)
            if key not in self.meta.depth_keys:
                if key not in self._kept_as_bytes:
                    frames = frames.float().div_(255)
                if self.image_transforms is not None:
                    frames = self.image_transforms(frames)
            item[str(key)] = frames
        return item

    def __repr__(self) -> str:
        return f"<LeRobotDataset {self.repo_id}: {len(self):,} rows>"
