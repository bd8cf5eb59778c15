"""torchvision's v2 transforms in a loader, against the same transforms called by hand."""

import random

import numpy as np
import pytest

import framefeed as ff
from framefeed.preview.strips import batch_strips
from tests.loading.helpers import contents, one

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")

CLIP = ff.EvenClips(4, stride=3)
SMALL = ff.Resize((24, 40))
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
TURN_HUE = v2.ColorJitter(hue=(0.2, 0.2))


class Wrapper(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, clip):
        return self.inner(clip)


def plain(sample, **options):
    return one(sample, CLIP, transform=SMALL, layout="TCHW", device="cpu", **options).frames[0]


def as_tchw(frames, layout):
    return torch.as_tensor(frames).permute([layout.index(axis) for axis in "TCHW"])


def augmentations():
    return [
        v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.9),
        v2.Compose([v2.RandAugment(), v2.RandomCrop(16)]),
        v2.Lambda(lambda clip: clip ^ random.randrange(64) ^ np.random.randint(64)),
    ]


@pytest.mark.parametrize("layout", ["THWC", "TCHW", "CTHW"])
@pytest.mark.parametrize("color", ["rgb", "bgr"])
@pytest.mark.slow
def test_it_sees_tchw_in_rgb_and_the_batch_is_as_asked(samples, layout, color):
    step = v2.Compose([TURN_HUE, v2.Pad((1, 2))])
    batch = one(samples[0], CLIP, transform=[SMALL, step], layout=layout, color=color)
    expected = step(plain(samples[0]))
    assert isinstance(batch.frames, np.ndarray)
    found = as_tchw(batch.frames[0], layout)
    assert torch.equal(found.flip(1) if color == "bgr" else found, expected)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda step: step,
        Wrapper,
        lambda step: v2.Compose([step, lambda clip: clip]),
        lambda step: torch.nn.Sequential(step, torch.nn.Identity()),
        lambda step: v2.RandomApply(torch.nn.ModuleList([step]), p=1),
        lambda step: v2.RandomChoice([step]),
    ],
)
def test_it_may_be_wrapped_and_stand_alone(samples, wrap):
    frames = one(samples[0], CLIP, transform=wrap(v2.RandomInvert(p=1))).frames
    assert np.array_equal(frames, 255 - one(samples[0], CLIP).frames)


@pytest.mark.parametrize("layout", ["THWC", "TCHW"])
def test_a_chain_passes_on_just_what_each_transform_returned(samples, layout):
    from torchvision import tv_tensors

    for steps in (
        [v2.ToImage(), v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)],
        [v2.FiveCrop(8), v2.Lambda(lambda crop: crop // 5), lambda crops: sum(crops)],
        [v2.Lambda(lambda clip: clip.transpose(0, 1)), lambda clip: clip.flip(1).transpose(0, 1)],
        [v2.ToDtype(torch.bfloat16, scale=True), v2.Normalize(MEAN, STD)],
    ):
        chain = v2.Compose(steps)
        batch = one(samples[0], CLIP, transform=[SMALL, chain], layout=layout, device="cpu")
        expected = chain(plain(samples[0]))
        assert batch.frames.dtype == expected.dtype
        assert torch.equal(as_tchw(batch.frames[0], layout), expected)


def test_bfloat16_from_a_transform_is_float32_in_arrays(samples):
    step = v2.ToDtype(torch.bfloat16, scale=True)
    frames = one(samples[0], CLIP, transform=[SMALL, step], layout="TCHW").frames[0]
    assert np.array_equal(frames, step(plain(samples[0])).float().numpy())


def test_a_single_frame_may_have_been_played_backwards(samples):
    steps = [lambda clip, rng: clip[::-1], v2.RandomInvert(p=1)]
    before, after = (
        one(samples[0], ff.EvenClips(1), transform=each, layout="TCHW") for each in ([], steps)
    )
    assert np.array_equal(after.frames, 255 - before.frames)


@pytest.mark.slow
def test_chains_and_lists_may_hold_steps_of_clip_and_rng(samples):
    class Invert(torch.nn.Module):
        def forward(self, clip, rng):
            return 255 - clip

    for transform in (
        torch.nn.Sequential(Invert()),
        torch.nn.ModuleList([Invert(), v2.Identity()]),
        v2.Compose([lambda clip, rng: 255 - clip]),
    ):
        frames = one(samples[0], CLIP, transform=transform).frames
        assert np.array_equal(frames, 255 - one(samples[0], CLIP).frames)


def test_a_module_of_clip_and_rng_is_still_a_function(samples):
    class Invert(torch.nn.Module):
        def forward(self, clip, rng=None):
            assert isinstance(clip, np.ndarray) and isinstance(rng, np.random.Generator)
            return 255 - clip

    frames = one(samples[0], CLIP, transform=Invert()).frames
    assert np.array_equal(frames, 255 - one(samples[0], CLIP).frames)


def two_epochs(dataset, **options):
    options = {"transform": [SMALL, *augmentations()], "workers": 0, "shuffle": False, **options}
    with ff.Loader(dataset, CLIP, **options) as loader:
        return [contents(batch)["frames"] for _ in range(2) for batch in loader]


def test_draws_depend_on_the_seed_the_epoch_and_the_sample_alone(samples):
    dataset = [samples[0]] * 3
    first = two_epochs(dataset)
    torch.manual_seed(5), random.seed(5), np.random.seed(5)
    assert two_epochs(dataset) == first == two_epochs(dataset, workers=2)
    assert len({*first, *two_epochs(dataset, seed=1)}) == 12


@pytest.mark.slow
def test_spawned_workers_draw_the_same(samples):
    assert two_epochs(samples[:2], workers=1, start_method="spawn") == two_epochs(samples[:2])


def test_the_callers_generators_and_threads_are_left_alone(samples):
    def next_draws(between):
        torch.manual_seed(1), random.seed(1), np.random.seed(1)
        between()
        return torch.rand(1).item(), random.random(), np.random.rand(), torch.get_num_threads()

    assert next_draws(lambda: None) == next_draws(lambda: two_epochs(samples[:1]))


def test_cameras_of_any_size_draw_alike_and_views_do_not(samples, damaged_path):
    cameras = ff.Sample({"large": samples[0].video, "small": damaged_path}, frame_range=(0, 4))
    show_a_draw = v2.Lambda(lambda clip: torch.full_like(clip, torch.rand(()).item()))
    noisy = v2.Compose([v2.GaussianNoise(), show_a_draw])
    frames = one(cameras, ff.EvenClips(1, views=3), transform=noisy, dtype="float32").frames
    large, small = (frames[name][0, :, 0, 0, 0, 0].tolist() for name in ("large", "small"))
    assert large == small and len(set(large)) == 3


@pytest.mark.parametrize("layout", ["THWC", "CTHW"])
@pytest.mark.parametrize("dtype", [None, "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("to_float", [v2.Identity(), v2.ToDtype(torch.float32, scale=True)])
def test_normalize_may_follow(samples, layout, dtype, to_float):
    steps = [SMALL, v2.Lambda(lambda clip: clip & 0xF0), to_float, ff.Normalize(MEAN, STD)]
    batch = one(samples[0], CLIP, transform=steps, layout=layout, dtype=dtype, device="cpu")
    expected = v2.Normalize(MEAN, STD)(steps[1](plain(samples[0])) / 255)
    expected = expected.to(getattr(torch, dtype or "float32"))
    torch.testing.assert_close(as_tchw(batch.frames[0], layout), expected)


@pytest.mark.parametrize("color", ["rgb", "bgr", "gray"])
def test_normalize_means_the_same_before_and_after_and_previews_undo_it(samples, color):
    step = ff.Normalize(0.4, 0.2) if color == "gray" else ff.Normalize(MEAN, STD)
    orders = [SMALL, step], [SMALL, step, v2.Identity()], [SMALL, v2.Identity(), step]
    batches = [one(samples[0], CLIP, transform=steps, color=color) for steps in orders]
    pictures = [next(batch_strips(each, frames=1, side=40)).cells[0][0] for each in batches]
    assert np.array_equal(batches[1].frames, batches[0].frames)
    np.testing.assert_allclose(batches[2].frames, batches[0].frames, atol=0.6 / 255 / 0.2)
    np.testing.assert_allclose(np.asarray(pictures[2], int), np.asarray(pictures[0]), atol=1)


def test_normalize_fits_the_channels_that_reach_it(samples):
    gray = one(samples[0], CLIP, transform=[v2.Grayscale(), ff.Normalize(0.5, 0.5)])
    rgb = one(samples[0], CLIP, transform=[v2.RGB(), ff.Normalize(MEAN, STD)], color="gray")
    assert (gray.frames.shape[-1], rgb.frames.shape[-1]) == (1, 3)
    with pytest.raises(TypeError, match="one for each channel"):
        one(samples[0], CLIP, transform=[v2.Grayscale(), ff.Normalize(MEAN, STD)])


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_with_a_float_dtype_it_works_in_float32(samples, dtype):
    step = v2.Normalize(MEAN, STD)
    batch = one(samples[0], CLIP, transform=[SMALL, step], layout="TCHW", dtype=dtype, device="cpu")
    expected = step(plain(samples[0], dtype="float32")).to(getattr(torch, dtype))
    torch.testing.assert_close(batch.frames[0], expected, rtol=0, atol=0)


def test_functions_around_it_get_arrays_in_the_loaders_layout(samples):
    def invert(clip, rng):
        assert clip.shape == (4, 24, 40, 3) and clip.flags.c_contiguous
        return 255 - clip

    frames = one(samples[0], CLIP, transform=[SMALL, invert, TURN_HUE, invert]).frames
    assert torch.equal(as_tchw(frames[0], "THWC"), 255 - TURN_HUE(255 - plain(samples[0])))


@pytest.mark.parametrize("step", [v2.FiveCrop(8), v2.UniformTemporalSubsample(2)])
def test_a_result_that_is_not_the_clip_is_refused(samples, step):
    with pytest.raises(TypeError, match="one TCHW tensor of 4 frames"):
        one(samples[0], CLIP, transform=step)


@pytest.mark.parametrize(
    "options",
    [
        {"transform": [TURN_HUE, SMALL]},
        {"transform": [TURN_HUE, ff.Normalize(0, 0)]},
        {"transform": [TURN_HUE, ff.Normalize(0, 1)], "dtype": "uint8"},
        {"transform": [TURN_HUE, lambda clip, rng: clip, ff.Normalize(0, 1)]},
        {"transform": [v2.ColorJitter]},
    ],
)
def test_a_pipeline_that_cannot_work_is_refused_at_once(options):
    with pytest.raises(ff.OptionError):
        ff.Loader([], **options)


@pytest.fixture
def boxed(samples):
    return samples[0].replace(annotations=[ff.Bbox(64, 36, 128, 72)])


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize(
    "step",
    [
        v2.RandomHorizontalFlip(p=0.01),
        v2.Compose([TURN_HUE, v2.Resize(8)]),
        v2.RandomApply([v2.RandomRotation(10)]),
        Wrapper(v2.RandomChoice([TURN_HUE, v2.RandAugment()])),
    ],
)
def test_moving_pixels_from_under_shapes_is_refused(boxed, step, on_error):
    with pytest.raises(ff.OptionError, match="wrong place"):
        one(boxed, ff.EvenClips(1, views=2), transform=step, on_error=on_error)


@pytest.mark.filterwarnings("error")
def test_shapes_pass_colour_transforms_and_labels_pass_any(boxed):
    steps = [SMALL, v2.RandomApply([TURN_HUE, v2.GaussianBlur(3)]), ff.Normalize(0, 1)]
    moved = one(boxed, CLIP, transform=steps).annotations
    assert moved == [[ff.Bbox(10, 6, 20, 12)]]
    labelled = boxed.replace(annotations=[ff.Label(1)])
    assert one(labelled, CLIP, transform=v2.Resize(8)).annotations == [[ff.Label(1)]]


def test_code_that_might_move_shapes_brings_a_warning(boxed):
    with pytest.warns(UserWarning, match="will not follow"):
        one(boxed, CLIP, transform=Wrapper(lambda clip: clip.flip(-1)))


def test_a_transform_hidden_in_a_function_is_told_about(samples, recwarn):
    one(samples[0], CLIP, transform=lambda clip, rng: v2.RandomInvert(1)(torch.from_numpy(clip)))
    assert not recwarn
    with pytest.warns(UserWarning, match="ColorJitter has no effect"):
        one(samples[0], CLIP, transform=lambda clip, rng: v2.Compose([TURN_HUE])(clip)[:2])
