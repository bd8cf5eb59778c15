"""`filter` and `split`."""

import pickle
from collections import Counter

import numpy as np
import pytest

import framefeed as ff


class Given(ff.Dataset):
    def __init__(self, samples):
        self.name, self.classes, self.samples = "given", ["x", "y"], list(samples)

    def __len__(self):
        return len(self.samples)

    def _sample(self, position):
        return self.samples[position]


def numbered(videos, labels=None):
    labels = labels or [None] * len(videos)
    rows = enumerate(zip(videos, labels, strict=True))
    return Given(ff.Sample(video, key=str(n), label=label) for n, (video, label) in rows)


def keys(dataset):
    return [int(sample.key) for sample in dataset]


def test_filter_keeps_the_classes_and_not_the_function():
    dataset = numbered([*"abcde"], [0, 1, 0, 1, 1]).filter(lambda sample: sample.label)

    assert (keys(pickle.loads(pickle.dumps(dataset))), dataset.classes) == ([1, 3, 4], ["x", "y"])
    assert keys(dataset.filter(lambda sample: sample.key > "1")) == [3, 4]
    assert keys(dataset.filter(lambda sample: None).filter(bool)) == []


@pytest.mark.parametrize("root", ["/here", "s3://there"])
def test_a_split_is_the_same_everywhere_and_for_ever(root):
    dataset = numbered([f"{root}/{n}.mp4" for n in range(20)], [n % 2 for n in range(20)])

    assert keys(dataset.split(0.2)[1]) == [2, 7, 9, 15]
    assert keys(dataset.split(0.2, seed=1, stratify=True)[1]) == [2, 6, 11, 13]


@pytest.mark.parametrize("seed", range(30))
def test_no_video_is_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    videos = [
        {str(camera): f"{rng.choice(['', './'])}{rng.integers(200)}.mp4" for camera in range(count)}
        for count in rng.choice([1, 1, 1, 2], 150)
    ]
    dataset, fraction = numbered(videos, rng.integers(4, size=150).tolist()), rng.uniform(0.05, 0.9)

    rest, part = dataset.split(fraction, seed=seed, stratify=seed % 2)

    files = [{v.lstrip("./") for it in side for v in it.video.values()} for side in (rest, part)]
    assert files[0].isdisjoint(files[1])
    assert sorted(keys(rest) + keys(part)) == list(range(150)) and keys(part) == sorted(keys(part))
    assert abs(len(part) - fraction * 150) <= 4


def test_each_label_gives_its_share():
    labels = [0] * 80 + [[1, 2]] * 20 + ["z"] * 10
    dataset = numbered([f"{n // 2}.mp4" for n in range(110)], labels)

    for seed in range(5):
        _, part = dataset.split(0.2, seed=seed, stratify=True)
        assert Counter(str(sample.label) for sample in part) == {"0": 16, "[1, 2]": 4, "z": 2}


def test_extremes():
    dataset = numbered([*"aaaaabbb"])

    sizes = [len(dataset.split(fraction)[1]) for fraction in (0, 0.001, 0.999, 1)]

    assert sizes == [0, 3, 5, 8]
    assert list(map(len, dataset.select([]).split(0.5))) == [0, 0]
    with pytest.warns(UserWarning, match="share a video"):
        dataset.select([0, 1]).split(0.5)
    with pytest.raises(ff.OptionError, match="fraction=20"):
        dataset.split(20)
    with pytest.raises(ff.OptionError, match="no sample has a label"):
        dataset.split(0.5, stratify=True)
