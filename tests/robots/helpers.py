"""Small LeRobot datasets whose pictures spell their row's `index`, and ways to spoil them."""

import json

import numpy as np
import pytest

import framefeed as ff
from tests.support.barcodes import read_barcode
from tests.support.writing import write_video

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

CAMERA = "observation.images.top"
FRONT, WRIST = "observation.images.front", "observation.images.wrist"
OFFSETS = {FRONT: [-0.1, 0], WRIST: [-0.1, 0], "action": [step / 30 for step in range(6)]}
LENGTHS = (6, 9, 7, 8, 5)
FILES = (0, 0, 1, 1, 2)
STARTS = np.append(0, np.cumsum(LENGTHS)).tolist()


def video_path(root, file, camera=CAMERA):
    return root / f"videos/{camera}/chunk-000/file-{file:03d}.mp4"


def data_path(root, file):
    return root / f"data/chunk-000/file-{file:03d}.parquet"


def episodes_path(root):
    return root / "meta/episodes/chunk-000/file-000.parquet"


def save(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def change(path, **columns):
    """Replace or add columns of a Parquet file."""
    table = pq.read_table(path)
    save(path, dict(zip(table.column_names, table.columns, strict=True)) | columns)


def change_video_column(root, name, values):
    change(episodes_path(root), **{f"videos/{CAMERA}/{name}": values})


def change_info(root, features=None, **entries):
    path = root / "meta/info.json"
    info = json.loads(path.read_text()) | entries
    info["features"] |= features or {}
    path.write_text(json.dumps(info))


def record(root, lengths=LENGTHS, files=FILES, *, fps=30, video_rate=None):
    """A v3.0 dataset, where `files` has the number of each episode's table and video.

    A row's action is `[index, -index]`.
    """
    lengths, files = np.array(lengths), np.array(files)
    ends, numbers = lengths.cumsum(), np.arange(len(lengths))
    firsts = ends - lengths
    for file in np.unique(files).tolist():
        episode = np.repeat(numbers[files == file], lengths[files == file])
        index = firsts[episode[0]] + np.arange(len(episode))
        rate = video_rate or fps
        write_video(video_path(root, file), len(index), first=int(index[0]), rate=rate, gop=2)
        rows = {"episode_index": episode, "index": index, "task_index": episode % 2}
        rows["frame_index"] = index - firsts[episode]
        rows["timestamp"] = np.float32(rows["frame_index"] / fps)
        rows["action"] = [[float(each), -float(each)] for each in index]
        save(data_path(root, file), rows)
    offsets = (firsts - firsts[files.searchsorted(files)]) / fps
    episodes = {"episode_index": numbers, "length": lengths, "tasks": [["a task"]] * len(files)}
    episodes |= {"dataset_from_index": firsts, "dataset_to_index": ends}
    for part in ("data", f"videos/{CAMERA}"):
        episodes |= {f"{part}/chunk_index": 0 * files, f"{part}/file_index": files}
    save(episodes_path(root), episodes | {f"videos/{CAMERA}/from_timestamp": offsets})
    save(root / "meta/tasks.parquet", {"task_index": [1, 0], "task": ["push", "pull"]})
    info = {
        "codebase_version": "v3.0",
        "fps": fps,
        "total_episodes": len(lengths),
        "splits": {"train": "0:3", "val": "3:5"},
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        "features": {
            CAMERA: {"dtype": "video", "shape": [48, 64, 3], "info": {"video.fps": int(fps)}},
            "action": {"dtype": "float32", "shape": [2]},
        },
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def read_all(dataset, sampler=None, **options):
    """The whole dataset as the dict of one batch."""
    options = {"workers": 0, "shuffle": False, "batch_size": len(dataset)} | options
    with ff.Loader(dataset, sampler, **options) as loader:
        return next(iter(loader)).to_dict()


def rows_delivered(source):
    """The `index` of each row that can be read, once its picture and action prove to be its own."""
    rows = read_all(ff.open_dataset(source), on_error="skip")
    assert list(map(read_barcode, rows[CAMERA])) == rows["index"].tolist()
    assert rows["action"][:, 0].tolist() == rows["index"].tolist()
    return rows["index"].tolist()


def expected_items(root, kind):
    """All that LeRobot read from a recorded set, stacked. `kind` is "plain" or "delta"."""
    with np.load(root / "expected.npz") as saved:
        items = {
            key.partition("/")[2]: saved[key]
            for key in saved
            if key.startswith(kind) and not key.endswith(".barcode")
        }
        for key in (FRONT, WRIST):
            items[key] = saved[f"plain/{key}"][saved[f"{kind}/{key}.barcode"]]
    return items


def assert_same_items(found, expected, levels=3):
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        own = np.asarray(found[key])
        assert own.shape == values.shape and (key == "task" or own.dtype == values.dtype), key
        if key in (FRONT, WRIST):
            assert np.abs(own.astype(int) - values).max() <= levels, key
        else:
            np.testing.assert_array_equal(own, values, key)
