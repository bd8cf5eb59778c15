"""Frame counts, pixel budgets and metadata for vision-language models."""

import math
import random

import numpy as np
import pytest

import framefeed as ff
from tests.loading.helpers import one, shown
from tests.support import write_video


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Two seconds of 144 by 256 at 25 fps."""
    return write_video(tmp_path_factory.mktemp("budgets") / "video.mp4", 50)


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"fps": 0.1}, 1),
        ({"fps": 0.1, "minimum": 4}, 4),
        ({"fps": 0.1, "multiple_of": 2}, 2),
        ({"fps": 0.1, "minimum": 5, "multiple_of": 4}, 8),
        ({"fps": 3.5, "multiple_of": 2}, 6),
        ({"fps": 3.5, "minimum": 4}, 7),
        ({"n": 5, "fps": 10, "multiple_of": 2}, 4),
        ({"n": 9, "multiple_of": 4}, 8),
        ({"fps": 1, "minimum": 60}, 60),
    ],
)
def test_the_number_of_frames(video, options, count):
    batch = one(video, ff.UniformFrames(**options))
    assert shown(batch.frames) == [np.linspace(0, 49, count).round().tolist()]
    assert not batch.is_padding.any()


def size_for(video, frames, *steps):
    return one(video, ff.UniformFrames(frames), transform=steps).frames.shape[2:4]


@pytest.mark.parametrize(
    ("frames", "budget", "size"),
    [
        (2, ff.PixelBudget(10**9), (144, 256)),
        (2, ff.PixelBudget(10**9, multiple_of=28), (140, 252)),
        (2, ff.PixelBudget(10**9, multiple_of=300), (300, 300)),
        (1, ff.PixelBudget(72 * 128), (72, 128)),
        (4, ff.PixelBudget(72 * 128), (36, 64)),
        (1, ff.PixelBudget(72 * 128, per_frame=18 * 32), (18, 32)),
        (16, ff.PixelBudget(72 * 128, per_frame=36 * 64), (18, 32)),
    ],
)
def test_sizes_that_can_be_worked_out_by_hand(video, frames, budget, size):
    assert size_for(video, frames, budget) == size


def test_any_picture_fits_its_budget_and_keeps_its_shape(video):
    rng = random.Random(0)
    for _ in range(150):
        height, width = (round(2 ** rng.uniform(2, 9)) for _ in "hw")
        side, frames = rng.choice([1, 2, 14, 28]), rng.randint(1, 3)
        total = round(frames * side**2 * 2 ** rng.uniform(0, 9))
        budget = ff.PixelBudget(total, multiple_of=side)
        found = size_for(video, frames, ff.Resize((height, width)), budget)
        scale = min(math.sqrt(total // frames // side**2 * side**2 / (height * width)), 1)
        assert frames * math.prod(found) <= total
        for length, own in zip(found, (height, width), strict=True):
            assert length % side == 0 and length <= max(own + side / 2, side)
            assert abs(length - own * scale) <= side or min(height, width) * scale < side


def test_it_is_a_resize_that_annotations_follow(video):
    sample = ff.Sample(video, annotations=[ff.Bbox(64, 36, 128, 72)])
    fitted, resized = (
        one(sample, ff.UniformFrames(4), transform=step)
        for step in (ff.PixelBudget(72 * 128, interpolation="bicubic"), ff.Resize(36, "bicubic"))
    )
    assert np.array_equal(fitted.frames, resized.frames)
    assert fitted.annotations == [[ff.Bbox(16, 9, 32, 18)]]


def test_a_clip_that_cannot_fit_is_an_error(video):
    with pytest.raises(ff.OptionError, match=r"video\.mp4: 4 frames of 28x28"):
        size_for(video, 4, ff.PixelBudget(3 * 28 * 28, multiple_of=28))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ff.UniformFrames(4, minimum=5),
        lambda: ff.UniformFrames(3, multiple_of=4),
        lambda: ff.UniformFrames(fps=2, minimum=0),
        lambda: ff.UniformFrames(fps=2, multiple_of=1.5),
        lambda: ff.PixelBudget(0),
        lambda: ff.PixelBudget(256, multiple_of=28),
        lambda: ff.PixelBudget(10**6, multiple_of=28, per_frame=64),
    ],
)
def test_bad_arguments(make):
    with pytest.raises(ff.OptionError):
        make()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_lists_the_metadata_of_the_samples_that_it_has(video, samples, broken, workers):
    dataset = [broken] * 4 + [ff.Sample(video, frame_range=(0, 5)), samples[0]]
    options = {"transform": ff.Resize((8, 8)), "on_error": "skip", "shuffle": False}
    with ff.Loader(dataset, ff.EvenClips(1), batch_size=3, workers=workers, **options) as loader:
        empty, batch = loader
    with ff.VideoDecoder(video) as first, samples[0].open() as second:
        assert batch.metadata == [first.metadata, second.metadata]
    assert batch.metadata[0].num_frames == 50 and empty.metadata == []


def test_cameras_have_metadata_by_name(video, damaged_path):
    batch = one(ff.Sample({"a": video, "b": damaged_path}), lambda times, rng: [0])
    heights = {name: [each.height for each in own] for name, own in batch.metadata.items()}
    assert heights == {"a": [144], "b": [72]}


def test_metadata_survives_the_ways_that_a_batch_is_moved(video):
    torch = pytest.importorskip("torch")
    lightning = pytest.importorskip("lightning_utilities")
    batch = one(video, ff.EvenClips(1)).to_torch()
    moved = lightning.apply_to_collection(batch, torch.Tensor, torch.clone)
    assert [each.num_frames for each in moved.metadata] == [50]
