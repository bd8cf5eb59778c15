"""What a list's paths, labels and subsets stand for."""

import json
import pickle

import fsspec
import pytest

import framefeed as ff
from tests.support import read_barcode

pytestmark = pytest.mark.filterwarnings("error")


def labels(dataset):
    return [sample.label for sample in dataset]


def test_a_list_loads_the_videos_that_it_names(class_folder, tmp_path):
    (tmp_path / "train.txt").write_text("c/5.mp4 7\na/0.mp4 1\nc/5.mp4 2\n")
    dataset = pickle.loads(pickle.dumps(ff.open_dataset(tmp_path / "train.txt", root=class_folder)))

    with ff.Loader(dataset, ff.UniformFrames(2), batch_size=3, shuffle=False, workers=0) as loader:
        (batch,) = loader

    assert [read_barcode(clip[1]) for clip in batch.frames] == [539, 39, 539]
    assert (batch.labels.tolist(), batch.keys) == ([7, 1, 2], ["c/5", "a/0", "c/5"])


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["007", "+1", "-1"], [7, 1, -1]),
        (["3.0", "", "1e1"], [3, None, 10]),
        (["0.5", "2", "NaN"], [0.5, 2.0, None]),
        (["1.250", "2.500", "3.125"], [1.25, 2.5, 3.125]),
        (["none", "null", "NA"], [1, 2, 0]),
    ],
)
def test_labels_are_numbers_where_all_are(opened, written, expected):
    found = labels(opened("".join(f"cat/a.mp4,{each}\n" for each in written)))

    assert (found, list(map(type, found))) == (expected, list(map(type, expected)))


def test_class_names_may_be_digits(opened):
    dataset = opened("path,class_name\ncat/a.mp4,A\ncat/d.avi,7\n")

    assert (labels(dataset), dataset.classes) == ([1, 0], ["7", "A"])


def test_json_keeps_its_own_types(opened):
    (sample,) = opened('{"video": "cat/a.mp4", "label": [1, 5], "id": 9, "Box": {"x": 0.5}}')

    assert (sample.label, sample.fields) == ([1, 5], {"id": 9, "Box": {"x": 0.5}})


def test_names_that_look_alike_are_reported(opened):
    with pytest.warns(UserWarning, match="line 2: 'Cat' and 'cat' are two classes"):
        assert opened("cat/a.mp4,cat\ncat/d.avi,Cat\n").classes == ["Cat", "cat"]


def test_a_subset_keeps_the_classes_of_the_whole_list(opened):
    text = "path,label,Split\ncat/a.mp4,ant,train\ncat/d.avi,bee,Val\n"
    dataset = opened(text, subset="val")

    assert (labels(dataset), dataset.classes) == ([1], ["ant", "bee"])
    with pytest.raises(ff.DatasetError, match=r"subset 'test'.*\['train', 'val'\]"):
        opened(text, subset="test")
    with pytest.raises(ff.DatasetError, match="no split or subset column"):
        opened("cat/a.mp4 0", subset="test")


def test_several_lists_share_their_classes(opened, tmp_path):
    opened("cat/a.mp4 zebra\n", "one.txt")
    opened("path,label\nd.avi,ant\n", "cat/two.csv")

    dataset = ff.open_dataset([tmp_path / "one.txt", tmp_path / "cat/two.csv"])

    assert [(sample.key, sample.label) for sample in dataset] == [("cat/a", 1), ("d", 0)]


def test_a_missing_file_stays_a_sample_and_fails_when_read(opened):
    dataset = opened("gone.mp4 0\ncat/a.mp4 1\n")

    assert len(dataset) == 2
    with pytest.raises(FileNotFoundError, match=r"gone\.mp4"):
        dataset[0].open()


def test_a_wrong_root_is_noticed_and_the_right_one_suggested(opened, tmp_path):
    with pytest.raises(ff.DatasetError, match=f"line 1: 'cat/a.mp4'.*root='{tmp_path}'"):
        opened("cat/a.mp4 0\n", "annotations/train.txt")


KINETICS = """label,youtube_id,time_start,time_end,split
playing guitar,-abcDEF_123,10,20,train
abseiling,zyxwvutsrqp,1417,1427,val
"""
CLIPS = ["-abcDEF_123_000010_000020", "zyxwvutsrqp_001417_001427"]


@pytest.mark.parametrize(
    "folders", [("", ""), ("train/", "val/"), ("train/playing_guitar/", "val/abseiling/")]
)
@pytest.mark.parametrize(
    "text",
    [
        KINETICS,
        KINETICS.partition("\n")[2],
        KINETICS.replace("1417", "1.417E+03"),
        "Kinetics, second copy\n\n" + KINETICS.replace(",", ";").replace("10;", "10.0;"),
        "Split\tTime End\tTIME_START\tYouTube ID\tLabel\n"
        "train\t20\t10\t-abcDEF_123\tplaying guitar\n"
        "val\t1427\t1417\tzyxwvutsrqp\tabseiling\n",
    ],
)
def test_kinetics_files_are_found_in_any_usual_layout(opened, touch, tmp_path, text, folders):
    files = [folders[0] + CLIPS[0] + ".mp4", folders[1] + CLIPS[1] + ".mkv"]
    touch(*files)

    dataset = opened(text)

    assert [sample.video for sample in dataset] == [str(tmp_path / each) for each in files]
    assert [(sample.key, sample.label) for sample in dataset] == [(CLIPS[0], 1), (CLIPS[1], 0)]
    assert dataset.classes == ["abseiling", "playing guitar"]
    assert dataset[1].fields == {
        "youtube_id": "zyxwvutsrqp",
        "time_start": 1417,
        "time_end": 1427,
        "split": "val",
    }


def test_kinetics_videos_that_are_gone_are_reported_and_shift_no_label(opened, touch):
    with pytest.raises(ff.DatasetError, match=f"line 2: '{CLIPS[0]}'.*root"):
        opened(KINETICS)
    touch(CLIPS[0] + ".mp4")

    with pytest.warns(UserWarning, match=f"1 of 2 videos.*{CLIPS[1]}.*line 3"):
        assert labels(opened(KINETICS)) == [1]


def test_among_namesakes_the_split_decides_or_nothing_does(opened, touch, tmp_path):
    touch(f"val/{CLIPS[0]}.mp4", f"train/{CLIPS[0]}.mp4", f"x/{CLIPS[1]}.mp4", f"y/{CLIPS[1]}.mp4")

    assert opened(KINETICS, subset="train")[0].video == f"{tmp_path}/train/{CLIPS[0]}.mp4"
    with pytest.raises(ff.DatasetError, match=r"line 3.*could be x/.* or y/"):
        opened(KINETICS)


SOMETHING = [
    {
        "id": "12",
        "label": "holding a cup",
        "template": "Holding [something]",
        "placeholders": ["a"],
    },
    {
        "id": "345",
        "label": "dropping a pen",
        "template": "Dropping [something]",
        "placeholders": [],
    },
]


def test_something_something_is_labelled_by_template(opened, touch, tmp_path):
    touch("20bn/12.webm", "20bn/345.webm")

    dataset = opened(json.dumps(SOMETHING), "train.json")

    assert [(sample.key, sample.label) for sample in dataset] == [("12", 1), ("345", 0)]
    assert dataset.classes == ["Dropping something", "Holding something"]
    assert dataset[0].video == str(tmp_path / "20bn/12.webm")
    assert dataset[0].fields["label"] == "holding a cup"
    assert labels(opened('[{"id": "345"}]', "test.json")) == [None]


def test_something_something_takes_its_numbers_from_the_labels_file(opened, touch, tmp_path):
    touch("12.webm", "345.webm", "labels/labels.json")
    numbers = {"Dropping something": "2", "Holding something": "0", "Turning something": "1"}
    (tmp_path / "labels/labels.json").write_text(json.dumps(numbers))

    dataset = opened(json.dumps(SOMETHING), "labels/train.json", root=tmp_path)

    assert (labels(dataset), dataset.classes[1]) == ([0, 2], "Turning something")
    with pytest.raises(ff.DatasetError, match="line 1: the template 'Eating'"):
        opened('[{"id": "12", "template": "Eating"}]', "labels/train.json", root=tmp_path)


@pytest.fixture
def bucket(video_path):
    store = fsspec.filesystem("memory")
    store.pipe("/lists/clips/a b.mp4", video_path.read_bytes())
    yield store
    store.rm("/lists", recursive=True)


@pytest.mark.parametrize("line", ["clips/a b.mp4,4", "memory://lists/clips/a b.mp4,4", "a b,4"])
def test_lists_and_their_paths_may_be_urls(bucket, opened, line):
    bucket.pipe("/lists/train.csv", line.encode())

    for dataset in ff.open_dataset("memory://lists/train.csv"), opened(line, root="memory://lists"):
        with dataset[0].open() as video:
            assert (read_barcode(video[9]), dataset[0].label) == (9, 4)


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_a_remote_list_reaches_local_files_only_in_root(bucket, video_path, tmp_path, prefix):
    bucket.pipe("/lists/train.csv", f"{prefix}{video_path},0".encode())

    for root in None, "memory://lists", tmp_path:
        with pytest.raises(ff.DatasetError, match=r"line 1.*on this machine.*root"):
            ff.open_dataset("memory://lists/train.csv", root=root)
    assert len(ff.open_dataset("memory://lists/train.csv", root=video_path.parent)) == 1


def test_a_signed_url_is_kept_whole_but_not_shown(opened):
    url = "https://me:hunter2@127.0.0.1:1/v/a.mp4?sig=secret"
    (sample,) = opened(f"{url} 3\n")

    assert (sample.video, sample.label) == (url, 3)
    assert sample.key == "https://***@127.0.0.1:1/v/a"


def test_a_local_list_may_leave_its_folder_but_not_climb_out_of_root(opened, tmp_path):
    for path in "../cat/a.mp4", tmp_path / "cat/a.mp4", "https://host.invalid/a.mp4":
        assert len(opened(f"{path},0", "lists/train.csv")) == 1
    assert len(opened(f"{tmp_path}/cat/a.mp4,0", root=tmp_path / "café")) == 1
    for path in "../cat/a.mp4", "x\\..\\..\\cat\\a.mp4":
        with pytest.raises(ff.DatasetError, match=r"line 2.*out of root"):
            opened(f"c.v2.webm,0\n{path},1", root=tmp_path / "café")


@pytest.mark.parametrize(
    "url",
    [
        "memory://lists/clips/a b.mp4",
        "simplecache::memory://lists/clips/a b.mp4",
        "zip://a.mp4::memory://lists/b.mp4",
        "gs://bucket/a.mp4::memory://lists/b.mp4",
        "sftp://host.invalid/a.mp4",
    ],
)
@pytest.mark.parametrize("line", ["{},0", "# {},0\ncat/a.mp4,0\n{},0"])
def test_a_list_cannot_choose_any_file_system(opened, monkeypatch, url, line):
    monkeypatch.setattr("framefeed.sources.RemoteSource", None)  # nothing is fetched

    with pytest.raises(ff.DatasetError, match=r"line \d.*not fetched.*root"):
        opened(line.replace("{}", url))


def test_ids_and_labels_that_both_name_videos_are_not_swapped(opened, touch):
    touch("1.webm", "3.webm", "22.webm")

    assert labels(opened("1 3\n22 1\n3 1\n")) == [3, 1, 1]
    with pytest.raises(ff.DatasetError, match=r"line 1.*more than one column.*header"):
        opened("1 3\n22 1\n1 22\n")


@pytest.mark.parametrize("column", ["caption", "num_frames", "duration"])
def test_a_column_that_is_known_to_be_no_label_stays_a_field(opened, column):
    (sample,) = opened(f"mp4,{column}\ncat/a.mp4,300\n")

    assert (sample.key, sample.label, sample.fields) == ("cat/a", None, {column: "300"})
    assert labels(opened(f"{column},30\ncat/a.mp4,3\n")) == [3]


def test_columns_may_be_aligned_with_tabs(opened):
    dataset = opened("cat/a.mp4\t\t\tsmall cat\nbig dog/b 1.MOV\tdog\n")

    assert [sample.key for sample in dataset] == ["cat/a", "big dog/b 1"]
    assert (labels(dataset), dataset.classes) == ([1, 0], ["dog", "small cat"])


def test_an_id_that_a_spreadsheet_destroyed_is_reported(opened, touch):
    touch("abcdefghijk_000000_000010.mp4")

    with pytest.warns(UserWarning, match=r"1 of 2 videos.*#NAME"):
        opened("youtube_id,time_start,time_end\n#NAME?,5,15\nabcdefghijk,0,10\n")
