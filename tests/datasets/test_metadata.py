"""`Dataset.metadata`, with and without a saved index."""

import shutil
import warnings

import av
import numpy as np
import pytest

import framefeed as ff
from framefeed.datasets import metadata_columns
from tests.datasets.saved.helpers import index, only_the_index
from tests.datasets.test_split import Given
from tests.support.writing import write_video

SPANS = {"start": "t0", "end": "t1"}


@pytest.fixture
def listing(tmp_path):
    folder = tmp_path / "data"
    write_video(folder / "a.mp4", 50, size=(48, 64))
    write_video(folder / "b.mkv", 10, size=(32, 96), rate=10, clicks=[0.1])
    (folder / "c.mp4").write_bytes(b"no video")
    rows = ["path,t0,t1", "a.mp4,0,9", "b.mkv,0.25,0.6", "a.mp4,1,1.2", "c.mp4,0,1", "a.mp4,5,6"]
    (folder / "list.csv").write_text("\n".join(rows))
    return folder / "list.csv"


EXPECTED = [
    (64, 48, 50, 2.0, 25, False, False, True),
    (96, 32, 3, 0.3, 10, True, False, True),
    (64, 48, 5, 0.2, 25, False, False, True),
    *[(0,) * 8] * 2,
]


def rows(columns):
    return [tuple(row) for row in np.column_stack(list(columns.values())).round(6).tolist()]


@pytest.mark.parametrize(
    "how", ["caller", "threads", pytest.param("processes", marks=pytest.mark.slow)]
)
def test_from_the_videos(listing, how, monkeypatch):
    if how == "processes":
        monkeypatch.setattr(metadata_columns, "_WORTH_PROCESSES", 1)
    calls = []

    columns = ff.open_dataset(listing, columns=SPANS).metadata(
        workers=0 if how == "caller" else 2, progress=lambda *call: calls.append(call)
    )

    names = "width height num_frames duration_seconds average_fps has_audio is_hdr readable"
    assert (" ".join(columns), rows(columns)) == (names, EXPECTED)
    assert "".join(column.dtype.kind for column in columns.values()) == "iiiffbbb"
    assert calls[-1] == ("Opening videos", 3, 3)


@pytest.mark.parametrize("copied", [False, True])
def test_from_the_index_until_a_video_changes(listing, tmp_path, copied):
    index(listing, columns=SPANS, beside=True)
    if copied:
        listing = shutil.copytree(listing.parent, tmp_path / "copy") / listing.name
    with only_the_index():
        dataset = ff.open_dataset(listing, columns=SPANS)
        assert rows(dataset.select([2, 1, 0]).select([0, 2]).metadata()) == EXPECTED[2::-2]
        assert rows(dataset.select([]).metadata()) == []
    assert rows(dataset.metadata()) == EXPECTED

    write_video(listing.with_name("a.mp4"), 20, size=(32, 64))
    write_video(listing.with_name("c.mp4"), 4, size=(32, 64))
    listing.with_name("b.mkv").unlink()

    assert dataset.metadata()["num_frames"].tolist() == [20, 0, 0, 4, 0]


def test_unreadable_rows_come_from_the_index_too(listing):
    listing.write_text(listing.read_text() + "\ngone.mp4,0,1")
    index(listing, columns=SPANS)
    dataset, calls = ff.open_dataset(listing, columns=SPANS), []

    assert rows(dataset.metadata(progress=lambda *call: calls.append(call))) == [
        *EXPECTED,
        (0,) * 8,
    ]
    assert not calls  # no sample was made

    write_video(listing.with_name("gone.mp4"), 4)
    assert dataset.metadata()["num_frames"][-1] == 4


def test_cameras_steps_and_stills(listing):
    a, b, c = (listing.with_name(name) for name in ("a.mp4", "b.mkv", "c.mp4"))
    still = write_video(listing.with_name("1.png"), 1, codec="png", pixel_format="rgb24")
    samples = [
        ff.Sample({"x": b, "y": a}),
        ff.Sample({"x": a, "y": c}),
        ff.Sample(a.read_bytes(), frame_range=(0, 9)).replace(frame_step=2),
        ff.Sample(ff.ImageSequence([still] * 3)),
        ff.Sample(None),
    ]

    assert Given(samples).metadata()["num_frames"].tolist() == [10, 0, 5, 3, 0]


def write_tagged(path, codec, transfer, pixel_format):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"x265-params": "log-level=none"})
        stream.width, stream.height, stream.pix_fmt = 64, 64, pixel_format
        stream.codec_context.color_trc = transfer
        for number in range(20):
            frame = av.VideoFrame.from_ndarray(np.full((64, 64, 3), number, np.uint8))
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    # Many files state it in the bitstream alone.
    if path.stem.endswith("bare"):
        path.write_bytes(path.read_bytes().replace(b"colr", b"free"))


@pytest.mark.slow
def test_hdr_is_told_by_the_transfer_characteristic(tmp_path):
    expected = {}
    for transfer in (1, 2, 14, 16, 18):
        for name, codec, pixel_format in [
            ("h264-bare.mp4", "libx264", "yuv420p"),
            ("h264.ts", "libx264", "yuv420p"),
            ("hevc-bare.mp4", "libx265", "yuv420p10le"),
            ("vp9.webm", "libvpx-vp9", "yuv420p"),
        ]:
            write_tagged(tmp_path / f"{transfer}-{name}", codec, transfer, pixel_format)
            expected[f"{transfer}-{name}".partition(".")[0]] = transfer in (16, 18)

    def found(source):
        dataset = ff.open_dataset(source)
        return dict(zip((it.key for it in dataset), dataset.metadata()["is_hdr"], strict=True))

    assert found(tmp_path) == expected
    index(tmp_path)
    assert index(tmp_path).num_reused == len(expected)
    with only_the_index():
        assert found(tmp_path) == expected
    out = tmp_path.with_name(f"{tmp_path.name}-pack")  # its index holds only packet tables
    ff.pack(tmp_path, out, workers=0)
    assert found(out) == expected


def test_a_pack_is_measured_from_its_tables(tmp_path, monkeypatch):
    for number in range(4):
        write_video(tmp_path / f"in/{number}.mp4", 20 + number)
    write_tagged(tmp_path / "in/pq.mp4", "libx264", 16, "yuv420p")
    ff.pack(tmp_path / "in", tmp_path / "pack", workers=0)
    opened, real = [], av.open
    monkeypatch.setattr(av, "open", lambda *args, **more: opened.append(1) or real(*args, **more))

    columns = ff.open_dataset(tmp_path / "pack").metadata(workers=0)

    assert columns["num_frames"].tolist() == [20, 21, 22, 23, 20]
    assert columns["is_hdr"].tolist() == [False] * 4 + [True]
    assert len(opened) <= 2  # once for each kind of header


def test_an_index_repeats_how_its_dataset_was_read(listing):
    def opened(**options):
        with warnings.catch_warnings(record=True, action="always") as caught:
            dataset = ff.open_dataset(listing, **options)
        return dataset.recognised, [str(each.message) for each in caught], dataset[2].time_range

    listing.write_text(listing.read_text().replace("t0,t1", "start,end"))
    options = [
        {},
        {"columns": {}},
        {"columns": {"start": "start", "end": "end"}},
        {"columns": {"start": None, "end": None}},
    ]
    before = [opened(**each) for each in options]
    with warnings.catch_warnings(action="ignore"):
        paths = {index(listing, **each).path for each in options}

    assert len(paths) == 4 and before[0][1] and before[2][2] == (1, 1.2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("framefeed.datasets.opening.scan_dataset", lambda *_, **__: None)
        assert [opened(**each) for each in options] == before


def test_a_listing_by_earlier_rules_is_made_again_but_its_tables_serve(class_folder, tmp_path):
    folder = shutil.copytree(class_folder, tmp_path / "videos")
    (folder / "list.csv").write_text("path,label\na/0.mp4,3\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("framefeed.datasets.saved.index_writing.LISTING_RULES", 1)
        patch.setattr("framefeed.datasets.saved.sample_rows.RowEncoder._path", lambda *_: "wrong")
        for source in (folder, folder / "list.csv"):
            index(source)

    for source in (folder, folder / "list.csv"):
        sample = ff.open_dataset(source)[0]
        assert sample.video == str(folder / "a/0.mp4")
        assert sample.saved_index(None, sample.open_source(None)) is not None
