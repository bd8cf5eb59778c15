"""float16 and bfloat16 batches, against float32 ones that PyTorch has rounded."""

import numpy as np
import pytest

import framefeed as ff
from framefeed.integrations.webdataset import ClipDecoder
from framefeed.preview.strips import batch_strips
from tests.loading.helpers import one

torch = pytest.importorskip("torch")

CLIP = ff.EvenClips(2)
SMALL = ff.Resize((18, 30))
NORMALIZE = ff.Normalize([0.485, 0.456, 0.406], 0.25)
halves = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def assert_rounded(frames, exact, dtype):
    torch.testing.assert_close(frames, exact.to(getattr(torch, dtype)))


@halves
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "steps",
    [[SMALL], [SMALL, ff.ThreeCrop(18), NORMALIZE], [SMALL, lambda clip, rng: clip[:, ::-1] * 2]],
)
@pytest.mark.slow
def test_batches_are_the_rounded_floats_even_with_gaps(samples, broken, dtype, workers, steps):
    def read(dtype, workers):
        dataset = [broken, broken, broken, samples[0], samples[1], samples[2]]
        options = {"transform": steps, "device": "cpu", "on_error": "skip", "shuffle": False}
        with ff.Loader(dataset, CLIP, batch_size=2, dtype=dtype, workers=workers, **options) as it:
            return [batch.frames for batch in it]

    found = read(dtype, workers)
    assert [len(frames) for frames in found] == [0, 1, 2]
    for frames, exact in zip(found, read("float32", 0), strict=True):
        assert_rounded(frames, exact, dtype)


@halves
def test_lists_of_cameras_and_torchs_own_names(samples, dtype):
    cameras = ff.Sample({"a": samples[0].video, "b": samples[1].video})
    options = {"transform": SMALL, "collate": "list", "device": "cpu"}
    frames = one(cameras, CLIP, dtype=getattr(torch, dtype), **options).frames
    exact = one(cameras, CLIP, dtype="float32", **options).frames
    assert_rounded(frames["b"][0], exact["b"][0], dtype)


@halves
def test_clip_dataset(samples, dtype):
    from framefeed.integrations.torch import ClipDataset

    item, exact = (
        ClipDataset(samples, CLIP, transform=[SMALL, NORMALIZE], dtype=each)[1]
        for each in (dtype, None)
    )
    assert_rounded(item["frames"], exact["frames"], dtype)


@halves
def test_previews_show_the_pictures(samples, dtype):
    batch = one(samples[0], CLIP, transform=[SMALL, NORMALIZE], dtype=dtype, device="cpu")
    picture = next(batch_strips(batch, frames=1, side=30)).cells[0][0]
    expected = one(samples[0], CLIP, transform=SMALL).frames[0, 0]
    np.testing.assert_allclose(np.asarray(picture, int), expected, atol=2)


def test_float16_needs_no_tensors(samples, video_path):
    assert one(samples[0], CLIP, transform=NORMALIZE, dtype="float16").frames.dtype == np.float16
    clip, exact = (
        ClipDecoder(CLIP, dtype=each)("mp4", video_path.read_bytes())
        for each in ("float16", "float32")
    )
    assert_rounded(torch.from_numpy(clip), torch.from_numpy(exact), "float16")


def test_bfloat16_is_refused_where_the_result_would_be_arrays(samples):
    from framefeed.integrations.ray import read_clips

    for make in (ff.Loader, read_clips, lambda _, **options: ClipDecoder(**options)):
        with pytest.raises(ff.OptionError, match="needs tensors"):
            make(samples, dtype="bfloat16")
