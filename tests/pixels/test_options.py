"""The `**pixels` options, through `VideoDecoder`."""

import numpy as np
import pytest

import framefeed as ff
from framefeed.pixels import PixelOptions
from tests.support import decode_all, level_errors, read_barcodes, torch_resize

INDICES = [30, 0, 17]
LAYOUTS = {"THWC": (0, 1, 2, 3), "TCHW": (0, 3, 1, 2), "CTHW": (3, 0, 1, 2)}


@pytest.fixture(scope="module")
def read(video_path):
    with ff.VideoDecoder(video_path) as video:
        yield lambda **pixels: video.get_frames_at(INDICES, **pixels)


def test_the_default_is_full_size_8_bit_rgb(read, video_path):
    expected = np.array(decode_all(video_path).frames)[INDICES]

    assert read().dtype == np.uint8
    assert level_errors(read(), expected).max() <= 3


@pytest.mark.parametrize(
    "crop", [(0, 0, 144, 256), (10, 20, 64, 32), (71, 33, 73, 101), (143, 255, 1, 1)]
)
def test_a_crop_is_a_slice_of_the_whole(read, crop):
    top, left, height, width = crop

    np.testing.assert_array_equal(
        read(crop=crop), read()[:, top : top + height, left : left + width]
    )


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(224, 224), (50, 91), (144, 100)])
def test_the_crop_is_resized_and_then_flipped(read, size, interpolation):
    expected = torch_resize(read()[:, 5:138, 31:240], size, interpolation)[:, :, ::-1]

    result = read(crop=(5, 31, 133, 209), size=size, interpolation=interpolation, flip=True)

    assert level_errors(result, expected).mean() <= 2


def test_bilinear_is_the_default(read):
    np.testing.assert_array_equal(read(size=60), read(size=60, interpolation="bilinear"))
    assert not np.array_equal(read(size=60), read(size=60, interpolation="bicubic"))


@pytest.mark.parametrize(
    ("crop", "size"),
    [(None, (72, 128)), ((0, 0, 144, 48), (216, 72)), ((0.5, 0.5, 50.5, 101), (72, 144))],
)
def test_one_number_is_the_shorter_side_of_the_crop(read, crop, size):
    assert read(crop=crop, size=72).shape == (3, *size, 3)


def test_flip_mirrors_left_to_right(read):
    np.testing.assert_array_equal(read(flip=True), read()[:, :, ::-1])


def test_bgr_reverses_the_channels(read):
    np.testing.assert_array_equal(read(color="bgr"), read()[..., ::-1])


def test_gray_is_one_channel_of_luma(read):
    luma = read() @ np.array([[0.299], [0.587], [0.114]])

    assert level_errors(read(color="gray"), luma).mean() <= 0.5


@pytest.mark.parametrize("size", [None, (50, 90)])
@pytest.mark.parametrize(("dtype", "white"), [("uint16", 65535), ("float32", 1), (np.float32, 1)])
def test_wider_types_span_their_range(read, dtype, white, size):
    result = read(dtype=dtype, size=size)

    assert result.dtype == dtype
    assert 0 <= result.min() < result.max() <= white
    assert level_errors(result / white * 255, read(size=size)).max() <= 1


@pytest.mark.parametrize("color", ["rgb", "bgr"])
def test_mean_and_std_normalise_each_output_channel(read, color):
    mean, std = [0.1, 0.5, 0.7], [0.2, 0.3, 0.4]

    result = read(color=color, mean=mean, std=std)

    assert result.dtype == np.float32
    expected = (read(color=color, dtype="float32") - mean) / std
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("more", [{}, {"size": (33, 47), "dtype": "float32"}, {"color": "gray"}])
def test_a_layout_is_a_contiguous_transposition(read, layout, more):
    result = read(layout=layout, **more)

    np.testing.assert_array_equal(result, read(**more).transpose(LAYOUTS[layout]))
    assert result.flags.c_contiguous and result.flags.writeable


@pytest.mark.parametrize("part", [np.s_[1], np.s_[:, 1]], ids=["contiguous", "strided"])
def test_out_is_filled_and_nothing_around_it(read, part):
    batch = np.zeros((3, 3, 144, 256, 3), np.uint8)
    out = batch[part]

    assert read(out=out) is out

    assert read_barcodes(out) == INDICES
    out[...] = 0
    assert not batch.any()


def test_out_may_be_a_tensor(read):
    torch = pytest.importorskip("torch")
    out = torch.zeros(3, 144, 256, 3, dtype=torch.uint8)

    assert read(out=out) is out
    assert read_barcodes(out.numpy()) == INDICES


@pytest.mark.parametrize(
    "out",
    [
        np.empty((2, 144, 256, 3), np.uint8),
        np.empty((3, 144, 256, 3), np.float32),
        np.broadcast_to(np.uint8(0), (3, 144, 256, 3)),
        [],
    ],
    ids=["shape", "type", "read-only", "list"],
)
def test_an_unfit_out_is_refused(read, out):
    with pytest.raises(ff.OptionError, match=r"barcodes\.mp4: out "):
        read(out=out)


@pytest.mark.parametrize(
    "crop", [(0, 0, 145, 256), (0, 1, 144, 256), (-1, 0, 9, 9), (0, 0, 0, 9), (0, 0, np.nan, 9)]
)
def test_a_crop_outside_the_picture_is_refused_with_the_size(read, crop):
    with pytest.raises(ff.OptionError, match=r"barcodes\.mp4: crop=.*height 144 and width 256"):
        read(crop=crop)


@pytest.mark.parametrize(
    "pixels",
    [
        {"crop": (0.5, 0, 10, 10)},
        {"crop": (1, 2, 3)},
        {"size": 0},
        {"size": (10, -1)},
        {"size": (10.5, 10)},
        {"size": "224"},
        {"interpolation": "nearest"},
        {"color": "yuv"},
        {"dtype": "float64"},
        {"dtype": "no such type"},
        {"mean": 0.5, "dtype": "uint8"},
        {"mean": [0.5, 0.5]},
        {"std": [1, 0, 1]},
        {"layout": "HWC"},
    ],
    ids=str,
)
def test_a_bad_option_is_named_with_the_file(read, pixels):
    with pytest.raises(ff.OptionError, match=rf"barcodes\.mp4: {next(iter(pixels))}"):
        read(**pixels)


def test_an_absurd_result_is_refused_before_it_is_allocated(read):
    with pytest.raises(ff.LimitError, match="FRAMEFEED_MAX_RESULT_BYTES"):
        read(size=(500_000, 500_000))


def test_the_typed_options_are_those_that_a_read_accepts(video_path):
    with ff.VideoDecoder(video_path) as video, pytest.raises(TypeError) as caught:
        video.get_frames_played_at([0.0], resize=8)

    assert f"are {', '.join(PixelOptions.__annotations__)}, out and device" in str(caught.value)
