"""Unreadable samples."""

import shutil
import threading

import numpy as np
import pytest

import framefeed as ff
from tests.loading.helpers import shown

pytestmark = pytest.mark.parametrize("workers", [0, 2])


def load(dataset, workers, sampler=ff.EvenClips(2), **options):  # noqa: B008
    return ff.Loader(dataset, sampler, workers=workers, shuffle=False, **options)


def test_raise_comes_at_the_batch_that_holds_the_sample(samples, broken, workers):
    with load([samples[0], broken], workers) as loader:
        batches = iter(loader)
        assert next(batches).keys == ["a/0"]
        with pytest.raises(ff.VideoError, match=r"broken\.mp4"):
            next(batches)
        shutil.copy(samples[3].video, broken.video)
        assert [shown(batch.frames) for batch in loader] == [[[319, 320]]]


def test_skip_shortens_the_batch(samples, broken, workers):
    missing = ff.Sample("no/such.mp4")
    dataset = [broken, samples[1], missing, samples[3]]
    with load(dataset, workers, batch_size=4, on_error="skip") as loader:
        (batch,) = loader
        list(loader)
    assert shown(batch.frames) == [[119, 120], [319, 320]]
    assert (batch.sample_indices.tolist(), batch.labels.tolist()) == ([1, 3], [0, 1])
    assert [each[:2] for each in loader.skipped] == [(0, "broken"), (2, None)]
    assert "no/such.mp4" in loader.skipped[1].error and loader.stats["skipped"] == 4


def test_a_batch_of_skipped_samples_is_empty_but_has_its_shape(samples, broken, workers):
    batches = list(load([broken, samples[0], broken], workers, on_error="skip"))
    assert [batch.frames.shape for batch in batches] == [(n, 2, 144, 256, 3) for n in (0, 1, 0)]
    assert batches[0].frames.dtype == np.uint8 and batches[0].keys == []
    assert [len(batch) for batch in load([broken], workers, on_error="skip")] == [0]


def test_replace_fills_the_batch_with_what_it_says(samples, broken, workers):
    dataset = [samples[0], *[broken] * 7]
    with load(dataset, workers, batch_size=8, on_error="replace") as loader:
        (batch,) = loader
    assert shown(batch.frames) == [[19, 20]] * 8
    assert batch.keys == ["a/0"] * 8 and not batch.sample_indices.any()
    assert len(loader.skipped) == 7


@pytest.mark.parametrize("count", [1, 3])
def test_replace_gives_up_when_nothing_can_be_read(broken, workers, count):
    with pytest.raises(ff.DatasetError, match=r"broken\.mp4"):
        list(load([broken] * count, workers, on_error="replace"))


def test_damage_costs_only_the_samples_that_touch_it(damaged_path, workers):
    dataset = [ff.Sample(damaged_path, frame_range=(n, n + 2)) for n in (0, 30, 6)]
    (batch,) = load(dataset, workers, batch_size=3, on_error="skip")
    assert shown(batch.frames) == [[0, 1], [6, 7]]


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_failed_sample_of_another_size_spoils_no_other(samples, damaged_path, workers, on_error):
    dataset = [samples[1], ff.Sample(damaged_path)]
    (batch,) = load(dataset, min(workers, 1), ff.UniformFrames(2), batch_size=2, on_error=on_error)
    expected = samples[1].open().get_frames_at([0, 39])
    np.testing.assert_array_equal(batch.frames, [expected] * (1 if on_error == "skip" else 2))


def test_a_bug_in_a_function_is_never_skipped(samples, workers):
    def faulty(clip, rng):
        return {}["missing"]

    with pytest.raises(KeyError, match=r"(?s)missing.*sample 0 \(a/0\)"):
        list(load(samples, workers, transform=faulty, on_error="skip"))


def test_an_error_that_cannot_be_rebuilt_keeps_its_message(samples, workers):
    class AwkwardError(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def faulty(clip, rng):
        raise AwkwardError("this", "that")

    with pytest.raises((AwkwardError, RuntimeError), match="this and that"):
        list(load(samples, workers, transform=faulty))


def test_what_is_no_sample_is_reported(video_path, workers):
    with pytest.raises(TypeError, match="not a Sample"):
        list(load([video_path], workers, on_error="skip"))


def test_fields_must_be_picklable_only_to_leave_a_worker(video_path, workers):
    loader = load([ff.Sample(video_path, fields={"lock": threading.Lock()})], workers)
    if workers:
        with pytest.raises(TypeError, match="sample 0 cannot leave the worker"):
            list(loader)
    else:
        assert [list(batch.fields[0]) for batch in loader] == [["lock"]]
