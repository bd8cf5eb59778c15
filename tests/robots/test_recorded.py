"""Datasets that LeRobot wrote give the items that LeRobot read from them."""

import json
import pickle
import shutil

import numpy as np
import pytest

import framefeed as ff
from tests.robots.helpers import (
    FRONT,
    OFFSETS,
    WRIST,
    assert_same_items,
    expected_items,
    read_all,
)


@pytest.mark.parametrize(("kind", "offsets"), [("plain", None), ("delta", OFFSETS)])
def test_every_item_equals_lerobots(root, kind, offsets):
    found = read_all(ff.open_dataset(root), offsets and ff.Window(offsets), layout="TCHW")
    assert_same_items(found, expected_items(root, kind))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_give_the_same(recorded, method, tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMEFEED_CACHE_DIR", str(tmp_path))
    dataset = ff.open_dataset(recorded / "v30_image")
    found = read_all(dataset, ff.Window(OFFSETS), layout="TCHW", workers=2, start_method=method)
    assert_same_items(found, expected_items(recorded / "v30_image", "delta"))
    assert len(list(tmp_path.rglob("*.rows"))) == 6  # the numbers and images of three files


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "listings"), [("v30_image", False), ("v30_video", True), ("v21_video", False)]
)
def test_a_url_gives_the_same(recorded, web, name, listings):
    root = recorded / name
    shutil.copytree(root, web.root / "robot")
    web.listings = listings
    found = read_all(ff.open_dataset(f"{web.url}/robot"), ff.Window(OFFSETS), layout="TCHW")
    assert_same_items(found, expected_items(root, "delta"))


def test_the_description(root):
    dataset, expected = ff.open_dataset(root), expected_items(root, "plain")
    assert (dataset.fps, dataset.cameras) == (30, [FRONT, WRIST])
    assert dataset.features["action"]["shape"] == (4,)
    assert dataset.tasks == ["pick up the cube", "open the drawer"]
    assert dataset.episodes[3]["tasks"] == ["open the drawer"]
    assert [*dataset.episodes[3]["rows"]] == expected["index"][
        expected["episode_index"] == 3
    ].tolist()
    for name in ("min", "max", "mean", "std"):
        true = getattr(expected["action"], name)(axis=0)
        np.testing.assert_allclose(dataset.stats["action"][name], true, atol=1e-5)
    assert dataset.stats[FRONT]["mean"].shape == (3, 1, 1)
    assert pickle.loads(pickle.dumps(dataset.select([5]).select([0]))).tasks == dataset.tasks


def test_version_2_0_has_its_statistics_in_one_file(recorded, tmp_path):
    root = shutil.copytree(recorded / "v21_video", tmp_path / "old")
    (root / "meta/episodes_stats.jsonl").unlink()
    (root / "meta/stats.json").write_text(json.dumps({"action": {"mean": [1, 2, 3, 4]}}))
    info = root / "meta/info.json"
    info.write_text(info.read_text().replace("v2.1", "v2.0"))
    dataset = ff.open_dataset(root)
    assert dataset.stats["action"]["mean"].tolist() == [1, 2, 3, 4]
    assert_same_items(read_all(dataset, layout="TCHW"), expected_items(root, "plain"))


def test_chosen_episodes_and_cameras_keep_the_order_of_index(root):
    dataset = ff.open_dataset(root, episodes=np.array([3, 1]), cameras=[WRIST])
    expected = expected_items(root, "delta")
    kept = np.isin(expected["episode_index"], [1, 3])
    expected = {key: each[kept] for key, each in expected.items() if not key.startswith(FRONT)}
    window = ff.Window({key: OFFSETS[key] for key in (WRIST, "action")})
    assert_same_items(read_all(dataset, window, layout="TCHW"), expected)
    assert list(dataset.episodes) == [1, 3] and FRONT not in dataset.features


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_no_camera_at_all(recorded, workers):
    root = recorded / "v30_video"
    window = ff.Window({"action": OFFSETS["action"]})
    found = read_all(ff.open_dataset(root, cameras=[]), window, workers=workers)
    expected = expected_items(root, "delta")
    assert_same_items(found, {key: each for key, each in expected.items() if "images" not in key})


def test_a_sample_has_its_rows_values_and_frames(root):
    sample, expected = ff.open_dataset(root)[50], expected_items(root, "plain")
    assert sample.fields["task"] == expected["task"][50]
    np.testing.assert_array_equal(sample.fields["action"], expected["action"][50])
    with sample.open(WRIST) as video:
        picture = video[sample.anchor[WRIST]].transpose(2, 0, 1)
    assert np.abs(picture.astype(int) - expected[WRIST][50]).max() <= 3


@pytest.mark.parametrize("layout", ["THWC", "TCHW", "CTHW"])
def test_with_one_offset_only_a_video_loses_its_time_axis(recorded, layout):
    dataset = ff.open_dataset(recorded / "v30_image").select([0, 1])
    window = ff.Window({FRONT: [-0.1], WRIST: [0], "next.reward": [0], "task": [0, 0]})
    found = read_all(dataset, window, layout=layout)
    sizes = {"H": 96, "W": 128, "C": 3}
    assert found[FRONT].shape == (2, *(sizes[axis] for axis in layout if axis != "T"))
    assert found[WRIST].ndim == 5 and found["next.reward"].shape == (2, 1)
    assert found[f"{FRONT}_is_pad"].tolist() == [[True], [True]]
    assert found["task"] == [["pick up the cube"] * 2] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "offsets"), [("plain", None), ("delta", OFFSETS)])
def test_the_drop_in_gives_lerobots_items(root, kind, offsets):
    torch = pytest.importorskip("torch")
    from framefeed.compat.lerobot import LeRobotDataset

    dataset = LeRobotDataset("local/barcodes", root, delta_timestamps=offsets)
    found = torch.utils.data.default_collate(list(dataset))
    for key in (FRONT, WRIST):
        assert found[key].dtype == torch.float32
        found[key] = (found[key] * 255).round().byte()
    assert_same_items(found, expected_items(root, kind))


@pytest.mark.slow
def test_the_drop_ins_options_and_meta(root, monkeypatch):
    torch = pytest.importorskip("torch")
    from framefeed.compat.lerobot import LeRobotDataset

    monkeypatch.setenv("HF_LEROBOT_HOME", str(root.parent))
    dataset = LeRobotDataset(root.name, None, [4, 2], lambda clip: clip[..., :8], OFFSETS)
    meta, expected = dataset.meta, expected_items(root, "plain")
    assert dataset[0]["index"] == meta.episodes["dataset_from_index"][2]
    assert dataset[-1]["index"] + 1 == meta.episodes[4]["dataset_to_index"] == meta.total_frames
    assert dataset[0][FRONT].shape == (2, 3, 96, 8)
    assert (dataset.num_episodes, meta.total_episodes, meta.total_tasks) == (2, 5, 2)
    assert meta.camera_keys == [FRONT, WRIST] and meta.get_task_index("open the drawer") == 1
    assert len(meta.tasks) == 2 and dataset.episode_data_index["to"][-1] == len(dataset)
    loader = torch.utils.data.DataLoader(dataset, 64, num_workers=1)  # after a read in the parent
    indices = torch.cat([batch["index"] for batch in loader]).tolist()
    assert indices == expected["index"][np.isin(expected["episode_index"], [2, 4])].tolist()
    with pytest.raises(ValueError, match="multiples of 1 / 30"):
        LeRobotDataset("", root, delta_timestamps={"action": [0.05]})


@pytest.mark.slow
def test_a_batch_of_tensors_gives_tensors(recorded):
    torch = pytest.importorskip("torch")
    found = read_all(ff.open_dataset(recorded / "v21_video").select([0, 1]), device="cpu")
    assert [key for key, each in found.items() if not torch.is_tensor(each)] == ["task"]
