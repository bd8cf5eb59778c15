"""Real footage against a start-to-end decode with plain PyAV."""

import random

import numpy as np
import pytest

import framefeed as ff
from tests.support import REAL_VIDEOS, level_errors, shared_path, torch_resize
from tests.support.reference import decode_frames, upright

pytestmark = pytest.mark.parametrize("name", REAL_VIDEOS, scope="module")


@pytest.fixture(scope="module")
def path(name):
    return shared_path("real", name)


@pytest.fixture(scope="module")
def decoded(path):
    return list(decode_frames(path))


@pytest.mark.slow
def test_length_size_and_times(path, decoded):
    with ff.VideoDecoder(path) as video:
        assert len(video) == len(decoded)
        assert (video.metadata.height, video.metadata.width) == upright(decoded[0]).shape[:2]
        if path.suffix not in (".avi", ".h264"):  # these store no presentation times
            times = np.array([frame.time for frame in decoded])
            np.testing.assert_allclose(video.timestamps, times - times[0], rtol=0, atol=1e-6)


@pytest.mark.slow
def test_frames_in_any_order_are_those_of_a_full_decode(path, decoded):
    rng, count = random.Random(0), len(decoded)
    requests = [
        [count - 1, 0],
        [count // 2],
        [count // 3],
        rng.choices(range(count), k=6),
        range(count // 4, count, 4)[:6],
    ]
    # swscale cuts deeper samples to 8 bits before its colour matrix, which costs it a level.
    tolerance = 3 if decoded[0].format.components[0].bits == 8 else 4

    with ff.VideoDecoder(path) as video:
        for indices in requests:
            for index, frame in zip(indices, video.get_frames_at(indices), strict=True):
                assert level_errors(frame, upright(decoded[index])).max() <= tolerance, index


@pytest.mark.slow
def test_seeking_and_skipping_change_no_pixel(path, decoded):
    # Exact, because neighbouring frames of a still scene are within any tolerance of each other.
    rng, count = random.Random(1), len(decoded)
    requests = [rng.choices(range(count), k=k) for k in (1, 3, 8, 1)]
    wanted = {index for indices in requests for index in indices}
    with ff.VideoDecoder(path, threads=1) as video:
        in_order = {index: frame for index, frame in enumerate(video) if index in wanted}

    with ff.VideoDecoder(path, threads=2) as video:
        for indices in requests:
            assert np.array_equal(video.get_frames_at(indices), [in_order[i] for i in indices])


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.new_pyav
@pytest.mark.slow
def test_resized_frames_match_torch(path, decoded, interpolation):
    index = min(5, len(decoded) - 1)
    expected = torch_resize([upright(decoded[index])], (224, 224), interpolation)

    with ff.VideoDecoder(path) as video:
        frames = video.get_frames_at([index], size=(224, 224), interpolation=interpolation)

    assert level_errors(frames, expected).mean() <= 2
