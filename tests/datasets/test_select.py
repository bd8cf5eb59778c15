"""`Dataset.select` and slices."""

import pickle
import shutil

import numpy as np
import pytest

import framefeed as ff
from tests.support import read_barcode


class Numbers(ff.Dataset):
    """A user's own dataset, which counts the samples that it has made."""

    def __init__(self, count, classes=("even", "odd")):
        self.name, self.classes, self.count, self.made = "numbers", list(classes), count, 0

    def __len__(self):
        return self.count

    def _sample(self, position):
        self.made += 1
        return ff.Sample(f"{position}.mp4", label=position)


def labels(samples):
    return [sample.label for sample in samples]


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ([3, -1, 3, -5], [3, 4, 3, 0]),
        (range(4, 0, -2), [4, 2]),
        (np.array([-2, 1], np.int8), [3, 1]),
        (np.array([4], np.uint64), [4]),
        ([True, False, False, True, False], [0, 3]),
        (np.arange(5) > 2, [3, 4]),
        (np.zeros(5, bool), []),
        ([], []),
    ],
)
def test_what_can_be_selected(chosen, expected):
    part = Numbers(5).select(chosen)

    assert (labels(part), len(part), part.classes) == (expected, len(expected), ["even", "odd"])


def test_tensors_select_too():
    torch = pytest.importorskip("torch")

    assert labels(Numbers(5).select(torch.tensor([-1, 0]))) == [4, 0]
    assert labels(Numbers(5).select(torch.arange(5) < 2)) == [0, 1]


@pytest.mark.parametrize(
    "chosen", [3, [0.0], ["a"], [[0]], [[0], [1, 2]], [True, 2], {1}, slice(2), None, [None]]
)
def test_what_is_neither_indices_nor_a_mask_is_refused(chosen):
    with pytest.raises(ff.OptionError, match="numbers: cannot select"):
        Numbers(5).select(chosen)


def test_wrong_lengths_and_indices_are_refused_at_once():
    with pytest.raises(ff.OptionError, match="has 2 values, but there are 5"):
        Numbers(5).select([True, False])
    for index in 5, -6, 2**64 - 1:
        with pytest.raises(IndexError, match=f"sample {index} requested, but there are 5"):
            Numbers(5).select([index])


def test_a_selection_is_lazy_compact_and_its_own():
    dataset, indices = Numbers(2_000_000), np.arange(0, 2_000_000, 2)
    part = dataset.select(indices)
    indices[:] = 0
    nested = part.select(range(10, 20)).select([-1, 0])

    assert dataset.made == 0
    assert len(pickle.dumps(part)) < 4_010_000
    assert len(pickle.dumps(nested)) < 1000
    assert labels(pickle.loads(pickle.dumps(nested))) == [38, 20]


def test_a_slice_is_a_list():
    part = Numbers(6)[1:5]
    same = list(part)

    assert isinstance(part, list)
    assert (part, repr(part), part + same, same + part) == (same, repr(same), same * 2, same * 2)
    part.reverse()
    part[1:3] = [same[0]]
    assert labels(pickle.loads(pickle.dumps(part))) == [4, 1, 1]
    with pytest.raises(TypeError):
        part + (same[0],)  # noqa: RUF005


def test_a_slice_keeps_its_classes_unless_it_is_joined_with_others():
    dataset, other = Numbers(6), Numbers(6, ["cat", "dog"])
    part = dataset[:4]

    for each in part[1:][::2], part + dataset[4:], part.copy(), pickle.loads(pickle.dumps(part)):
        assert each.classes == ["even", "odd"]
    assert (part + other[:1]).classes == []
    part += other
    assert (part.classes, dataset.classes) == ([], ["even", "odd"])


@pytest.mark.parametrize("take", [lambda d: d[1:][2:4], lambda d: d.select([3, 4])])
def test_a_part_takes_its_classes_and_saved_index_along(take, class_folder, tmp_path):
    folder = shutil.copytree(class_folder, tmp_path / "videos")
    ff.index(folder, workers=0)
    part = pickle.loads(pickle.dumps(take(ff.open_dataset(folder))))
    ff.pack(part, tmp_path / "pack", workers=0)
    ff.write_datumaro(part, tmp_path / "set")

    assert all(each.saved_index(None, each.open_source(None)) is not None for each in part)
    for copy in map(ff.open_dataset, [tmp_path / "pack", tmp_path / "set"]):
        shown = {read_barcode(each.open()[0]): copy.classes[each.label] for each in copy}
        assert shown == {300: "b", 400: "c"}


def test_a_selection_of_a_datumaro_dataset_is_written_with_its_description(video_path, tmp_path):
    categories = {"label": {"labels": [{"name": "cat", "parent": "animal"}]}}
    subsets = {name: [ff.Sample(video_path, key="../a", anchor=1)] for name in ("train", "val")}
    with pytest.warns(UserWarning, match="refuses"):
        ff.write_datumaro(subsets, tmp_path / "set", categories=categories, infos={"by": "us"})
    dataset = ff.open_dataset(tmp_path / "set")
    part = dataset.select([0, 1]).select([1])
    with pytest.warns(UserWarning, match="refuses"):
        ff.write_datumaro(part, tmp_path / "written")
    with pytest.warns(UserWarning, match="refuses"):
        ff.convert(part, tmp_path / "converted", to="datumaro")

    for copy in map(ff.open_dataset, [tmp_path / "written", tmp_path / "converted"]):
        assert (copy.categories, copy.infos) == (dataset.categories, {"by": "us"})
        assert [(each.key, each.subset) for each in copy] == [("../a", "val")]
