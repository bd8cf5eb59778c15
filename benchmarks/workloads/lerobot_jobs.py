"""What the `lerobot` workload runs in LeRobot's own environment, each job in a fresh process."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

FPS, EPISODES, LENGTH, HEIGHT, WIDTH, JOINTS = 30, 4, 150, 480, 640, 14
CAMERAS = ("observation.images.front", "observation.images.wrist")
SIDE, BATCH_SIZE = 224, 8
OFFSETS = {
    "ACT": {"action": [step / FPS for step in range(50)]},
    "diffusion": dict.fromkeys([*CAMERAS, "observation.state"], (-1 / FPS, 0.0))
    | {"action": [step / FPS for step in range(-1, 15)]},
}
_BATCHES = 12


def record(out: str, *videos: str) -> None:
    """A dataset by LeRobot's writer, with its default encoding, whose cameras show two videos."""
    import av
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    camera = {"dtype": "video", "shape": (HEIGHT, WIDTH, 3), "names": ["h", "w", "channels"]}
    vector = {"dtype": "float32", "shape": (JOINTS,), "names": None}
    features = {key: dict(camera) for key in CAMERAS}
    features |= {"observation.state": vector, "action": vector}
    dataset = LeRobotDataset.create("local/footage", FPS, features, root=out)
    rng = np.random.default_rng(0)
    views = zip(*(av.open(video).decode(video=0) for video in videos), strict=True)
    for _ in range(EPISODES):
        for frames in itertools.islice(views, LENGTH):
            state, action = rng.standard_normal((2, JOINTS), np.float32)
            row = dict(zip(CAMERAS, (it.to_ndarray(format="rgb24") for it in frames), strict=True))
            dataset.add_frame(row | {"observation.state": state, "action": action, "task": "go"})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


def read_with_lerobot(root: str, rows: str, out: str) -> None:
    """Each policy's figures for the rows in the file `rows`, saved to `out`."""
    import torch
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from torchvision.transforms.v2 import Resize

    torch.set_num_threads(1)
    figures = {}
    for policy, offsets in OFFSETS.items():
        resize = Resize((SIDE, SIDE)) if policy == "diffusion" else None
        options = {"delta_timestamps": offsets, "video_backend": "torchcodec"}
        dataset = LeRobotDataset("local/footage", root, image_transforms=resize, **options)
        loader = torch.utils.data.DataLoader(dataset, BATCH_SIZE, sampler=np.load(rows).tolist())
        figures |= {f"{policy}/{key}": each for key, each in measure(iter(loader)).items()}
    np.savez(out, **figures)


def measure(batches: Iterator[dict[str, Any]]) -> dict[str, Any]:
    """The first batch, which is not timed, and the CPU `milliseconds` of an item after it."""
    first = {key: np.asarray(values).copy() for key, values in next(batches).items()}
    next(batches)
    started = time.process_time()
    items = sum(len(batch["index"]) for batch in itertools.islice(batches, _BATCHES))
    return first | {"milliseconds": 1000 * (time.process_time() - started) / items}


if __name__ == "__main__":
    {"record": record, "read": read_with_lerobot}[sys.argv[1]](*sys.argv[2:])
