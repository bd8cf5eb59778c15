"""Folders with captions, stills, frames, metadata files or annotations of other tools."""

import json
import pickle
import shutil
import tarfile
import zipfile

import av
import pytest
from PIL import Image

import framefeed as ff
from framefeed.datasets.saved.lookup import SavedDataset
from tests.datasets.test_folder import folder_of, keys_and_labels
from tests.support import read_barcode


def with_texts(root, texts):
    for name, text in texts.items():
        folder_of(root, name).joinpath(name).write_text(text)
    return root


def with_stills(root, *names):
    """The red of each is its position among the names."""
    for level, name in enumerate(names):
        Image.new("RGB", (16, 8), (level, 0, 0)).save(folder_of(root, name) / name)
    return root


def reds(frames):
    return frames[..., 0, 0, 0].tolist()


@pytest.fixture
def captions(tmp_path, video_path):
    root = with_texts(tmp_path / "captions", {"a.txt": "a film\n", "a.JSON": '{"n": 1}'})
    shutil.copy(video_path, root / "a.mp4")
    shutil.copy(video_path, root / "c.mp4")
    return root


def test_files_of_the_same_name_are_fields(captions):
    dataset = pickle.loads(pickle.dumps(ff.open_dataset(captions)))

    assert [sample.fields for sample in dataset] == [{"txt": "a film\n", "json": {"n": 1}}, {}]
    assert (
        dataset.recognised == "a folder of 2 videos, no classes; fields from .txt and .json files"
    )
    batch = next(iter(ff.Loader(dataset[:1], ff.EvenClips(1), workers=0)))
    assert batch.fields[0]["txt"] == "a film\n"


def test_named_videos_have_their_fields_too(captions):
    for source in (captions / "*.mp4", [captions / "a.mp4", captions / "c.mp4"]):
        fields = [sample.fields for sample in ff.open_dataset(source)]
        assert fields == [{"txt": "a film\n", "json": {"n": 1}}, {}]


def test_a_field_is_read_only_when_asked_for_and_can_be_changed(captions):
    (captions / "a.JSON").write_text("{")
    sample = ff.open_dataset(captions)[0]
    (captions / "a.txt").write_text("café", "utf-16")
    sample.fields["own"] = 1

    assert (sample.fields["txt"], list(sample.fields)) == ("café", ["txt", "json", "own"])
    with pytest.warns(UserWarning, match=r"a\.JSON: not valid JSON"):
        assert sample.fields["json"] == "{"


@pytest.mark.parametrize(
    ("name", "data", "value"),
    [
        ("c.json", b"", ""),
        ("c.json", b"{}\n{}", "{}\n{}"),
        ("c.txt", b"\x81\x8d\0\xff", "\\x81\\x8d\0\\xff"),
        ("c.txt", None, None),
    ],
)
def test_a_bad_field_loses_no_sample(captions, tmp_path, name, data, value):
    (captions / name).write_bytes(data or b"")
    dataset = ff.open_dataset(captions)
    if data is None:
        (captions / name).unlink()

    with pytest.warns(UserWarning, match=name):
        batch = next(iter(ff.Loader(dataset[1:], ff.EvenClips(1), workers=0)))
        ff.pack(dataset[1:], tmp_path / "pack", workers=0)
    assert batch.fields[0] == dict(ff.open_dataset(tmp_path / "pack")[0].fields)
    assert batch.fields[0] == {name[2:]: value}


def test_a_saved_index_serves_no_stale_caption(captions):
    ff.index(captions, workers=0)
    (captions / "a.txt").write_text("another")

    dataset = ff.open_dataset(captions)
    assert isinstance(dataset, SavedDataset)
    assert dataset[0].fields == {"txt": "another", "json": {"n": 1}}

    (captions / "c.txt").write_text("new")
    with pytest.warns(UserWarning, match="changed since it was indexed"):
        assert ff.open_dataset(captions)[1].fields == {"txt": "new"}


def test_a_pack_keeps_the_fields(captions, tmp_path):
    ff.pack(captions, tmp_path / "pack", workers=0)

    assert dict(ff.open_dataset(tmp_path / "pack")[0].fields) == ff.open_dataset(captions)[0].fields


def test_stills_are_samples_on_request(captions):
    with_texts(with_stills(captions, "b.jpg"), {"b.txt": "a still"})

    with pytest.warns(UserWarning, match=r"'b\.jpg'.*images=True"):
        assert len(ff.open_dataset(captions)) == 2
    dataset = ff.open_dataset(captions, images=True)
    assert [sample.key for sample in dataset] == ["a", "b", "c"]
    assert (dataset[1].fields["txt"], dataset[1].open()[:].shape) == ("a still", (1, 8, 16, 3))


def test_thumbnails_and_a_cover_bring_no_warning(tmp_path):
    root = folder_of(tmp_path, "a/x.mp4", "a/x.jpg", "a/x.txt", "b/y.mp4", "art/cover.png")
    dataset = ff.open_dataset(root)

    assert keys_and_labels(dataset) == [("a/x", 0), ("b/y", 1)]
    assert dataset.recognised.endswith("; 2 images left out")


@pytest.mark.parametrize(
    "names",
    [
        ["cat/tom.jpg", "cat/felix.jpg", "dog/rex.jpg"],
        ["cat/n_3.jpg", "cat/n_48.jpg", "cat/n_50.jpg"],
        ["train/cat/3.jpg", "train/cat/48.jpg", "train/cat/50.jpg"],
        ["1.jpg", "2.jpg"],
    ],
)
def test_photographs_are_not_taken_for_frames(tmp_path, names):
    folder_of(tmp_path, *names)

    for source in (tmp_path, tmp_path / "**/*.jpg"):
        with pytest.raises(ff.DatasetError, match=r"images=True.*ImageSequence"):
            ff.open_dataset(source)
        assert len(ff.open_dataset(source, images=True)) == len(names)


@pytest.fixture
def frame_folders(tmp_path):
    clips = ["run/take.1", "walk/b"]
    names = [f"{clip}/img_{number}.png" for clip in clips for number in range(8, 12)]
    return with_texts(with_stills(tmp_path / "frames", *names), {"walk/b.txt": "walking"})


@pytest.mark.slow
def test_each_frame_folder_is_a_sample(frame_folders):
    dataset = ff.open_dataset(frame_folders)

    assert dataset.classes == ["run", "walk"]
    assert keys_and_labels(dataset) == [("run/take.1", 0), ("walk/b", 1)]
    assert dataset[1].fields == {"txt": "walking"}
    with ff.Loader(dataset, batch_size=2, shuffle=False, workers=1) as loader:
        assert reds(next(iter(loader)).frames) == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_frame_folders_can_be_indexed_and_packed(frame_folders, tmp_path):
    assert ff.index(frame_folders, workers=0).num_samples == 2
    assert isinstance(ff.open_dataset(frame_folders), SavedDataset)
    assert ff.open_dataset(frame_folders).metadata()["num_frames"].tolist() == [4, 4]
    ff.pack(frame_folders, tmp_path / "pack", workers=0)

    for source in (frame_folders, tmp_path / "pack"):
        clips = {sample.key: reds(sample.open()[:]) for sample in ff.open_dataset(source)}
        assert clips == {"run/take.1": [0, 1, 2, 3], "walk/b": [4, 5, 6, 7]}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("run/take.1/img_20.png", r"gaps or repeats in 'run/take\.1'"),
        ("run/poster.png", r"'run/poster\.png' \(1\) are left out"),
    ],
)
def test_doubts_about_frames_are_reported(frame_folders, extra, message):
    with pytest.warns(UserWarning, match=message):
        assert len(ff.open_dataset(folder_of(frame_folders, extra))) == 2


def test_clips_without_classes_might_be_classes_of_stills(frame_folders):
    with pytest.warns(UserWarning, match="frames of one clip.*images=True"):
        assert keys_and_labels(ff.open_dataset(frame_folders, subset="walk")) == [("b", None)]


def test_so_might_those_in_subsets(tmp_path):
    folder_of(tmp_path, "train/cat/1.jpg", "train/cat/2.jpg", "val/cat/1.jpg", "val/cat/2.jpg")

    with pytest.warns(UserWarning, match="frames of one clip.*images=True"):
        ff.open_dataset(tmp_path)


@pytest.mark.parametrize("stems", ["0 0.05 0.1 0.15 0.2 1.0", "1.1 1.2 1.10 2.1"])
def test_frames_named_by_their_time_are_in_order(tmp_path, stems):
    with_stills(tmp_path, *(f"{stem}.png" for stem in stems.split()))

    for source in (tmp_path, tmp_path / "*.png"):
        with ff.VideoDecoder(ff.ImageSequence(source)) as video:
            assert reds(video[:]) == list(range(len(video)))


def test_rarer_extensions_are_taken(tmp_path, video_path):
    names = ["a.m2t", "b.RM", "c.insv", "cctv.dav", "d.rmvb", "e.vvc", "f.wtv"]
    folder_of(tmp_path, *(f"videos/{name}" for name in names))
    shutil.copy(video_path, tmp_path / "videos/c.insv")
    dataset = ff.open_dataset(tmp_path)

    assert len(dataset) == len(names)
    assert read_barcode(dataset[2].open()[3]) == 3


def test_an_extension_that_is_not_always_a_video_is_looked_into(tmp_path):
    with_texts(tmp_path, {"a.mp4": "", "go.mod": "module a", "b.ogg": "", "a.LRV": ""})
    assert len(ff.open_dataset(tmp_path)) == 1

    with av.open(tmp_path / "go.mod", "w", "mpeg") as output:
        stream = output.add_stream("mpeg2video", 25, width=32, height=32)
        output.mux(stream.encode(av.VideoFrame(32, 32)) + stream.encode())
    dataset = ff.open_dataset(tmp_path)
    assert [sample.key for sample in dataset] == ["a", "go"]
    assert dataset.recognised.endswith("1 camera preview left out")


@pytest.fixture
def hub_folder(tmp_path):
    tables = {
        "train/metadata.csv": "file_name,label,text\na.mp4,run,someone runs\nb.mp4,wave,hello\n",
        "test/metadata.csv": "file_name,label,text\nb.mp4,wave,goodbye\n",
    }
    return with_texts(folder_of(tmp_path, "train/a.mp4", "train/b.mp4", "test/b.mp4"), tables)


def test_metadata_gives_labels_and_text_and_its_folders_are_subsets(hub_folder):
    dataset = ff.open_dataset(hub_folder)
    test = pickle.loads(pickle.dumps(ff.open_dataset(hub_folder, subset="test")))

    assert dataset.classes == test.classes == ["run", "wave"]
    assert [(each.key, each.subset, each.label, each.fields["text"]) for each in dataset] == [
        ("test/b", "test", 1, "goodbye"),
        ("train/a", "train", 0, "someone runs"),
        ("train/b", "train", 1, "hello"),
    ]
    assert keys_and_labels(test) == [("test/b", 1)]
    assert ff.open_dataset(hub_folder, columns={"label": "text"}).classes[0] == "goodbye"


def test_no_video_and_no_row_is_dropped_in_silence(hub_folder):
    (hub_folder / "train/b.mp4").rename(hub_folder / "train/c.mp4")

    with pytest.warns(UserWarning) as caught:
        assert len(ff.open_dataset(hub_folder)) == 3
    unlisted, missing = (str(each.message) for each in caught)
    assert "'train/c.mp4' (1) are left out" in unlisted
    assert "not there, such as 'train/b.mp4'" in missing


def test_one_table_may_describe_all_subsets_and_leave_the_classes_to_folders(tmp_path):
    names = ["train/cat/a.mp4", "train/dog/b.mp4", "val/dog/c.mp4"]
    rows = "\n".join(json.dumps({"file_name": name, "text": name[-5]}) for name in names)
    with_texts(folder_of(tmp_path, *names), {"metadata.jsonl": rows})
    dataset = ff.open_dataset(tmp_path, subset="val")

    assert (dataset.classes, keys_and_labels(dataset)) == (["cat", "dog"], [("val/dog/c", 1)])
    assert dataset[0].fields["text"] == "c"


def test_another_kind_of_metadata_file_changes_nothing(tmp_path):
    with_texts(folder_of(tmp_path, "cat/a.mp4"), {"metadata.csv": "camera,lens\nx,y"})

    assert keys_and_labels(ff.open_dataset(tmp_path)) == [("cat/a", 0)]
    with pytest.raises(ff.OptionError, match="Leave columns out"):
        ff.open_dataset(tmp_path, columns={"label": "lens"})


@pytest.mark.parametrize(
    ("name", "text", "doubt"),
    [
        ("labels.json", '{"categories": {"cat": 0, "dog": 1}}', None),
        ("metadata.csv", "id,original_file_name\n1,IMG_1.MOV", None),
        ("metadata.csv", "file_name,fps\ncat/a.mp4,25\ndog/b.mp4,25", None),
        ("metadata.csv", "file_name,fps\na.mp4,25\nb.mp4,25", "no such file"),
        ("metadata.csv", "file_name,fps\nmetadata.csv,25", "as if it had no"),
        ("metadata.csv", "file_name,fps\n", "as if it had no metadata.csv"),
        ("metadata.jsonl", '{"file_name": "cat/a.mp4"}\n{"', "as if it had no metadata.jsonl"),
        ("cat/metadata.csv", "file_name,fps\na.mp4,25", "'dog/b.mp4' lies outside"),
    ],
)
def test_another_tool_s_table_costs_no_video_or_class(tmp_path, recwarn, name, text, doubt):
    with_texts(folder_of(tmp_path, "cat/a.mp4", "dog/b.mp4"), {name: text})
    (tmp_path / "cow").mkdir()

    assert keys_and_labels(ff.open_dataset(tmp_path)) == [("cat/a", 0), ("dog/b", 2)]
    assert [doubt in str(each.message) for each in recwarn] == [True] * bool(doubt)


@pytest.mark.parametrize("folder", ["", "fold1/"])
def test_a_subset_of_any_name_keeps_its_classes(tmp_path, recwarn, folder):
    names = ["cat/a.mp4", "dog/b.mp4"]
    table = "\n".join(["file_name", *(folder + name for name in names)])
    folder_of(tmp_path, "fold2/x/c.mp4", *(f"fold1/{name}" for name in names))
    dataset = ff.open_dataset(with_texts(tmp_path, {"metadata.csv": table}), subset="fold1")

    assert (dataset.classes, [each.label for each in dataset]) == (["cat", "dog"], [0, 1])


def test_a_shard_may_hold_a_rarer_container(tmp_path, video_path):
    with tarfile.open(tmp_path / "a.tar", "w") as shard:
        for name in ("a.insv", "b.mp4", "b.rm"):
            shard.add(video_path, name)
    first, second = ff.open_dataset(tmp_path / "a.tar")

    assert read_barcode(first.open()[3]) == 3
    assert (second.video_names, list(second.fields)) == ([None], ["rm"])


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("seq/gt/gt.txt", "1,1,0,0,4,4,1,1,1", "MOT.*-if mot_seq"),
        ("annotations.xml", "<annotations>\n<version>1.1</version>", "CVAT XML.*-if cvat"),
        ("annotations/train.json", '{"images": [{"file_name": "1.jpg"}]}', "COCO.*-if coco"),
        ("task/annotations/a.json", '{"categories": {}, "items": []}', "Datumaro dataset"),
    ],
)
def test_annotations_of_other_tools_do_not_pass_unseen(tmp_path, name, text, advice):
    with_texts(folder_of(tmp_path, "seq/img1/1.jpg", "seq/img1/2.jpg"), {name: text})

    with pytest.raises(ff.DatasetError, match=advice):
        ff.open_dataset(tmp_path)
    with pytest.warns(UserWarning, match=advice):
        assert len(ff.open_dataset(tmp_path, images=True)) == 2


def test_a_zipped_export_is_to_be_unzipped(tmp_path):
    with zipfile.ZipFile(tmp_path / "task.zip", "w") as archive:
        archive.writestr("annotations/default.json", "{}")

    with pytest.raises(ff.DatasetError, match=r"task\.zip.*Unzip"):
        ff.open_dataset(tmp_path)


def test_a_lerobot_folder_does_not_pass_for_a_class_of_videos(tmp_path):
    folder_of(tmp_path, "meta/info.json", "data/file-000.parquet", "videos/top/file-000.mp4")

    with pytest.warns(UserWarning, match="LeRobot.*rows.*not read"):
        ff.open_dataset(tmp_path)


def test_frames_beside_their_masks_are_not_taken_for_classes_in_silence(tmp_path):
    names = [f"{tree}/480p/bear/{n}.png" for tree in ("Annotations", "JPEGImages") for n in (0, 1)]

    with pytest.warns(UserWarning, match="open the folder JPEGImages"):
        ff.open_dataset(folder_of(tmp_path, *names))
