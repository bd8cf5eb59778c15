"""Folded transforms against the same steps taken one by one on whole frames."""

import numpy as np
import pytest

import framefeed as ff
from framefeed.loading.reading import sample_reader
from tests.loading.helpers import one, shown
from tests.support import torch_resize

FLIP = ff.RandomHorizontalFlip(1)


@pytest.fixture(scope="module")
def sample(video_path):
    return ff.Sample(video_path, frame_range=(7, 9))


@pytest.fixture(scope="module")
def whole(sample):
    """(2, 144, 256, 3)."""
    return sample.open().get_frames_at([7, 8])


@pytest.fixture
def drawn_views(sample, monkeypatch):
    """The geometry that annotations are told of, for many clips."""

    def draw(transform):
        monkeypatch.setattr(
            sample_reader, "output_annotations", lambda _, frames, views, _sampler: views[None]
        )
        return one(sample, ff.RandomClip(1, views=400), transform=transform).annotations[0]

    return draw


def test_crops_and_flips_are_exact(sample, whole):
    steps = [ff.CenterCrop((101, 201)), FLIP, ff.ThreeCrop((101, 50))]
    mirrored = whole[:, 22:123, 28:229][:, :, ::-1]
    expected = [mirrored[:, :, :50], mirrored[:, :, 76:126], mirrored[:, :, 151:]]
    np.testing.assert_array_equal(one(sample, transform=steps).frames[0], expected)
    np.testing.assert_array_equal(one(sample, transform=[FLIP, FLIP]).frames[0], whole)


def test_three_crops_of_a_tall_picture_go_down(sample, whole):
    frames = one(sample, transform=[ff.CenterCrop((144, 40)), ff.ThreeCrop(40)]).frames[0]
    expected = [whole[:, top : top + 40, 108:148] for top in (0, 52, 104)]
    np.testing.assert_array_equal(frames, expected)


def test_a_crop_after_a_resize_is_a_part_of_the_resized_picture(sample, whole):
    frames = one(sample, transform=[ff.Resize(100), FLIP, ff.CenterCrop((60, 90))]).frames[0]
    expected = np.asarray(torch_resize(whole, (100, 177)))[:, :, ::-1][:, 20:80, 44:134]
    assert np.abs(frames.astype(float) - expected).mean() < 1.5


@pytest.mark.parametrize(
    ("size", "expected"),
    [(72, (72, 128)), ([50], (50, 88)), (lambda about: (about.height // 4, 9), (36, 9))],
)
def test_resize(sample, size, expected):
    assert one(sample, transform=ff.Resize(size)).frames.shape == (1, 2, *expected, 3)


def test_random_transforms_cut_what_their_geometry_says(sample, monkeypatch):
    monkeypatch.setattr(
        sample_reader, "output_annotations", lambda _, frames, views, _sampler: views[None]
    )
    steps = [ff.RandomResizedCrop(32, interpolation="bicubic"), ff.RandomHorizontalFlip()]
    batch = one(sample, ff.RandomClip(2, views=6), transform=steps)
    assert len({view.crop for view in batch.annotations[0]}) == 6
    for clip, view in zip(batch.frames[0], batch.annotations[0], strict=True):
        options = {"crop": view.crop, "flip": view.flip, "interpolation": "bicubic"}
        np.testing.assert_array_equal(
            clip, sample.open().get_frames_at([7, 8], size=(32, 32), **options)
        )


def test_random_resized_crop_keeps_to_its_bounds(drawn_views):
    views = drawn_views(ff.RandomResizedCrop(2, scale=(0.1, 0.4), ratio=(0.5, 2)))
    top, left, height, width = np.array([view.crop for view in views]).T
    area, ratio = height * width / (144 * 256), width / height
    assert 0.09 < area.min() < 0.12 and 0.38 < area.max() < 0.41
    assert 0.48 < ratio.min() < 0.6 and 1.8 < ratio.max() < 2.05
    for margins in (top, left, 144 - top - height, 256 - left - width):
        assert 0 <= margins.min() < 3


def test_random_resized_crop_falls_back_on_the_middle(drawn_views):
    views = drawn_views(ff.RandomResizedCrop(2, scale=(1, 1)))
    assert {view.crop for view in views} == {(0, 32, 144, 192)}


def test_random_crop_and_flip_reach_all_their_choices(drawn_views):
    views = drawn_views([ff.RandomCrop((143, 254)), ff.Resize(2), ff.RandomHorizontalFlip(0.25)])
    assert {view.crop[:2] for view in views} == {(y, x) for y in (0, 1) for x in (0, 1, 2)}
    assert 70 < sum(view.flip for view in views) < 130


def test_normalize_implies_float_and_composes(sample, whole):
    steps = [ff.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4]), ff.Normalize(1, 2)]
    frames = one(sample, transform=steps, layout="CTHW").frames[0]
    expected = ((whole / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.4] - 1) / 2
    assert frames.dtype == np.float32
    np.testing.assert_allclose(frames, expected.transpose(3, 0, 1, 2), atol=0.01)


def test_views_are_clip_major_and_share_one_decode(video_path, sent_packets):
    steps = [ff.ThreeCrop((144, 250))]
    batch = one(video_path, ff.EvenClips(2, 40, views=2), transform=steps)
    assert shown(batch.frames) == batch.frame_indices.tolist() == [[[0, 40]] * 3 + [[19, 59]] * 3]
    assert sent_packets and len(sent_packets) == len(set(sent_packets))


@pytest.mark.parametrize("workers", [0, 1])
def test_functions_get_each_clip_and_may_change_its_shape(sample, whole, workers):
    steps = [ff.ThreeCrop(144), lambda clip, rng: clip[:, :9, :5], lambda clip, rng: clip / 2]
    frames = one(sample, transform=steps, workers=workers).frames
    assert frames.dtype == np.float64
    np.testing.assert_array_equal(frames[0], [whole[:, :9, x : x + 5] / 2 for x in (0, 56, 112)])


def test_a_crop_larger_than_the_picture_names_the_file(sample):
    with pytest.raises(ff.OptionError, match=r"barcodes\.mp4: CenterCrop.*height 144.*Resize"):
        one(sample, transform=ff.CenterCrop(200))


def test_a_function_that_returns_nothing_is_reported(sample):
    with pytest.raises(TypeError, match="returned None"):
        one(sample, transform=lambda clip, rng: None)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ff.Resize(0),
        lambda: ff.Resize(8, "nearest"),
        lambda: ff.CenterCrop((1, 2, 3)),
        lambda: ff.RandomResizedCrop(8, scale=(1, 0.5)),
        lambda: ff.RandomResizedCrop(8, scale=(0, 0)),
        lambda: ff.RandomHorizontalFlip(2),
        lambda: ff.RandomHorizontalFlip("0.5"),
        lambda: ff.Loader([], transform=[print, ff.Resize(8)]),
        lambda: ff.Loader([], transform=[ff.RandomHorizontalFlip]),
        lambda: ff.Loader([], transform=ff.Normalize(0, 0)),
        lambda: ff.Loader([], transform=ff.Normalize(0, 1), dtype="uint8"),
    ],
)
def test_bad_arguments_are_refused_at_once(make):
    with pytest.raises(ff.OptionError):
        make()


def test_a_scale_may_start_at_zero_as_in_torchvision(sample):
    batch = one(sample, transform=ff.RandomResizedCrop(8, scale=(0, 1)))
    assert batch.frames.shape == (1, 2, 8, 8, 3)
