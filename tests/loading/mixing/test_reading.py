"""What a loader delivers from mixes and buckets."""

import itertools
import json
import pickle
import shutil
from collections import Counter

import numpy as np
import pytest

import framefeed as ff
from tests.loading.helpers import contents, shown
from tests.support import CORPUS_DIR, write_video

# By key: the frames, height and width of its bucket.
SHAPES = {
    "cat/wide": (13, 36, 64),
    "cat/wide_fast": (13, 36, 64),
    "cat/wide_short": (5, 36, 64),
    "dog/square": (13, 48, 48),
    "dog/tall": (13, 64, 36),
    "dog/wide_slow": (13, 36, 64),
    "bird/0": (1, 36, 64),
    "bird/1": (1, 64, 36),
    "cat/2": (1, 36, 64),
    "cat/3": (1, 48, 48),
}


def load(dataset, sampler=None, **options):
    return ff.Loader(dataset, sampler, **{"workers": 0, **options})


def keys_of(loader):
    return [key for batch in loader for key in batch.keys]


def test_each_clip_has_its_bucket_its_frames_and_its_source(clips, stills, buckets):
    data = ff.mix([clips, stills], [0.6, 0.4], length=20)
    rates = [25, 60, 25, 25, 30, 8]
    seen = Counter()
    for batch in load(data, buckets=buckets, batch_size=3):
        assert not batch.is_padding.any()
        for row, key in enumerate(batch.keys):
            position, indices = batch.sample_indices[row], batch.frame_indices[row]
            assert batch.frames.shape[1:4] == SHAPES[key] and data.samples[position].key == key
            assert data.classes[batch.labels[row]] == key.partition("/")[0]
            assert batch.dataset_indices[row] == (position >= 6)
            if position >= 6:
                assert shown(batch.frames[row]) == [1000 + position - 6]
                continue
            assert shown(batch.frames[row]) == (100 * position + indices).tolist()
            steps = np.arange(len(indices)) * rates[position] // 16
            assert (indices == indices[0] + steps).all()
        seen.update(batch.keys)

    assert data.classes == ["cat", "dog", "bird"] and seen == dict.fromkeys(SHAPES, 2)
    assert [sample.label for sample in stills] == [0, 0, 1, 1]


def test_the_picture_is_resized_to_cover_and_cropped_in_the_middle(clips):
    (batch,) = load(clips[:1], buckets=ff.Buckets([(72, 72)], [40]))
    with ff.VideoDecoder(clips[0].video) as video:
        assert np.abs(batch.frames[0].astype(int) - video[:][:, :, 28:100]).mean() < 1


@pytest.mark.parametrize("span", [{}, {"time_range": (0.3, 1.45)}, {"frame_range": (7, 31)}])
def test_a_variable_rate_is_resampled_by_its_timestamps(span):
    sample = ff.Sample(CORPUS_DIR / "variable_rate.mp4", **span)
    with ff.VideoDecoder(sample.video) as video:
        edges = np.append(video.timestamps, video.metadata.duration_seconds)
    first, stop = span.get("frame_range") or (0, len(edges) - 1)
    if "time_range" in span:
        first, stop = edges.searchsorted(np.subtract(span["time_range"], 1e-6))
    most = int(np.ceil((edges[stop] - edges[first]) * 16 - 1e-3))
    for frames in ([most, most + 1], [most // 2]):
        buckets = ff.Buckets([(16, 16)], frames, fps=16)
        (batch,) = load(ff.mix([[sample]], length=4), buckets=buckets, batch_size=4)
        assert batch.frames.shape[1] == frames[0] and not batch.is_padding.any()
        for indices in batch.frame_indices:
            times = edges[indices[0]] + np.arange(frames[0]) / 16 + 1e-6
            assert (edges[indices] <= times).all() and (times < edges[indices + 1]).all()
            assert first <= indices.min() and indices.max() < stop


def test_a_still_is_one_frame_at_any_rate(stills):
    batches = list(load(stills, buckets=ff.Buckets([(8, 8)], [1, 2], fps=1000), batch_size=4))
    assert [batch.frames.shape for batch in batches] == [(4, 1, 8, 8, 3)]


def test_of_one_aspect_a_sample_gets_the_largest_size_that_it_has_the_pixels_for(clips):
    report = ff.Buckets([(90, 160), (27, 48), (63, 112), (64, 48)], [1]).report(clips)
    assert [each.num_samples for each in report.buckets] == [0, 1, 3, 2]
    assert report.cropped == pytest.approx((0.25 + 0.25) / 6)


@pytest.mark.parametrize("indexed", [False, True])
def test_square_pixels_decide_the_aspect(tmp_path, indexed):
    shutil.copy(CORPUS_DIR / "non_square_pixels.mp4", tmp_path)
    if indexed:
        ff.index(tmp_path, workers=0)
    dataset, sizes = ff.open_dataset(tmp_path), []
    for square_pixels in (False, True):
        with ff.VideoDecoder(dataset[0].video, square_pixels=square_pixels) as video:
            sizes.append(video[0].shape[:2])
    for square_pixels, size in zip((False, True), sizes, strict=True):
        (batch,) = load(dataset, buckets=ff.Buckets(sizes, [1]), square_pixels=square_pixels)
        assert batch.frames.shape[2:4] == size and len(set(sizes)) == 2


def test_a_sample_that_comes_twice_gets_other_clips(clips):
    loader = load(ff.mix([clips[:1]], length=6), ff.RandomClip(1), transform=ff.RandomCrop(8))
    assert len({batch.frames.tobytes() + batch.frame_indices.tobytes() for batch in loader}) == 6


def test_a_short_sample_is_reported_and_its_source_keeps_its_share(clips, stills):
    buckets = ff.Buckets([(16, 16)], [13], fps=16)
    with pytest.warns(UserWarning, match="1 of 6 samples are too short.*wide_short.mp4"):
        loader = load(ff.mix([clips[:3], clips[3:]], [1, 1], length=8), buckets=buckets)

    assert [(each.sample_index, each.key) for each in loader.skipped] == [(2, "cat/wide_short")]
    assert Counter(key[:3] for key in keys_of(loader)) == {"cat": 4, "dog": 4}
    assert buckets.report(clips).too_short == [2]
    for data in (stills, ff.mix([clips, stills], [1, 1])):
        with pytest.warns(UserWarning), pytest.raises(ff.DatasetError, match="13 frames at 16"):
            load(data, buckets=buckets)


def test_a_sample_that_cannot_be_opened_follows_on_error(clips, buckets, broken):
    with pytest.raises(ff.DatasetError, match=r"broken\.mp4.*on_error"):
        load([*clips, broken], buckets=buckets)
    with pytest.warns(UserWarning, match=r"1 of 7 samples cannot be read.*broken\.mp4"):
        loader = load([*clips, broken], buckets=buckets, on_error="skip")
    assert len(keys_of(loader)) == 6 and [each.key for each in loader.skipped] == ["broken"]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_substitute_is_from_the_same_source_and_bucket(clips, buckets, tmp_path, workers):
    lost = ff.Sample(shutil.copy(clips[2].video, tmp_path), key="lost")
    data = ff.mix([clips, [lost, clips[2].replace(key="twin"), clips[0], clips[4]]], length=30)
    with load(data, buckets=buckets, batch_size=2, on_error="replace", workers=workers) as loader:
        write_video(lost.video, 2)
        found = Counter(
            pair for batch in loader for pair in zip(batch.keys, batch.dataset_indices, strict=True)
        )
    assert found["twin", 1] == 6 and found["cat/wide_short", 0] == 3 and found.total() == 30
    assert "too short for its bucket" in loader.skipped[0].error


def test_a_step_that_is_all_skipped_has_the_shape_of_its_bucket(clips, buckets, tmp_path):
    lost = ff.Sample(shutil.copy(clips[4].video, tmp_path))
    loader = load([clips[0], lost, clips[4]], buckets=buckets, on_error="skip", shuffle=False)
    (tmp_path / "tall.mp4").unlink()
    assert [batch.frames.shape[:3] for batch in loader] == [(1, 13, 36), (0, 13, 64), (1, 13, 64)]


@pytest.mark.slow
@pytest.mark.parametrize("world_size", [1, 2])
def test_resuming_after_any_batch_gives_the_same_bytes(clips, stills, buckets, world_size):
    data = ff.mix([clips.balanced(), stills], [2, 1], length=11)
    options = {"buckets": buckets, "batch_size": 2, "transform": ff.RandomHorizontalFlip()}
    options |= {"world_size": world_size, "rank": world_size - 1}
    expected, states = [], []
    with load(data, seed=3, workers=2, **options) as loader:
        for batch in itertools.chain(loader, loader):
            expected.append(contents(batch))
            states.append(json.dumps(loader.state_dict()))
    for done, state in enumerate(states, 1):
        loader = pickle.loads(pickle.dumps(load(data, **options)))
        loader.load_state_dict(json.loads(state))
        rest = [contents(batch) for _ in range(2 - loader.epoch) for batch in loader]
        assert rest == expected[done:]


@pytest.mark.slow
def test_a_cache_changes_only_the_pixel_values(clips, stills, buckets, tmp_path):
    data, cache = ff.mix([clips, stills]), ff.Cache(tmp_path)
    pairs = zip(load(data, buckets=buckets), load(data, buckets=buckets, cache=cache), strict=True)
    for plain, cached in pairs:
        assert shown(cached.frames) == shown(plain.frames)
        assert contents(cached) | {"frames": None} == contents(plain) | {"frames": None}


def test_with_saved_indexes_no_video_is_opened_to_plan(clips, buckets, tmp_path, monkeypatch):
    folders = [shutil.copytree(f"{clips.name}/{name}", tmp_path / name) for name in clips.classes]
    plain = load(ff.mix(map(ff.open_dataset, folders)), buckets=buckets)
    next(iter(plain))
    state, rest = plain.state_dict(), keys_of(plain)
    for folder in folders:
        ff.index(folder, workers=0)
    data = ff.mix(
        [ff.mix([ff.open_dataset(folders[0]).select(range(3))]), ff.open_dataset(folders[1])]
    )
    monkeypatch.setattr("av.open", None)

    assert data.metadata()["num_frames"].sum() == 168
    loader = load(data, buckets=buckets)
    loader.load_state_dict(state)
    assert keys_of(loader) == rest


def test_a_video_that_changed_since_it_was_indexed_gets_its_new_bucket(buckets, tmp_path):
    write_video(tmp_path / "a.mp4", 30, size=(36, 64))
    ff.index(tmp_path, workers=0)
    write_video(tmp_path / "a.mp4", 8, size=(64, 36))
    (batch,) = load(ff.open_dataset(tmp_path), buckets=buckets)
    assert batch.frames.shape == (1, 5, 64, 36, 3)


def test_balanced_gives_each_class_the_same_share(clips):
    uneven = clips.select([0, 1, 2, 0, 1, 2, 3, 4])
    data = uneven.balanced()
    batches = list(load(data, ff.RandomClip(1)))

    assert data.classes == ["cat", "dog"] and Counter(each.label for each in data) == {0: 4, 1: 4}
    assert sorted(batch.labels.item() for batch in batches) == [0] * 4 + [1] * 4
    assert all(batch.dataset_indices == batch.labels for batch in batches)
    assert all([uneven[batch.sample_indices[0]].key] == batch.keys for batch in batches)
    assert [sample.label for sample in clips.select([3, 4]).balanced()] == [1, 1]
    with pytest.raises(ff.DatasetError, match="one class"):
        ff.mix([clips, [ff.Sample("unlabelled.mp4")]]).balanced()


def test_annotations_follow_the_joined_classes(clips, tmp_path):
    items = [
        ff.Sample(clips[0].video, key=f"f{n}", anchor=n, annotations=[ff.Bbox(0, 0, 9, 9, label=n)])
        for n in (0, 1)
    ]
    ff.write_datumaro(items, tmp_path / "boxes", categories=["bus", "cat"])
    data = ff.mix([clips, ff.open_dataset(tmp_path / "boxes")], [0, 1], length=1)

    (batch,) = load(data, ff.Window([0, 0.04]), shuffle=False)

    assert [data.classes[frame[0].label] for frame in batch.annotations[0]] == ["bus", "cat"]


def test_labels_without_names_are_warned_of(clips):
    with pytest.warns(UserWarning, match="Dataset 1 .* no names"):
        ff.mix([clips, list(clips)])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda clips: ff.mix(clips), "list of datasets"),
        (lambda clips: ff.mix([]), "at least one"),
        (lambda clips: ff.mix(["videos"]), "open_dataset"),
        (lambda clips: ff.mix([clips], [1, 2]), "2 weights"),
        (lambda clips: ff.mix([clips], [-1]), "0 or more"),
        (lambda clips: ff.mix([clips], [float("nan")]), "0 or more"),
        (lambda clips: ff.mix([clips], [0]), "not all 0"),
        (lambda clips: ff.mix([clips, []], [1, 1]), "Dataset 1 .* no samples"),
        (lambda clips: ff.mix([clips], length=0), "length=0"),
        (lambda clips: ff.Buckets((480, 832), [1]), r"\(height, width\)"),
        (lambda clips: ff.Buckets([(8, 8)], []), "empty"),
        (lambda clips: ff.Buckets([(8, 8)], [2], pixels_per_batch=127), "Raise it to 128"),
        (lambda clips: load(clips, ff.RandomClip(2), buckets=ff.Buckets([(8, 8)], 1)), "Give one"),
        (lambda clips: load(clips, ff.Buckets([(8, 8)], 1)), "buckets="),
    ],
)
def test_a_mistake_is_explained(clips, make, message):
    with pytest.raises(ff.FramefeedError, match=message):
        make(clips)
