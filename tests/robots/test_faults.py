"""The faults of real datasets: the right frame where it is certain, and otherwise an error."""

import av
import numpy as np
import pytest

import framefeed as ff
from tests.robots import helpers
from tests.robots.helpers import CAMERA, STARTS, change, change_video_column, record, video_path
from tests.support.barcodes import read_barcodes
from tests.support.writing import write_video

pytestmark = pytest.mark.filterwarnings("ignore:The loader has skipped")

ALL = list(range(STARTS[-1]))
OFFSETS = np.array([0, 6, 0, 7, 0]) / 30


def offsets(values):
    return lambda root: change_video_column(root, "from_timestamp", values)


def pointers(values):
    return lambda root: change_video_column(root, "file_index", values)


def episodes(**columns):
    return lambda root: change(helpers.episodes_path(root), **columns)


def video(file, frames, first):
    return lambda root: write_video(video_path(root, file), frames, first=first, rate=30, gop=2)


def renumber(file, number):
    return lambda root: video_path(root, file).rename(video_path(root, number))


def behead(root):
    """Take the first two frames from the second video, and leave the others their times."""
    path = video_path(root, 1)
    write_video(whole := root / "whole.mp4", 15, first=15, rate=30, gop=2, codec="av1")
    with av.open(whole) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0], opaque=True)
        for packet in list(source.demux(video=0))[2:-1]:
            packet.stream = stream
            target.mux(packet)


def stamps(values):
    return lambda root: change(helpers.data_path(root, 2), timestamp=np.float32(values) / 30)


def without(*rows):
    return [row for row in ALL if row not in rows]


# What is done to the dataset, the rows that can still be read, and whether any is misplaced.
FAULTS = {
    "none": ([], ALL, False),
    "drift": ([offsets(OFFSETS + np.array([0, 3e-4, 0, -0.012, 0]))], ALL, True),
    "offset not reset": ([offsets(np.array([0, 6, 15, 22, 30]) / 30)], ALL, True),
    "offsets all zero": ([offsets(OFFSETS * 0)], ALL, True),
    "offset by whole frames": ([offsets(np.array([0, 4, 0, 9, 0]) / 30)], ALL, True),
    "stale video pointers": ([pointers([0, 0, 0, 1, 1])], ALL, True),
    "shifted video pointers": ([pointers([1, 1, 2, 2, 3])], ALL, True),
    "a gap in the videos' numbers": ([renumber(2, 5), pointers([0, 0, 1, 1, 5])], ALL, False),
    "swapped video pointers": ([pointers([0, 0, 2, 2, 1])], ALL, True),
    "stale data pointers": ([episodes(**{"data/file_index": [0, 0, 0, 1, 7]})], ALL, True),
    "scrambled ranges": (
        [episodes(dataset_from_index=[9] * 5, dataset_to_index=[1] * 5)],
        ALL,
        True,
    ),
    "jittered timestamps": ([stamps([0, 1.1, 1.8, 3.3, 4])], ALL, True),
    "video too long": ([video(0, 18, 0)], ALL, False),
    "video too short": ([video(1, 12, 15)], without(27, 28, 29), False),
    "video starts late": ([behead], without(15, 16), True),
    "video lacks an episode": ([video(1, 7, 15)], without(*range(22, 30)), False),
    "short and drifting": ([video(0, 14, 0), offsets(OFFSETS * 1.01)], without(14), True),
    "short and between frames": (
        [video(0, 14, 0), offsets(np.array([0, 5.5, 0, 7, 0]) / 30)],
        without(*range(5, 15)),
        False,
    ),
    "no video": ([lambda root: video_path(root, 2).unlink()], ALL[:30], False),
    "no table": (
        [lambda root: helpers.data_path(root, 1).unlink()],
        without(*range(15, 30)),
        False,
    ),
    "timestamp past the end": ([stamps([0, 1, 2, 3, 9])], ALL[:-1], False),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_a_row_gets_its_own_frame_or_none_and_check_agrees(tmp_path, fault):
    changes, readable, is_misplaced = FAULTS[fault]
    root = record(tmp_path)
    for spoil in changes:
        spoil(root)
    assert helpers.rows_delivered(root) == readable

    ff.check(root, workers=0).save(tmp_path / "report.json")
    report = ff.CheckReport.load(tmp_path / "report.json")
    assert report.ok == (readable == ALL)
    assert any(each.kind == "misplaced" for each in report.problems) == is_misplaced
    assert report.format_version == 1 + is_misplaced
    assert [each.fields["index"] for each in report.usable(ff.open_dataset(root))] == readable


def test_a_short_episode_never_gets_the_next_ones_frames(tmp_path):
    root = record(tmp_path, (6, 9), (0, 0))
    write_video(video_path(root, 0), 13, rate=30)  # the first has lost two
    change_video_column(root, "from_timestamp", [0, 4 / 30])
    dataset = ff.open_dataset(root)
    found = helpers.read_all(dataset, on_error="skip")
    assert found["index"].tolist() == [0, 1, 2, 3, *range(6, 15)]
    assert read_barcodes(found[CAMERA]) == list(range(13))
    with pytest.raises(ff.FrameNotFoundError, match=r"file-000.mp4.* row 4 of episode 0"):
        helpers.read_all(dataset.select([3]), ff.Window({CAMERA: [0, 1 / 30]}))


def test_snap_loses_no_row_to_a_missing_frame_that_it_does_not_need(tmp_path):
    video(1, 14, 15)(record(tmp_path))  # the last row of an episode has no frame
    dataset = ff.open_dataset(tmp_path)
    options = {"workers": 0, "shuffle": False, "batch_size": len(dataset), "on_error": "skip"}

    (plain,), (moved,) = (
        ff.Loader(dataset, ff.Segments(2, snap=snap), **options) for snap in (None, 1)
    )

    assert moved.sample_indices.tolist() == plain.sample_indices.tolist() != ALL
    assert (moved.frame_indices[CAMERA] != plain.frame_indices[CAMERA]).any()


def test_a_batch_whose_rows_are_all_skipped_keeps_its_keys(tmp_path):
    video(2, 4, 30)(record(tmp_path))
    dataset = ff.open_dataset(tmp_path).select([0, -1])
    full, empty = ff.Loader(dataset, shuffle=False, workers=0, on_error="skip")
    assert empty.to_dict().keys() == full.to_dict().keys()
    assert empty.to_dict()["action"].shape == (0, 2)


@pytest.mark.parametrize(("fps", "rate"), [(30000 / 1001, None), (29, 29.97), (30, 29.97)])
def test_truncated_and_rounded_rates(tmp_path, fps, rate):
    root = record(tmp_path, (40, 30), (0, 0), fps=fps, video_rate=rate)
    assert helpers.rows_delivered(root) == list(range(70))
    assert {each.kind for each in ff.check(root, workers=0).problems} == {"misplaced"}


def test_times_that_float32_cannot_hold(tmp_path):
    root = record(tmp_path, (40, 30), (0, 0), fps=0.011)  # the last row is at 6,273 s
    write_video(video_path(root, 0), 71, rate=0.011)
    change_video_column(root, "from_timestamp", np.float32([0, 40 / 0.011]))
    assert helpers.rows_delivered(root) == list(range(70))


def test_a_recorders_own_timestamps_choose_the_frames(tmp_path):
    root = record(tmp_path)
    video(2, 10, 100)(root)
    stamps([0, 2, 4, 5, 9])(root)
    found = helpers.read_all(ff.open_dataset(root, episodes=[4]))
    assert read_barcodes(found[CAMERA]) == [100, 102, 104, 105, 109]


def test_rows_are_found_in_any_order_and_any_file(tmp_path):
    root = record(tmp_path)
    paths = [helpers.data_path(root, file) for file in range(3)]
    table = helpers.pa.concat_tables(map(helpers.pq.read_table, paths))
    shares = np.array_split(np.random.default_rng(0).permutation(len(table)), 3)
    for path, rows in zip(paths, shares, strict=True):
        helpers.pq.write_table(table.take(rows), path)
    assert helpers.rows_delivered(root) == ALL


@pytest.mark.parametrize(
    "entries",
    [
        {"data_path": "../other/file-{file_index:03d}.parquet"},
        {"data_path": "/data/file-{file_index:03d}.parquet"},
        {"video_path": "file:///{video_key}.mp4"},
        {"video_path": "{video_key.__class__}.mp4"},
        {"video_path": "{video_key[0]}{video_key[0]}/a.mp4"},
        {"video_path": "{video_key!r}.mp4"},
        {"data_path": "{file_index:9999999999d}.parquet"},
        {"data_path": "{file_index:c}{file_index:c}/a.parquet"},
        {"video_path": None},
        {"features": {"../../top": {"dtype": "video", "shape": [4, 4, 3]}}},
        {"features": {"state": {}}},
        {"fps": 0},
        {"codebase_version": "v1.6"},
        {"storage_format": "lance"},
    ],
    ids=str,
)
def test_a_description_that_cannot_be_trusted_is_refused(tmp_path, entries):
    helpers.change_info(record(tmp_path, [2], [0]), **entries)
    with pytest.raises(ff.DatasetError, match=tmp_path.name):
        ff.open_dataset(tmp_path)


def test_wrong_arguments_are_refused(tmp_path):
    root = record(tmp_path)
    for options in ({"episodes": [5]}, {"episodes": []}, {"episodes": 1}, {"cameras": ["top"]}):
        with pytest.raises(ff.OptionError, match=next(iter(options))[:-1]):
            ff.open_dataset(root, **options)
    with pytest.raises(ff.OptionError, match="not a LeRobot dataset"):
        ff.open_dataset(root / "videos", episodes=np.arange(2))
    dataset = ff.open_dataset(root)
    with pytest.raises(ff.OptionError, match="Window names 'actions'"):
        ff.Loader(dataset, ff.Window({"actions": [0]}))
    with pytest.raises(ff.OptionError, match="transform names 'top'"):
        helpers.read_all(dataset[:2], transform={"top": ff.Resize(8)}, on_error="skip")


def test_a_kept_report_of_version_2_still_opens(tmp_path):
    (tmp_path / "report.json").write_text(
        '{"num_samples": 1, "num_videos": 1, "quick": false, "format_version": 2, "problems":'
        ' [{"sample_index": 0, "key": null, "kind": "misplaced", "message": "a.mp4: off"}]}'
    )
    report = ff.CheckReport.load(tmp_path / "report.json")
    assert report.ok and len(report.usable([ff.Sample("a.mp4")], slow=False)) == 1
