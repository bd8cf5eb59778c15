"""Depth, text and other kinds of feature, and how tables are kept."""

import io
import os
import resource
import shutil
import time

import av
import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from tests.robots import helpers
from tests.robots.helpers import CAMERA, change, change_info, data_path, read_all, record
from tests.support.barcodes import read_barcodes, render

DEPTH = "observation.depth"
CODES = np.random.default_rng(0).integers(0, 4096, (4, 64, 64)).astype(np.uint16)


def with_column(root, key, values, dtype, **feature):
    change(data_path(root, 0), **{key: values})
    change_info(root, {key: {"dtype": dtype, "shape": [1], **feature}})


def image_cell(array, form):
    Image.fromarray(array).save(file := io.BytesIO(), form)
    return {"bytes": file.getvalue(), "path": None}


def with_depth_video(root, **info):
    path = helpers.video_path(record(root, [4], [0]), 0, DEPTH)
    path.parent.mkdir(parents=True)
    with av.open(str(path), "w") as file:
        options = {"x265-params": "lossless=1:log-level=none", "preset": "ultrafast"}
        stream = file.add_stream("libx265", 30, options, width=64, height=64, pix_fmt="gray12le")
        for codes in CODES:
            frame = av.VideoFrame(64, 64, "gray12le")
            frame.planes[0].update(codes.tobytes())
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    places = {"chunk_index": [0], "file_index": [0], "from_timestamp": [0.0]}
    change(helpers.episodes_path(root), **{f"videos/{DEPTH}/{k}": v for k, v in places.items()})
    info = {"video.is_depth_map": True, **info}
    change_info(root, {DEPTH: {"dtype": "video", "shape": [64, 64, 1], "info": info}})
    return ff.open_dataset(root)


LOGARITHMIC = np.rint(1000 * (3.51 * (13.5 / 3.51) ** (CODES / 4095) - 3.5))[..., None]


def test_depth_video_is_millimetres_that_shared_transforms_and_caches_leave_alone(tmp_path):
    dataset, cache = with_depth_video(tmp_path / "set"), ff.Cache(tmp_path / "cache", short_side=16)
    steps = [ff.Resize((8, 8)), ff.Normalize([0.1, 0.2, 0.3], 2)]
    found = read_all(dataset, transform=steps, dtype="float16", cache=cache)
    assert (found[CAMERA].shape, found[DEPTH].dtype) == ((4, 8, 8, 3), np.float32)
    np.testing.assert_array_equal(found[DEPTH], LOGARITHMIC)


def test_linear_depth_with_a_transform_of_its_own(tmp_path):
    info = {"video.use_log": False, "video.depth_min": 1, "video.depth_max": 5.095}
    steps = [ff.CenterCrop(48), ff.Resize(16), ff.RandomHorizontalFlip(1), ff.Normalize(1000, 2)]
    found = read_all(with_depth_video(tmp_path, **info), transform={DEPTH: steps}, layout="TCHW")
    np.testing.assert_array_equal(found[DEPTH][:, 0], CODES[:, 9:56:3, 9:56:3][..., ::-1] / 2)


@pytest.mark.slow
def test_a_transcoded_pack_and_the_drop_in_keep_depth_exact(tmp_path):
    pytest.importorskip("torch")
    from framefeed.compat.lerobot import LeRobotDataset

    dataset = with_depth_video(tmp_path / "set")
    ff.pack(dataset, tmp_path / "pack", transcode=True, short_side=32, workers=0)
    np.testing.assert_array_equal(read_all(ff.open_dataset(tmp_path / "pack"))[DEPTH], LOGARITHMIC)
    options = {"depth_output_unit": "m", "image_transforms": lambda clip: 0 * clip}
    item = LeRobotDataset("", tmp_path / "set", **options)[2]
    np.testing.assert_allclose(item[DEPTH][0], LOGARITHMIC[2, ..., 0] / 1000, atol=6e-4)


@pytest.mark.parametrize(
    ("stored", "unit", "scale"), [(CODES * 16, "mm", 1), (np.float32(CODES / 7), "m", 1000)]
)
def test_depth_images_keep_their_values(tmp_path, stored, unit, scale):
    root, info = record(tmp_path, [4], [0]), {"is_depth_map": True, "depth_unit": unit}
    with_column(root, DEPTH, [image_cell(each, "TIFF") for each in stored], "image", info=info)
    found = read_all(ff.open_dataset(root))[DEPTH]
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found[..., 0], stored * scale)


def test_images_named_by_path_are_read_only_inside_the_dataset(tmp_path):
    root = record(tmp_path / "set", [2], [0])
    for folder in (root, tmp_path):
        Image.fromarray(render(7)).save(folder / "7.png")
    with_column(root, "side", [{"path": "7.png"}, {"path": "../7.png"}], "image")
    dataset = ff.open_dataset(root)
    assert read_barcodes(read_all(dataset[:1])["side"]) == [7]
    with pytest.raises(ff.DatasetError, match="outside its folder"):
        read_all(dataset[1:])


def test_columns_of_every_kind(tmp_path):
    root = record(tmp_path, [3], [0])
    grids = np.arange(12, dtype=np.uint8).reshape(3, 2, 2)
    events = [[], [{"role": "user", "content": "stop"}], []]
    with_column(root, "grid", grids.tolist(), "uint8")
    with_column(root, "force", np.array([0.1, 0.2, 0.3]), "float64")
    with_column(root, "done", [False, False, True], "bool")
    with_column(root, "note", ["007", "", "très"], "string")
    with_column(root, "language_events", events, "language")
    with_column(root, "subtask_index", [1, 1, 0], "int64")
    helpers.save(root / "meta/subtasks.parquet", {"subtask_index": [0, 1], "subtask": ["a", "b"]})
    found = read_all(ff.open_dataset(root), ff.Window({"done": [1 / 30, -1, 1 / 30]}))
    assert (found["grid"].dtype, found["force"].dtype) == (np.int64, np.float32)
    np.testing.assert_array_equal(found["grid"], grids)
    assert found["done"].tolist() == [[False] * 3, [True, False, True], [True, False, True]]
    assert found["done_is_pad"].tolist() == [[False, True, False]] * 2 + [[True] * 3]
    assert (found["note"], found["language_events"]) == (["007", "", "très"], events)
    assert (found["task"], found["subtask"]) == (["pull"] * 3, ["b", "b", "a"])


def test_a_column_that_turns_ragged_late(tmp_path, monkeypatch):
    monkeypatch.setattr("framefeed.datasets.formats.lerobot.unpacked._PART_BYTES", 1)
    with_column(record(tmp_path, [3], [0]), "touches", [[1], [2], [3, 4]], "int64")
    assert read_all(ff.open_dataset(tmp_path))["touches"] == [[1], [2], [3, 4]]


def test_only_what_is_needed_is_read(tmp_path):
    root = record(tmp_path)
    change_info(root, {"side": {"dtype": "image", "shape": [4, 4, 3]}})  # no table has it
    data_path(root, 1).write_bytes(b"not Parquet")
    dataset = ff.open_dataset(root, cameras=[CAMERA])
    assert len(list(dataset)) == 35
    assert read_all(dataset[:15], ff.Window({"action": [0, 1]}))["action"].shape == (15, 2, 2)
    with pytest.raises(ff.DatasetError, match=r"file-001\.parquet"):
        dataset[15].fields["action"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A new cache folder. Files count as settled as soon as they are written."""
    monkeypatch.setenv("FRAMEFEED_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("framefeed.datasets.saved.checksums.changed_since", lambda *_: False)
    return tmp_path / "cache"


def test_unpacked_tables_follow_the_files_and_may_be_deleted(tmp_path, cache, monkeypatch):
    root = record(tmp_path / "set", [2], [0])
    dataset = ff.open_dataset(root)
    assert dataset[1].fields["action"][0] == 1
    shutil.rmtree(cache)
    assert dataset[1].fields["action"][0] == 1
    change(data_path(root, 0), action=[[5.0], [6.0]])
    assert ff.open_dataset(root)[1].fields["action"][0] == 6
    assert len(list(cache.rglob("*.rows"))) == 1
    monkeypatch.setenv("FRAMEFEED_CACHE_DIR", str(root / "meta/info.json"))
    with pytest.warns(UserWarning, match="in memory"):
        assert ff.open_dataset(root)[1].fields["action"][0] == 6


def test_a_damaged_unpacked_table_is_made_again(tmp_path, cache):
    root = record(tmp_path / "set", [2], [0])
    assert ff.open_dataset(root)[1].fields["action"][0] == 1
    (table,) = cache.rglob("*.rows")
    table.write_bytes(table.read_bytes()[:40])
    assert ff.open_dataset(root)[1].fields["action"][0] == 1


def test_a_full_disk_does_not_stop_a_read(tmp_path, cache):
    root = record(tmp_path / "set", [400], [0])
    dataset, limits = ff.open_dataset(root), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.warns(UserWarning, match="in memory"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            action = dataset[399].fields["action"]
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert action[0] == 399
    assert not [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size]


def test_no_home_folder_does_not_stop_a_read(tmp_path, monkeypatch):
    def no_home():
        raise ff.SourceError("There is no home folder for a cache.")

    monkeypatch.setattr("framefeed.datasets.formats.lerobot.table_folder.cache_folder", no_home)
    with pytest.warns(UserWarning, match="no home folder"):
        assert ff.open_dataset(record(tmp_path, [2], [0]))[1].fields["action"][0] == 1


@pytest.mark.parametrize(("limit", "kept"), [(1 << 30, ["new", "recent"]), (1, ["new"])])
def test_unused_tables_are_deleted(tmp_path, cache, monkeypatch, limit, kept):
    monkeypatch.setattr("framefeed.datasets.formats.lerobot.table_folder._MAX_BYTES", limit)
    for name, days in {"new": 0, "recent": 2, "old": 31}.items():
        (path := cache / "tables" / name / "0.rows").parent.mkdir(parents=True)
        path.write_text("some rows")
        os.utime(path, (0, time.time() - days * 86400))
    assert ff.open_dataset(record(tmp_path / "set", [2], [0]))[1].fields["action"][0] == 1
    assert [name for name in ("new", "recent", "old") if (cache / "tables" / name).exists()] == kept


def test_transforms_by_camera(recorded):
    dataset = ff.open_dataset(recorded / "v30_video").select([3, 4])
    plain = read_all(dataset)
    steps = {helpers.FRONT: [ff.CenterCrop(32), lambda clip, rng: 255 - clip]}
    found = read_all(dataset, transform=steps)
    np.testing.assert_array_equal(found[helpers.FRONT], 255 - plain[helpers.FRONT][:, 32:64, 48:80])
    np.testing.assert_array_equal(found[helpers.WRIST], plain[helpers.WRIST])
    found = read_all(dataset, transform={helpers.WRIST: ff.Normalize(0, 1)})
    assert (found[helpers.FRONT].dtype, found[helpers.WRIST].dtype) == (np.uint8, np.float32)


def test_a_window_by_name_on_samples_of_your_own(tmp_path):
    path = helpers.video_path(record(tmp_path), 0)
    samples = [ff.Sample({"left": path, "right": path}, anchor=5)]
    found = read_all(samples, ff.Window({"left": [-0.1, 0.1]}))
    assert {name: read_barcodes(clips[0]) for name, clips in found["frames"].items()} == {
        "left": [2, 8],
        "right": [5],
    }
