"""Records datasets with real LeRobot, and compares all that it and framefeed read from them.

It runs in LeRobot's environment, as `run_lerobot.sh` arranges. Usage: lerobot_peer SEED
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets import lerobot_dataset as theirs

import framefeed as ff
from framefeed.compat import lerobot as ours

FPS = 30
FRONT, WRIST = "observation.images.front", "observation.images.wrist"
SIZES = {FRONT: (96, 128), WRIST: (64, 64)}
VECTORS = {"observation.state": (6,), "action": (4,), "next.reward": (1,), "touch": (2, 3)}
TASKS = ["pick up the cube", "open the drawer"]
CHUNK = [step / FPS for step in range(6)]
WINDOWS = [
    None,
    {FRONT: [-0.1, 0], WRIST: [-0.1, 0], "action": CHUNK},
    {FRONT: [0.1], WRIST: [-0.1], "next.reward": [2, 0, 0, -2], "observation.state": [0]},
]
IS_V3 = theirs.CODEBASE_VERSION == "v3.0"
MAX_LEVELS = 3


def draw(number, height, width):
    """A 4x4 grid: twelve bits of the number, lowest first, and then four colours."""
    cells = [(192 if number >> bit & 1 else 64,) * 3 for bit in range(12)]
    cells += [(200, 40, 40), (40, 200, 40), (40, 40, 200), (128, 128, 128)]
    return np.uint8(cells).reshape(4, 4, 3).repeat(height // 4, 0).repeat(width // 4, 1)


def record(root, rng, wrist):
    """Five episodes in several chunks. `wrist` is "video" or "image"."""
    names = ["height", "width", "channels"]
    features = {
        key: {"dtype": kind, "shape": (*SIZES[key], 3), "names": names}
        for key, kind in [(FRONT, "video"), (WRIST, wrist)]
    }
    features |= {key: {"dtype": "float32", "shape": n, "names": None} for key, n in VECTORS.items()}
    features["note"] = {"dtype": "string", "shape": (1,), "names": None}
    options = {"metadata_buffer_size": 2} if IS_V3 else {}
    dataset = theirs.LeRobotDataset.create("local/grids", FPS, features, root, "toy", **options)
    if IS_V3:
        dataset.meta.update_chunk_settings(2, 0.012, video_files_size_in_mb=0.01)
    else:
        dataset.meta.info["chunks_size"] = 2
    row = 0
    for episode, length in enumerate(rng.integers(8, 25, 5)):
        for _ in range(length):
            frame = {key: draw(row, *size) for key, size in SIZES.items()} | {"note": f"row {row}"}
            frame |= {key: rng.standard_normal(n, np.float32) for key, n in VECTORS.items()}
            if IS_V3:
                dataset.add_frame(frame | {"task": TASKS[episode % 2]})
            else:
                dataset.add_frame(frame, TASKS[episode % 2])
            row += 1
        dataset.save_episode(**{"parallel_encoding": False} if IS_V3 else {})
    if IS_V3:
        dataset.finalize()


def assert_same(found, expected):
    assert found.keys() == expected.keys(), (sorted(found), sorted(expected))
    for key, values in expected.items():
        if torch.is_tensor(values):
            slack = (MAX_LEVELS + 0.01) / 255 if key in SIZES else 0
            torch.testing.assert_close(found[key], values, rtol=0, atol=slack, msg=key)
        else:
            assert found[key] == values, key


def compare(root, offsets, episodes):
    options = {"episodes": episodes, "delta_timestamps": offsets}
    real = theirs.LeRobotDataset("local/grids", root, video_backend="torchcodec", **options)
    drop_in = ours.LeRobotDataset("local/grids", root, **options)
    expected = torch.utils.data.default_collate([real[row] for row in range(len(real))])
    assert_same(torch.utils.data.default_collate(list(drop_in)), expected)
    with ff.Loader(
        ff.open_dataset(root, episodes=episodes),
        offsets and ff.Window(offsets),
        **{"batch_size": len(real), "shuffle": False, "workers": 0},
        **{"layout": "TCHW", "dtype": "float32", "device": "cpu"},
    ) as loader:
        assert_same(next(iter(loader)).to_dict(), expected)
    for name in ("fps", "features", "camera_keys", "video_keys", "total_frames", "total_tasks"):
        assert getattr(drop_in.meta, name) == getattr(real.meta, name), name
    for key, values in real.meta.stats.items():
        for name, value in values.items():
            np.testing.assert_allclose(drop_in.meta.stats[key][name], value, atol=1e-9)


def train_a_step(root):
    """ACT, built from our `meta` without any downloaded weights, learns from both our loaders."""
    sys.modules["transformers"] = None  # the borrowed one is too new, and ACT needs none
    from lerobot.datasets.factory import resolve_delta_timestamps
    from lerobot.policies.factory import make_policy, make_policy_config, make_pre_post_processors

    sizes = {"dim_model": 32, "dim_feedforward": 32, "chunk_size": 6, "n_action_steps": 6}
    config = make_policy_config("act", pretrained_backbone_weights=None, device="cpu", **sizes)
    meta = ours.LeRobotDatasetMetadata("local/grids", root)
    offsets = resolve_delta_timestamps(config, meta)
    dataset = ours.LeRobotDataset("local/grids", root, delta_timestamps=offsets)
    policy = make_policy(config, ds_meta=dataset.meta)
    prepare, _ = make_pre_post_processors(config, dataset_stats=dataset.meta.stats)
    optimizer = torch.optim.AdamW(policy.get_optim_params())
    options = {"layout": "TCHW", "dtype": "float32", "device": "cpu", "workers": 0}
    loader = ff.Loader(ff.open_dataset(root), ff.Window(offsets), batch_size=2, **options)
    for batch in (
        next(iter(torch.utils.data.DataLoader(dataset, 2))),
        next(iter(loader)).to_dict(),
    ):
        before = policy.model.action_head.weight.clone()
        loss, _ = policy(prepare(batch))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        assert loss.isfinite() and not before.equal(policy.model.action_head.weight)
        print(f"ACT took a training step, with a loss of {loss.item():.2f}.")


def main(seed):
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FRAMEFEED_CACHE_DIR"] = f"{folder}/cache"
        for wrist in ("video", "image"):
            record(root := Path(folder, wrist), rng, wrist)
            for offsets in WINDOWS:
                compare(root, offsets, None)
            compare(root, WINDOWS[1] if IS_V3 else None, [1, 3])  # 0.3.3 fails with offsets
            print(f"{theirs.CODEBASE_VERSION}, seed {seed}, {wrist} camera: all items are equal.")
        if IS_V3:
            train_a_step(root)


if __name__ == "__main__":
    main(int(sys.argv[1]))
