"""The kernel on frames made in memory, against NumPy and Pillow."""

import platform

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from framefeed.pixels import FrameWriter, Geometry, _kernel, resolve_pixels
from tests.pixels.random_cases import convert, random_case
from tests.support import COLOUR_TOLERANCE, colour_error, level_errors, read_barcode, render


def converted(frame, geometry=None, **options):
    geometry = geometry or Geometry(frame.height, frame.width)
    pixels = resolve_pixels("frame", geometry, **options)
    out = np.empty(pixels.shape(1), pixels.dtype)
    FrameWriter(pixels, geometry, out).write(frame, 0)
    return out[0]


def rgb_frame(picture):
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")


def pillow_resize(picture, size, interpolation):
    method = Image.Resampling[interpolation.upper()]
    planes = [Image.fromarray(plane) for plane in picture.astype(np.float32).transpose(2, 0, 1)]
    return np.dstack([plane.resize(size[::-1], method) for plane in planes]).clip(0, 255)


@pytest.mark.hardware
@pytest.mark.skipif(
    not _kernel.has_avx2() and platform.machine() not in ("aarch64", "arm64"),
    reason="needs a processor with AVX2 or NEON",
)
@pytest.mark.slow
def test_the_vector_path_equals_the_portable_path_bit_for_bit():
    for case in map(random_case, range(3000)):
        fast, portable = convert(case, portable=False), convert(case, portable=True)
        assert fast.tobytes() == portable.tobytes(), case


def test_every_byte_of_the_result_is_written():
    for case in map(random_case, range(500)):
        over_zeros = convert(case, portable=False)
        over_ones = convert(case, portable=False, out_memory=lambda n: np.full(n, 255, np.uint8))
        assert over_zeros.tobytes() == over_ones.tobytes(), case


@st.composite
def cropped_noise(draw):
    """An upright picture, the frame and geometry that store it, and a crop of it."""
    height, width = draw(st.integers(1, 90)), draw(st.integers(1, 90))
    rotation, mirrored = draw(st.sampled_from([0, 90, 180, 270])), draw(st.booleans())
    # Away from black and white, where bicubic overshoot may be clipped between the two passes.
    picture = np.random.default_rng(height).integers(48, 208, (height, width, 3), np.uint8)
    stored = np.rot90(picture[:, ::-1] if mirrored else picture, rotation // 90)
    top, left = draw(st.integers(0, height - 1)), draw(st.integers(0, width - 1))
    rows, columns = draw(st.integers(1, height - top)), draw(st.integers(1, width - left))
    part = picture[top : top + rows, left : left + columns]
    geometry = Geometry(height, width, rotation, mirrored)
    return rgb_frame(stored), geometry, (top, left, rows, columns), part


@given(cropped_noise(), st.booleans())
def test_turning_cropping_and_flipping_move_pixels_unchanged(drawn, flip):
    frame, geometry, crop, part = drawn

    result = converted(frame, geometry, crop=crop, flip=flip)

    np.testing.assert_array_equal(result, part[:, ::-1] if flip else part)


@given(
    cropped_noise(),
    st.tuples(st.integers(1, 70), st.integers(1, 70)),
    st.sampled_from(["bilinear", "bicubic"]),
)
def test_resizing_is_within_a_level_of_pillow(drawn, size, interpolation):
    frame, geometry, crop, part = drawn

    result = converted(frame, geometry, crop=crop, size=size, interpolation=interpolation)

    assert level_errors(result, pillow_resize(part, size, interpolation)).max() <= 1


def test_a_fractional_crop_shifts_the_picture_by_that_fraction():
    ramp = np.broadcast_to(np.arange(0, 256, 8, np.uint8)[None, :, None], (8, 32, 3))

    result = converted(rgb_frame(ramp), crop=(0, 4.25, 8, 16), size=(8, 16))

    np.testing.assert_array_equal(result[0, 1:-1, 0], 8 * (np.arange(1, 15) + 4.25))


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"),
    [(2, 0.299, 0.114), (6, 0.299, 0.114), (1, 0.2126, 0.0722), (9, 0.2627, 0.0593)],
    ids=["untagged", "bt601", "bt709", "bt2020"],
)
def test_colours_follow_the_matrix_and_range(matrix, red, blue, full_range):
    planes = np.random.default_rng(0).integers(0, 256, (3, 64, 64), np.uint8)
    frame = av.VideoFrame.from_ndarray(planes, "yuv444p")
    frame.colorspace, frame.color_range = matrix, 2 if full_range else 1
    y, u, v = planes.astype(float)
    y, chroma_scale = (y, 1) if full_range else ((y - 16) * 255 / 219, 255 / 224)
    r = y + 2 * (1 - red) * (v - 128) * chroma_scale
    b = y + 2 * (1 - blue) * (u - 128) * chroma_scale
    expected = np.dstack([r, (y - red * r - blue * b) / (1 - red - blue), b]).clip(0, 255)

    assert level_errors(converted(frame), expected).max() <= 0.6
    assert level_errors(converted(frame, dtype="float32") * 255, expected).max() <= 0.05
    assert level_errors(converted(frame, color="gray")[..., 0], y.clip(0, 255)).max() <= 0.6


@pytest.mark.parametrize("bits", [10, 12])
def test_wide_types_keep_every_level_of_deep_video(bits):
    levels = np.arange(1 << bits, dtype=np.uint16).reshape(-1, 64)
    frame = av.VideoFrame(64, len(levels), f"yuv444p{bits}le")
    frame.color_range = 2
    for plane, samples in zip(frame.planes, [levels, *[1 << (bits - 1)] * 2], strict=True):
        np.frombuffer(plane, np.uint16).reshape(len(levels), -1)[:, :64] = samples
    peak = (1 << bits) - 1

    as_floats, as_words = converted(frame, dtype="float32"), converted(frame, dtype="uint16")

    np.testing.assert_array_equal(np.rint(as_floats[..., 1] * peak), levels)
    np.testing.assert_array_equal(np.rint(as_words[..., 1] / 65535 * peak), levels)


@pytest.mark.parametrize(
    "format",
    ["nv12", "p010le", "yuyv422", "yuva420p", "yuv420p10be", "yuv410p", "bgra", "rgb48be"],
)
def test_rare_formats_give_the_same_picture(format):
    result = converted(rgb_frame(render(1234)).reformat(format=format))

    assert read_barcode(result) == 1234
    assert colour_error(result) <= COLOUR_TOLERANCE
