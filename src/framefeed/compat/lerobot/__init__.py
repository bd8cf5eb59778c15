"""The reading half of LeRobot's dataset classes, for a change of import. It needs PyTorch.

from framefeed.compat.lerobot import LeRobotDataset

dataset = LeRobotDataset("me/pick", root="pick", delta_timestamps={"action": [0.0, 0.1]})
item = dataset[0]
"""

from framefeed.compat.lerobot.lerobot_dataset import LeRobotDataset
from framefeed.compat.lerobot.lerobot_metadata import LeRobotDatasetMetadata

__all__ = ["LeRobotDataset", "LeRobotDatasetMetadata"]
