"""What batches hold."""

import os
import pickle

import numpy as np
import pytest

import framefeed as ff
from framefeed.video import indexed_video
from framefeed.video.cache import IndexCache
from framefeed.video.decoder import video_of
from tests.loading.helpers import Logged, contents, epochs, eventually, one, shown
from tests.support import barcode_video, write_video


def test_frames_labels_and_keys_belong_together(class_folder):
    dataset = ff.open_dataset(class_folder)
    with ff.Loader(dataset, ff.RandomClip(4, 3), batch_size=4, workers=2, layout="TCHW") as loader:
        batches = list(loader)
    assert [batch.frames.shape for batch in batches] == [(4, 4, 3, 144, 256), (2, 4, 3, 144, 256)]
    assert sorted(np.concatenate([batch.sample_indices for batch in batches])) == list(range(6))
    for batch in batches:
        numbers = batch.sample_indices
        expected = 100 * numbers[:, None] + batch.frame_indices
        assert shown(np.moveaxis(batch.frames, 2, -1)) == expected.tolist()
        assert batch.labels.dtype == np.int64 and batch.labels.tolist() == (numbers // 2).tolist()
        assert batch.keys == [f"{'abc'[number // 2]}/{number}" for number in numbers]
        assert batch.frames.flags.c_contiguous and batch.frames.flags.writeable
        assert contents(pickle.loads(pickle.dumps(batch))) == contents(batch)
    assert loader.stats["samples"] == 6 and loader.stats["decode_seconds"] > 0


@pytest.mark.parametrize("collate", ["stack", "list"])
@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.slow
def test_batches_are_byte_identical_for_any_worker_count(samples, broken, collate, on_error):
    noise = lambda clip, rng: clip ^ rng.integers(0, 256, clip.shape, np.uint8)  # noqa: E731
    options = {"batch_size": 3, "collate": collate, "on_error": on_error}
    options["transform"] = [ff.RandomResizedCrop(24), noise]
    dataset = [*samples, broken, *samples[:3]]
    expected = epochs(dataset, 3, **options)
    for workers, more in [(1, {"prefetch": 0}), (2, {}), (5, {"prefetch": 9})]:
        assert epochs(dataset, 3, workers=workers, **options, **more) == expected
    assert expected[:4] != expected[4:8]
    assert epochs(dataset, seed=1, **options) != expected[:4]


@pytest.mark.parametrize("workers", [0, 2])
def test_cameras_come_by_name_and_in_step(samples, tmp_path, workers):
    wrist = write_video(tmp_path / "wrist.mp4", 40, first=1000, size=(72, 96))
    front = samples[1].video
    dataset = [
        ff.Sample({"front": front, "wrist": wrist}),
        ff.Sample(
            {"wrist": wrist, "front": front}, frame_range={"front": (0, 9), "wrist": (20, 29)}
        ),
    ]
    options = {"batch_size": 2, "shuffle": False, "workers": workers}
    (batch,) = ff.Loader(dataset, ff.RandomClip(3), **options)
    indices = batch.frame_indices
    assert batch.frames["wrist"].shape == (2, 3, 72, 96, 3)
    assert shown(batch.frames["front"]) == (100 + indices["front"]).tolist()
    assert shown(batch.frames["wrist"]) == (1000 + indices["wrist"]).tolist()
    assert (indices["wrist"] - indices["front"]).tolist() == [[0] * 3, [20] * 3]


def test_each_camera_may_have_its_own_anchor(video_path):
    sample = ff.Sample({"a": video_path, "b": video_path}, anchor={"a": 4, "b": 30})
    frames = one(sample, ff.Window([0, 0.04]), collate="list").frames
    assert (shown(frames["a"][0]), shown(frames["b"][0])) == ([4, 5], [30, 31])


@pytest.mark.parametrize("workers", [0, 2])
def test_shapes_that_differ_need_a_list(video_path, workers):
    dataset = [ff.Sample(video_path, key=f"k{n}", frame_range=(n, 2 * n)) for n in (1, 3, 2)]
    options = {"batch_size": 3, "shuffle": False, "workers": workers}
    (batch,) = ff.Loader(dataset, collate="list", **options)
    assert [shown(frames) for frames in batch.frames] == [[1], [3, 4, 5], [2, 3]]
    with pytest.raises(ff.OptionError, match=r"'k1'.*\(1, 144.*'k3'.*collate=\"list\""):
        list(ff.Loader(dataset, **options))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0.5, 1], np.array([0.5, 1])),
        ([np.arange(2), np.arange(2)], np.array([[0, 1], [0, 1]])),
        (["cat", "dog"], ["cat", "dog"]),
        ([1, None], [1, None]),
    ],
)
def test_what_travels_with_a_sample(video_path, labels, expected):
    large = {"mask": b"x" * 1_000_000}
    dataset = [ff.Sample(video_path, label=x, fields=large, annotations=["box"]) for x in labels]
    (batch,) = ff.Loader(dataset, ff.EvenClips(1), batch_size=2, shuffle=False, workers=1)
    assert type(batch.labels) is type(expected) and np.array_equal(batch.labels, expected)
    assert batch.fields == [large] * 2 and batch.annotations == [["box"]] * 2


def test_different_bytes_of_one_length_are_different_videos():
    videos = [barcode_video(3, first=first) for first in (0, 500)]
    dataset = [ff.Sample(video.ljust(max(map(len, videos)) + 8, b"\0")) for video in videos]
    for size in (1, 2):
        batches = ff.Loader(dataset, batch_size=size, shuffle=False, workers=0)
        assert [c for b in batches for c in shown(b.frames)] == [[0, 1, 2], [500, 501, 502]]


def test_samples_of_one_video_share_its_decode(video_path, sent_packets):
    dataset = [ff.Sample(video_path, frame_range=(n, n + 1)) for n in (9, 3, 11, 9)]
    (batch,) = ff.Loader(dataset, batch_size=4, shuffle=False, workers=0)
    assert shown(batch.frames) == [[9], [3], [11], [9]]
    assert sent_packets and len(sent_packets) == len(set(sent_packets))


@pytest.mark.parametrize("lazy", [False, True])
def test_samples_of_one_video_go_to_one_worker(samples, tmp_path, lazy):
    dataset = [samples[number % 2] for number in range(12)]
    dataset = Logged(dataset, tmp_path / "log") if lazy else dataset
    options = {"transform": lambda clip, rng: [os.getpid()], "batch_size": 12, "prefetch": 0}
    with ff.Loader(dataset, ff.EvenClips(1), shuffle=False, workers=4, **options) as loader:
        if lazy:  # its samples are looked at once workers have met a video twice
            list(loader)
        for _ in range(3):
            (batch,) = loader
            assert len(set(batch.frames[::2, 0])) == len(set(batch.frames[1::2, 0])) == 1


def test_the_next_epoch_is_read_ahead_and_only_by_workers(samples, tmp_path):
    dataset = Logged(samples, tmp_path / "log")
    with ff.Loader(dataset, ff.EvenClips(1), batch_size=3, workers=1, prefetch=2) as loader:
        list(loader)
        assert eventually(lambda: len(dataset.column(1)) == 12)
        list(loader)
    (worker,) = set(dataset.column(0))
    assert worker != os.getpid()


def test_indexes_are_kept_until_the_file_changes(tmp_path, monkeypatch):
    built, build = [], indexed_video.build_index
    monkeypatch.setattr(
        indexed_video, "build_index", lambda *given: built.append(1) or build(*given)
    )
    path = write_video(tmp_path / "video.mp4", 2)
    loader = ff.Loader([ff.Sample(path)], workers=0)
    assert [shown(batch.frames) for _ in range(2) for batch in loader] == [[[0, 1]]] * 2
    assert len(built) == 1
    write_video(path, 3, first=70)
    assert [shown(batch.frames) for batch in loader] == [[[70, 71, 72]]]


def test_the_index_cache_keeps_to_its_bound(video_path):
    index = video_of(ff.VideoDecoder(video_path)).index
    cache = IndexCache(2 * index.nbytes)
    for key in "abac":
        cache.put(key, index)
    assert [cache.get(key) for key in "abc"] == [index, None, index]


@pytest.mark.parametrize(
    "options",
    [
        {"dataset": "a/folder"},
        {"dataset": iter([])},
        {"batch_size": 0},
        {"workers": -1},
        {"layout": "HWC"},
        {"collate": "pad"},
        {"on_error": "ignore"},
        {"backend": "abacus"},
        {"audio": {"rate": 8000}},
        {"rank": 2, "world_size": 2},
        {"timeout": 0},
    ],
    ids=lambda options: next(iter(options)),
)
def test_bad_arguments_are_refused_at_once(options):
    with pytest.raises(ff.OptionError):
        ff.Loader(**{"dataset": [], **options})


def test_an_empty_dataset_has_empty_epochs():
    assert list(ff.Loader([])) == []
