"""`Sample.replace`."""

import pickle
import shutil

import pytest
from PIL import Image

import framefeed as ff
from tests.support import read_barcodes, write_video

AROUND = ff.Window([-0.04, 0, 0.04])


class Weighted(ff.Sample):
    def __init__(self, video, weight):
        super().__init__(video, key="k", label=1, fields={"a": 2}, frame_range=(1, 5))
        self.weight = weight


def test_all_else_is_kept_and_the_original_is_untouched():
    sample = Weighted("a.mp4", 0.5)
    sample.mine, sample.subset, sample.frame_step = "note", "val", 2
    before = dict(vars(sample))

    copy = sample.replace(label=7, frame_range=range(2, 4), fields=None)

    assert (type(copy), vars(sample)) == (Weighted, before)
    assert vars(copy) == before | {"label": 7, "frame_range": (2, 4), "fields": {}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lable": 1}, "'lable' cannot be replaced.*'label'"),
        ({"frame_range": (5, 5)}, "holds no frame"),
        ({"frame_step": 0}, "frame_step=0"),
        ({"video": {}}, "empty"),
        ({"video": {"right": "b.mp4"}}, r"anchor names \['left'\]"),
    ],
)
def test_changes_are_checked(changes, message):
    with pytest.raises(ff.OptionError, match=message):
        ff.Sample({"left": "a.mp4"}, anchor={"left": 3}).replace(**changes)


def test_the_saved_index_is_kept_but_never_used_for_another_video(tmp_path):
    write_video(tmp_path / "set/a.mp4", 10)
    other = write_video(tmp_path / "other.mp4", 4, first=50)
    ff.index(tmp_path / "set", workers=0)
    sample = ff.open_dataset(tmp_path / "set")[0].replace(label=3)

    assert sample.saved_index(None, sample.open_source(None)) is not None
    assert read_barcodes(sample.replace(video=other).open()[:]) == [50, 51, 52, 53]


def test_encryption_is_kept(tmp_path):
    picture, key = tmp_path / "a.png", ff.generate_key()
    Image.new("RGB", (32, 32)).save(picture)
    ff.write_datumaro([ff.Sample(picture, key="a")], tmp_path / "locked", encryption_key=key)
    dataset = ff.open_dataset(tmp_path / "locked", encryption_key=key)

    for part in [dataset[0].replace(key="b")], dataset[:1], dataset.select([0]):
        with pytest.raises(ff.FramefeedError, match="decrypt"):
            ff.pack(part, tmp_path / "packed", workers=0)


@pytest.fixture(scope="module", params=["datumaro", "pack"])
def frame(request, tmp_path_factory):
    """Frame 8 of a video whose frames 6 to 10 each have their number as a caption."""
    folder = tmp_path_factory.mktemp("frames")
    video = write_video(folder / "a.mp4", 16)
    samples = [ff.Sample(video, anchor=n, annotations=[ff.Caption(f"{n}")]) for n in range(6, 11)]
    dataset = ff.open_dataset(ff.write_datumaro(samples, folder / "set").path)
    dataset = dataset if request.param == "datumaro" else packed(dataset, folder / "pack")
    return next(sample for sample in dataset if sample.anchor == 8)


def packed(samples, folder):
    ff.pack(samples, folder, workers=0)
    return ff.open_dataset(folder)


def clip(sample):
    """The barcode and the caption of each frame around the sample's; None if it has no record."""
    (batch,) = ff.Loader([sample], AROUND, workers=0)
    captions = [each[0].caption if each.is_annotated else None for each in batch.annotations[0]]
    return dict(zip(read_barcodes(batch.frames[0]), captions, strict=True))


@pytest.mark.parametrize(
    ("changes", "own", "expected"),
    [
        ({"label": 4}, ["8"], {7: "7", 8: "8", 9: "9"}),
        ({"anchor": 9}, ["9"], {8: "8", 9: "9", 10: "10"}),
        ({"frame_range": (7, 8)}, ["7"], {6: "6", 7: "7", 8: "8"}),
        ({"frame_range": (0, 9)}, ["8"], {7: "7", 8: "8"}),
        ({"anchor": 11}, [], {10: "10", 11: None, 12: None}),
        ({"anchor": None}, ["8"], {7: "7", 8: "8", 9: "9"}),
        ({"annotations": [ff.Caption("new")]}, ["new"], {7: "7", 8: "new", 9: "9"}),
        ({"anchor": 9, "annotations": [ff.Caption("new")]}, ["new"], {8: "8", 9: "new", 10: "10"}),
    ],
    ids=str,
)
def test_a_frame_sample_keeps_each_frame_with_its_annotations(
    frame, changes, own, expected, tmp_path
):
    changed = pickle.loads(pickle.dumps(frame.replace(**changes)))

    assert [each.caption for each in changed.annotations] == own
    assert clip(changed) == clip(packed([changed], tmp_path / "pack")[0]) == expected


def test_an_anchor_and_a_one_frame_range_must_agree(frame):
    with pytest.raises(ff.OptionError, match="anchor=3 is not the one frame"):
        frame.replace(anchor=3, frame_range=(4, 5))


def test_a_moved_frame_is_written_with_the_annotations_of_its_new_place(frame, tmp_path):
    (read,) = ff.open_dataset(ff.write_datumaro([frame.replace(anchor=10)], tmp_path).path)

    assert (read.media.index, read.annotations) == (10, [ff.Caption("10")])


def test_a_new_video_is_the_one_read_written_and_packed(frame, tmp_path):
    other = write_video(tmp_path / "other.mp4", 16, first=100)
    same_scene = frame.replace(video=other)
    new_scene = frame.replace(video=shutil.copy(other, tmp_path / "b.mp4"), annotations=[])
    new_scene = new_scene.replace(annotations=[ff.Caption("new")])
    (written,) = ff.open_dataset(ff.write_datumaro([same_scene], tmp_path / "set").path)
    (repacked,) = packed([same_scene], tmp_path / "pack")

    assert clip(same_scene) == clip(repacked) == {107: "7", 108: "8", 109: "9"}
    assert clip(written) == {107: None, 108: "8", 109: None}
    assert clip(new_scene) == {107: None, 108: "new", 109: None}


def test_a_label_that_cannot_be_written_is_reported(video_path, tmp_path):
    sample = ff.Sample(video_path, key="a", label=0, annotations=[ff.Label(0)])

    with pytest.warns(UserWarning, match="label of Sample.*'a'.* is left out"):
        ff.write_datumaro([sample.replace(label=1)], tmp_path, categories=["cat", "dog"])


def test_two_timelines_of_one_video_stay_apart_in_a_pack(frame, tmp_path):
    bare = frame.replace(key="bare", video=frame.video, annotations=[ff.Caption("new")])
    read = {sample.key: clip(sample) for sample in packed([frame, bare], tmp_path / "pack")}

    assert read == {frame.key: {7: "7", 8: "8", 9: "9"}, "bare": {7: None, 8: "new", 9: None}}


def test_one_frame_that_is_written_as_a_clip_is_reported(frame, tmp_path):
    clip = frame.replace(anchor=None, frame_range=(0, 12))

    with pytest.warns(UserWarning, match="its one frame are written as those of a whole clip"):
        ff.write_datumaro([clip], tmp_path / "clip")
    for name, sample in {"bare": clip.replace(annotations=[]), "frame": frame}.items():
        assert ff.write_datumaro([sample], tmp_path / name).warnings == []


def test_a_moved_frame_has_the_label_of_its_new_place(video_path, tmp_path):
    samples = [ff.Sample(video_path, anchor=n, label=n) for n in (0, 1)]
    written = ff.write_datumaro(samples, tmp_path / "set", categories=["day", "night"])
    dataset = ff.open_dataset(written.path)

    for first in dataset[0], packed(dataset[:1], tmp_path / "pack")[0]:
        assert [first.replace(anchor=n).label for n in (0, 1, 2)] == [0, 1, None]
        assert first.replace(anchor=1, label=0).label == 0
        assert first.replace(label="mine").replace(anchor=1).label == "mine"
