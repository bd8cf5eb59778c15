"""Parquet, and tables in memory."""

import datetime
import os
import pickle
import sys

import pytest

import framefeed as ff
from tests.support import read_barcode

arrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

ROWS = {"id": ["a", "d"], "t0": [0.5, 1], "t1": [1.5, None], "label": ["y", "x"], "Box": [[1], []]}
COLUMNS = {"video": "id", "start": "t0", "end": "t1"}


@pytest.fixture
def datasets(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    return pytest.importorskip("datasets")


def barcode(sample):
    with sample.open() as video:
        return read_barcode(video[7])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parquet", "arrow", "pandas", "datasets"])
def test_every_kind_of_table_gives_the_same_samples(kind, touch, tmp_path, request):
    touch("cat/a.mp4", "cat/d.avi")
    source = arrow.table(ROWS)
    if kind == "parquet":
        parquet.write_table(source, source := tmp_path / "clips.parquet")
    elif kind == "pandas":
        source = pytest.importorskip("pandas").DataFrame(ROWS).set_index("id")
    elif kind == "datasets":
        source = request.getfixturevalue("datasets").Dataset.from_dict(ROWS)

    dataset = pickle.loads(pickle.dumps(ff.open_dataset(source, root=tmp_path, columns=COLUMNS)))

    assert [(s.video, s.time_range, s.label, s.fields["Box"]) for s in dataset] == [
        (f"{tmp_path}/cat/a.mp4", (0.5, 1.5), 1, [1]),
        (f"{tmp_path}/cat/d.avi", (1, None), 0, []),
    ]


def test_times_may_be_durations_or_times_of_day(touch, tmp_path, monkeypatch):
    touch("a.mp4")
    monkeypatch.chdir(tmp_path)
    start, end = datetime.timedelta(seconds=1.5), datetime.time(0, 1, 2)
    table = arrow.table({"id": ["a.mp4"], "t0": [start], "t1": [end]})

    assert ff.open_dataset(table, columns=COLUMNS)[0].time_range == (1.5, 62)


@pytest.mark.slow
def test_a_video_column_needs_no_torchcodec(datasets, class_folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchcodec", None)
    paths = [class_folder / each for each in ("a/0.mp4", "b/3.mp4", "c/5.mp4")]
    cells = [{"bytes": each.read_bytes(), "path": each.name} for each in paths]
    cells[1] = {"bytes": None, "path": str(paths[1])}
    features = datasets.Features(video=datasets.Video(), label=datasets.ClassLabel(names=[*"z7a"]))
    table = arrow.table({"video": cells, "label": [2, 0, -1]}).cast(features.arrow_schema)
    parquet.write_table(table, tmp_path / "t.parquet", row_group_size=2)
    backwards = datasets.Dataset(table).select([2, 1, 0])

    for source, step in (backwards, -1), (tmp_path / "t.parquet", 1):
        dataset = ff.open_dataset(source)
        assert [(barcode(s), s.label) for s in dataset][::step] == [(7, 2), (307, 0), (507, None)]
        assert dataset.classes == ["z", "7", "a"]
        with ff.Loader(dataset, ff.UniformFrames(2), batch_size=3, shuffle=False, workers=1) as it:
            assert [read_barcode(clip[0]) for clip in next(iter(it)).frames][::step] == [
                0,
                300,
                500,
            ]
    with pytest.raises(ff.DatasetError, match=r"dataset\['train'\]"):
        ff.open_dataset(datasets.DatasetDict(train=backwards))


@pytest.mark.parametrize("is_struct", [False, True])
def test_bytes_in_parquet_are_read_only_with_their_sample(video_path, tmp_path, is_struct):
    cells = [video_path.read_bytes(), os.urandom(1 << 20)]
    cells = [{"bytes": each, "path": None} for each in cells] if is_struct else cells
    path = tmp_path / "t.parquet"
    parquet.write_table(arrow.table({"mp4": cells, "label": [4, 5]}), path, row_group_size=1)
    start = parquet.read_metadata(path).row_group(1).column(0).dictionary_page_offset
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 64)

    dataset = ff.open_dataset(path)

    assert len(pickle.dumps(dataset)) < 10_000
    assert (barcode(pickle.loads(pickle.dumps(dataset[0]))), dataset[1].key) == (7, "t/1")
    with pytest.raises(ff.FramefeedError, match=r"t\.parquet: cannot be read"):
        dataset[1].open()


def test_a_damaged_file_and_a_missing_pyarrow_are_named(opened, monkeypatch):
    with pytest.raises(ff.DatasetError, match=r"t\.parquet: cannot be read"):
        opened(b"PAR1 and no more", "t.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ff.DatasetError, match=r"framefeed\[arrow\]"):
        opened(b"PAR1", "t.parquet")


@pytest.mark.parametrize(
    ("other", "value", "column"),
    [
        ("url", "https://example.invalid/a.mp4", "video"),
        ("path", "a.mp4", "mp4"),
        ("id", "a", "data"),
    ],
)
def test_bytes_win_over_the_name_that_they_once_had(other, value, column):
    table = pytest.importorskip("pyarrow").table({other: [value], column: [b"film"]})

    [sample] = ff.open_dataset(table)

    assert (sample.video.read(0, 4), sample.fields) == (b"film", {other: value})


def test_a_frame_may_hold_path_objects(touch, tmp_path):
    touch("a.mp4")
    frame = pytest.importorskip("pandas").DataFrame({"path": [tmp_path / "a.mp4"], "label": [3]})

    assert [(each.key, each.label) for each in ff.open_dataset(frame, root=tmp_path)] == [("a", 3)]
