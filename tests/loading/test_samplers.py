"""Samplers, judged by the barcodes of the frames that come out. The video has 60, at 25 fps."""

from collections import Counter

import numpy as np
import pytest

import framefeed as ff
from tests.loading.helpers import one, shown

SMALL = ff.Resize((36, 48))
CASES = [
    (None, {"frame_range": (57, None)}, [57, 58, 59], 0),
    (None, {"frame_range": (58, 99)}, [58, 59], 0),
    (ff.RandomClip(4, 2), {"frame_range": (10, 17)}, [10, 12, 14, 16], 0),
    (ff.RandomClip(4, 2), {"frame_range": (10, 14)}, [10, 12, 13, 13], 2),
    (ff.RandomClip(4, fps=10), {"frame_range": (10, 18)}, [10, 12, 15, 17], 0),
    (ff.RandomClip(4, fps=10), {"frame_range": (10, 15)}, [10, 12, 14, 14], 2),
    (ff.RandomClip(3, fps=1), {"frame_range": (30, None)}, [30, 55, 59], 1),
    (ff.RandomClip(4, fps=50), {"frame_range": (0, 2)}, [0, 0, 1, 1], 0),
    (ff.EvenClips(3, 4), {}, [25, 29, 33], 0),
    (ff.EvenClips(2, views=1), {}, [[29, 30]], 0),
    (ff.EvenClips(2, 3, views=3), {}, [[0, 3], [28, 31], [56, 59]], 0),
    (ff.EvenClips(2, fps=5, views=2), {}, [[0, 5], [54, 59]], 0),
    (ff.UniformFrames(4), {}, [0, 20, 39, 59], 0),
    (ff.UniformFrames(fps=2), {"frame_range": (0, 50)}, [0, 16, 33, 49], 0),
    (ff.UniformFrames(2, fps=2), {}, [0, 59], 0),
    (ff.Segments(3, random=False), {}, [10, 30, 50], 0),
    (ff.Segments(4), {"frame_range": (5, 7)}, [5, 6, 6, 6], 2),
    (ff.Window([-0.2, 0, 0.04]), {"anchor": 30}, [25, 30, 31], 0),
    (ff.Window([-0.08, 0.04, 0.08]), {"anchor": 22, "frame_range": (20, 24)}, [20, 23, 23], 1),
    (ff.Window([0.03], tolerance=0.02), {"anchor": 3}, [4], 0),
    (lambda times, rng: [len(times) - 1, 0, -2], {"frame_range": (5, 9)}, [8, 5, 7], 0),
    (lambda times, rng: np.array([[1, 2], [9, 2]]), {}, [[1, 2], [9, 2]], 0),
]


@pytest.mark.parametrize(("sampler", "about", "expected", "padded"), CASES)
def test_frames_and_what_the_batch_says_of_them(video_path, sampler, about, expected, padded):
    batch = one(ff.Sample(video_path, **about), sampler, transform=SMALL)
    assert shown(batch.frames) == batch.frame_indices.tolist() == [expected]
    np.testing.assert_allclose(batch.timestamps, np.array([expected]) / 25)
    padding = batch.is_padding.ravel().tolist()
    assert padding == [False] * (len(padding) - padded) + [True] * padded


def test_window_pads_before_the_range(video_path):
    batch = one(ff.Sample(video_path, anchor=21, frame_range=(20, 30)), ff.Window([-0.08, -0.04]))
    assert shown(batch.frames) == [[20, 20]]
    assert batch.is_padding.tolist() == [[True, False]]


@pytest.mark.parametrize("spacing", [{"stride": 5}, {"fps": 5}])
def test_every_start_is_equally_likely(video_path, spacing):
    sample = ff.Sample(video_path, frame_range=(3, 13))
    batch = one(sample, ff.RandomClip(2, views=1000, **spacing), transform=ff.Resize((2, 2)))
    starts = Counter(batch.frame_indices[0, :, 0].tolist())
    assert sorted(starts) == [3, 4, 5, 6, 7]
    assert all(150 < count < 250 for count in starts.values())


def test_random_segments_reach_every_frame_of_their_own_part(video_path):
    samples = [ff.Sample(video_path, frame_range=(0, 9))] * 60
    loader = ff.Loader(samples, ff.Segments(3), transform=SMALL, batch_size=60, workers=0)
    parts = [set(column) for column in next(iter(loader)).frame_indices.T.tolist()]
    assert parts == [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}]


@pytest.mark.parametrize(
    ("sampler", "about", "message"),
    [
        (None, {"frame_range": (60, 70)}, "starts at 60"),
        (ff.Window([0]), {}, "needs an anchor"),
        (ff.Window([0]), {"anchor": 2, "frame_range": (5, 9)}, "needs an anchor"),
        (ff.Window([0]), {"anchor": 2.5}, "frame index"),
        (ff.Window([0.02]), {"anchor": 2}, "no frame starts within"),
        (lambda times, rng: [4], {"frame_range": (0, 4)}, "frame 4 requested"),
        (lambda times, rng: [0.5], {}, "whole frame"),
        (lambda times, rng: [], {}, "whole frame"),
        (lambda times, rng: [[1], [1, 2]], {}, "whole frame"),
    ],
)
def test_frames_that_do_not_exist_are_refused(video_path, sampler, about, message):
    with pytest.raises(ff.FramefeedError, match=f"barcodes.mp4.*{message}"):
        one(ff.Sample(video_path, **about), sampler)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ff.RandomClip(0),
        lambda: ff.RandomClip(2.0),
        lambda: ff.RandomClip(2, 0),
        lambda: ff.RandomClip(2, 2, fps=3),
        lambda: ff.EvenClips(2, fps=float("nan")),
        lambda: ff.EvenClips(2, views=0),
        lambda: ff.UniformFrames(),
        lambda: ff.Window([]),
        lambda: ff.Window([0], tolerance=-1),
        lambda: ff.Window([0], tolerance=None),
        lambda: ff.Loader([], ff.RandomClip),
    ],
)
def test_bad_arguments_are_refused_at_once(make):
    with pytest.raises(ff.OptionError):
        make()
