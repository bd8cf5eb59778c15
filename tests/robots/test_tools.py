"""A robot dataset in the rest of the library."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import framefeed as ff
from framefeed.video.indexed_video import IndexedVideo
from tests.robots import helpers
from tests.robots.helpers import CAMERA, OFFSETS, STARTS, expected_items, read_all, record
from tests.support.barcodes import read_barcodes
from tests.support.writing import write_video

WINDOW = ff.Window({CAMERA: [-1 / 30, 0], "action": [-1 / 30, 0]})


def assert_in_step(rows):
    """Each picture is that of the action beside it, and none is of another episode."""
    actions = rows["action"][..., 0].astype(int).tolist()
    assert list(map(read_barcodes, rows[CAMERA])) == actions
    assert actions == [[at - (at not in STARTS), at] for at in rows["index"].tolist()]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return ff.open_dataset(record(tmp_path_factory.mktemp("robot")))


def test_consecutive_rows_share_their_decode(dataset, monkeypatch):
    fills, fill = [], IndexedVideo.fill
    monkeypatch.setattr(IndexedVideo, "fill", lambda *given: (fills.append(1), fill(*given)))
    assert_in_step(read_all(dataset, WINDOW))
    assert len(fills) == 3


def test_clips_include_their_row_and_stay_in_its_episode(dataset):
    rows = read_all(dataset, ff.RandomClip(3, stride=2), seed=1)
    for clip, index, episode in zip(
        rows[CAMERA], rows["index"], rows["episode_index"], strict=True
    ):
        assert index in read_barcodes(clip)
        assert {*read_barcodes(clip)} <= {*range(STARTS[episode], STARTS[episode + 1])}
    assert read_barcodes(read_all(dataset[8:9], ff.UniformFrames(2))[CAMERA][0]) == [6, 14]


def test_a_split_keeps_episodes_whole_though_they_share_a_video(tmp_path):
    rest, part = ff.open_dataset(record(tmp_path, [4] * 5, [0] * 5)).split(0.2)
    assert len({each.fields["episode_index"] for each in part}) == 1
    assert (len(rest), len(part), part.fps) == (16, 4, 30)
    assert list(ff.open_dataset(tmp_path, subset="val").episodes) == [3, 4]


def test_ranks_and_resuming_give_each_row_once(dataset):
    seen = []
    for rank in range(2):
        options = {"batch_size": 4, "workers": 0, "rank": rank, "world_size": 2}
        first, second = (ff.Loader(dataset, WINDOW, **options) for _ in range(2))
        batches = [next(iter(first))]
        second.load_state_dict(first.state_dict())
        for batch in [*batches, *second]:
            assert_in_step(batch.to_dict())
            seen += batch.to_dict()["index"][~batch.is_repeat].tolist()
    assert sorted(seen) == list(range(len(dataset)))


def test_a_mix_of_two_rates(dataset, tmp_path):
    mixed = ff.mix([dataset, ff.open_dataset(record(tmp_path, fps=10))])
    rows = read_all(mixed, ff.Window({"action": [0.1]}))
    steps = (rows["action"][:, 0, 0] - rows["index"])[~rows["action_is_pad"][:, 0]]
    assert set(steps.tolist()) == {1, 3}
    assert read_barcodes(rows[CAMERA]) == rows["index"].tolist()


@pytest.mark.slow
def test_a_cache_serves_videos_and_images(recorded, tmp_path):
    root = recorded / "v30_image"
    options = {"layout": "TCHW", "cache": ff.Cache(tmp_path), "batch_size": 200, "shuffle": False}
    with ff.Loader(ff.open_dataset(root), ff.Window(OFFSETS), workers=0, **options) as loader:
        for batch in [*loader, *loader]:
            helpers.assert_same_items(batch.to_dict(), expected_items(root, "delta"), levels=60)
        assert loader.stats["cache_hits"] == len(loader.dataset)


@pytest.mark.slow
def test_a_pack_gives_the_same_items_and_stores_each_video_once(root, tmp_path):
    report = ff.pack(root, tmp_path, workers=0)
    image_cameras = 5 * (root.name == "v30_image")
    assert report.num_videos == len(list(root.rglob("*.mp4"))) + image_cameras
    packed, expected = ff.open_dataset(tmp_path), expected_items(root, "delta")
    helpers.assert_same_items(read_all(packed, ff.Window(OFFSETS), layout="TCHW"), expected)
    np.testing.assert_array_equal(packed[40].fields["action"], expected["action"][40, 0])
    assert ff.check(tmp_path, workers=0).problems == ()


def test_a_pack_keeps_what_describes_the_dataset(root, tmp_path):
    source = ff.open_dataset(root)
    ff.pack(source, tmp_path / "pack", workers=0, shard_bytes=1)
    indexed = ff.open_dataset(tmp_path / "pack")
    (tmp_path / "pack" / "framefeed-index.npz").unlink()
    listed = ff.open_dataset(tmp_path / "pack")
    ff.index(tmp_path / "pack", workers=0)
    again = pickle.loads(pickle.dumps(ff.open_dataset(tmp_path / "pack")))

    for packed in indexed, listed, again, indexed.select([3, 1]).select([0]):
        assert (packed.fps, packed.cameras, packed.tasks) == (30, source.cameras, source.tasks)
        assert packed.features == source.features
        assert packed.episodes == source.episodes
        np.testing.assert_equal(packed.stats, source.stats)
        assert packed.stats["action"]["mean"].shape == packed.features["action"]["shape"]


def test_the_episodes_of_a_pack_name_its_own_rows(tmp_path):
    source = ff.open_dataset(record(tmp_path / "set", [3, 2, 2], [0, 0, 0]))
    ff.pack(source.select([6, 1, 2, 5]), tmp_path / "pack", workers=0)

    episodes = ff.open_dataset(tmp_path / "pack").episodes

    rows = {number: (each["length"], each["rows"]) for number, each in episodes.items()}
    assert rows == {0: (2, range(1, 3)), 2: (2, [0, 3])}
    assert not hasattr(ff.open_dataset(Path(__file__).parent / "data" / "rows-1.tar.gz"), "stats")


@pytest.mark.slow
def test_a_transcoded_pack_of_some_rows_keeps_their_neighbours(tmp_path):
    root = record(tmp_path / "set")
    helpers.change_video_column(root, "file_index", [0, 0, 0, 1, 1])
    some = ff.open_dataset(root).select(range(0, 35, 3))
    ff.pack(some, tmp_path / "first", transcode=True, workers=0)
    ff.pack(tmp_path / "first", tmp_path / "second", workers=0)
    rows = read_all(ff.open_dataset(tmp_path / "second"), WINDOW)
    assert len(rows["index"]) == len(some)
    assert_in_step(rows)


def test_a_pack_notices_changed_actions_and_leaves_out_rows_without_a_frame(tmp_path):
    root = record(tmp_path / "set", [3], [0])
    write_video(helpers.video_path(root, 0), 2, rate=30)
    assert [each.sample_index for each in ff.pack(root, tmp_path / "pack", workers=0).left_out] == [
        2
    ]
    helpers.change(helpers.data_path(root, 0), action=[[9.0, 9.0]] * 3)
    with pytest.raises(ff.PackError):
        ff.pack(root, tmp_path / "pack", workers=0)


def test_a_kept_pack_still_opens():
    """It was made by `pack(record(root, [3, 2], [0, 0]), out)`."""
    rows = read_all(ff.open_dataset(Path(__file__).parent / "data" / "rows-1.tar.gz"), WINDOW)
    assert list(map(read_barcodes, rows[CAMERA])) == [[0, 0], [0, 1], [1, 2], [3, 3], [3, 4]]
    assert rows["action"][:, 0, 0].tolist() == [0, 0, 1, 3, 3]
    assert rows["task"] == ["pull"] * 3 + ["push"] * 2


@pytest.mark.slow
def test_sheet_bench_index_and_metadata(root, tmp_path):
    report = ff.sheet(root, tmp_path / "sheet.png", samples=2)
    assert len(report.titles) == 4 and set(report.captions) <= {*ff.open_dataset(root).tasks}
    measured = ff.bench(root, ff.Window(OFFSETS), workers=0, seconds=0.05, pack_videos=1)
    assert measured.num_clips and measured.packing is not None
    ff.index(root, workers=0)
    dataset = ff.open_dataset(root, episodes=[1])
    assert set(dataset.metadata(workers=0)["num_frames"].tolist()) == {len(dataset)}
