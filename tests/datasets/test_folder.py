"""A folder of videos as a dataset."""

import pickle

import pytest

import framefeed as ff
from tests.support import read_barcode


def folder_of(root, *names):
    """Listing a folder opens no file, so empty ones do. A name that ends in / is a folder."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).mkdir() if name.endswith("/") else (root / name).touch()
    return root


def keys_and_labels(dataset):
    return [(sample.key, sample.label) for sample in dataset]


def test_each_subfolder_is_a_class(class_folder):
    dataset = ff.open_dataset(class_folder)

    assert (len(dataset), dataset.classes) == (6, ["a", "b", "c"])
    for number, sample in enumerate(dataset):
        assert (sample.key, sample.label) == (f"{'abc'[number // 2]}/{number}", number // 2)
        with sample.open() as video:
            assert read_barcode(video[7]) == 100 * number + 7


def test_a_key_is_the_relative_path_less_its_extension(tmp_path):
    root = folder_of(tmp_path, "b/deep/er/x.MOV", "a/take.2.webm", "loose.mkv")

    assert keys_and_labels(ff.open_dataset(root)) == [
        ("a/take.2", 0),
        ("b/deep/er/x", 1),
        ("loose", None),
    ]


def test_a_flat_folder_has_no_classes(tmp_path):
    dataset = ff.open_dataset(folder_of(tmp_path, "b.mp4", "a.avi", "empty/"))

    assert dataset.classes == []
    assert keys_and_labels(dataset) == [("a", None), ("b", None)]


def test_clutter_is_neither_a_sample_nor_a_class(tmp_path):
    clutter = ["a/._x.mp4", "a/notes.txt", "a/mp4", ".trash/y.mp4", "__MACOSX/x.mp4", "docs/a.md"]
    dataset = ff.open_dataset(folder_of(tmp_path, "a/x.mp4", *clutter))

    assert (dataset.classes, keys_and_labels(dataset)) == (["a"], [("a/x", 0)])


def test_an_empty_class_keeps_the_labels_after_it(tmp_path):
    dataset = ff.open_dataset(folder_of(tmp_path, "a/x.mp4", "b/", "c/y.mp4"))

    assert keys_and_labels(dataset) == [("a/x", 0), ("c/y", 2)]


def test_links_are_followed_but_not_in_a_circle(tmp_path):
    folder_of(tmp_path, "root/a/x.mp4", "elsewhere/y.mp4")
    (tmp_path / "root/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/a/again").symlink_to(tmp_path / "root")

    assert keys_and_labels(ff.open_dataset(tmp_path / "root")) == [("a/x", 0), ("b/y", 1)]


def test_indexing_follows_python(class_folder):
    dataset = ff.open_dataset(class_folder)

    assert dataset[-1].key == "c/5"
    assert [sample.key for sample in dataset[4:0:-2]] == ["c/4", "b/2"]
    with pytest.raises(IndexError, match=r"sample 6.*there are 6"):
        dataset[6]


def test_a_dataset_survives_pickling_and_a_change_of_folder(class_folder, monkeypatch, tmp_path):
    monkeypatch.chdir(class_folder)
    dataset = ff.open_dataset(".")
    monkeypatch.chdir(tmp_path)

    with pickle.loads(pickle.dumps(dataset))[3].open() as video:
        assert read_barcode(video[0]) == 300


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere") as caught:
        ff.open_dataset(tmp_path / "nowhere")
    assert isinstance(caught.value, ff.FramefeedError)


@pytest.mark.parametrize(("names", "hint"), [([], "empty"), (["a/cat.jpg"], r"a/cat\.jpg")])
def test_a_folder_without_videos_says_what_it_holds(tmp_path, names, hint):
    with pytest.raises(ff.DatasetError, match=f"no video.*{hint}"):
        ff.open_dataset(folder_of(tmp_path, *names))


@pytest.mark.parametrize(
    ("link", "target"), [("cat/up", "../.."), ("all", "."), ("above", ".."), ("cat/loop", "loop")]
)
def test_a_link_that_leads_up_adds_no_sample_and_no_class(tmp_path, link, target):
    folder_of(tmp_path, "train/cat/a.mp4", "train/dog/b.mp4", "val/cat/c.mp4")
    (tmp_path / "train" / link).symlink_to(target)

    assert keys_and_labels(ff.open_dataset(tmp_path / "train")) == [("cat/a", 0), ("dog/b", 1)]
    assert ff.index(tmp_path / "train", workers=0).num_samples == 2


def test_a_broken_link_that_may_be_a_class_is_reported(tmp_path):
    (folder_of(tmp_path, "dog/b.mp4") / "cat").symlink_to("unmounted/cat")

    with pytest.warns(UserWarning, match="'cat' leads nowhere.*labels"):
        ff.open_dataset(tmp_path)


def test_subsets_that_would_pass_for_classes_are_reported(tmp_path):
    folder_of(tmp_path, "train/cat/a.mp4", "val/cat/c.mp4")

    with pytest.warns(UserWarning, match="look like subsets.*subset='train'"):
        ff.open_dataset(tmp_path)
