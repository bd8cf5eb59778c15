"""Deep samples, such as those of depth cameras, come out as they were stored."""

import numpy as np
import pytest
from av import VideoFrame

import framefeed as ff
from framefeed.pixels import FrameWriter, Geometry, resolve_pixels
from tests.pictures.making import X265, from_array

EVERY_VALUE = np.arange(65536, dtype="<u2").reshape(1, 128, 512)


def gray(path, dtype="uint16", **options):
    return ff.VideoDecoder(path).get_frames_at([0], color="gray", dtype=dtype, **options)[..., 0]


@pytest.mark.parametrize("name", ["a.mkv", "a.png", "a.tiff", "a.pgm"])
def test_sixteen_bits(tmp_path, name):
    path = from_array(EVERY_VALUE, "gray16le", "-c:v ffv1" * (name == "a.mkv"), tmp_path / name)

    assert ff.VideoDecoder(path).metadata.bit_depth == 16
    assert np.array_equal(gray(path), EVERY_VALUE)
    assert np.array_equal(gray(path, crop=(3, 5, 7, 40), flip=True), EVERY_VALUE[:, 3:10, 44:4:-1])
    assert np.array_equal(np.round(gray(path, "float32") * 65535), EVERY_VALUE)


@pytest.mark.parametrize(("name", "codec"), [("a.png", ""), ("a.mkv", "-c:v ffv1")])
def test_sixteen_bits_of_colour_and_alpha(tmp_path, name, codec):
    noise = np.random.default_rng(0).integers(0, 65536, (1, 20, 30, 4), np.uint16)
    video = ff.VideoDecoder(from_array(noise, "rgba64le", codec, tmp_path / name))

    assert np.array_equal(video.get_frames_at([0], color="rgba", dtype="uint16"), noise)
    assert np.array_equal(video.get_frames_at([0], dtype="uint16"), noise[..., :3])


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_turning_loses_no_bit(rotation):
    upright = np.rot90(EVERY_VALUE[0], -rotation // 90)
    geometry, out = Geometry(*upright.shape, rotation), np.empty(upright.shape, np.uint16)
    pixels = resolve_pixels("turned", geometry, color="gray", dtype="uint16")

    FrameWriter(pixels, geometry, out).write(VideoFrame.from_ndarray(EVERY_VALUE[0], "gray16le"), 0)

    assert np.array_equal(out, upright)


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mkv", "-c:v ffv1"), ("a.mp4", f"{X265}:lossless=1")]
)
def test_fewer_bits_are_the_high_ones(tmp_path, bits, name, codec):
    stored = EVERY_VALUE[:, :32] % (1 << bits)
    path = from_array(stored, f"gray{bits}le", codec, tmp_path / name)

    about = ff.VideoDecoder(path).metadata
    assert (about.bit_depth, about.pixel_format) == (bits, f"gray{bits}le")
    assert np.array_equal(gray(path) >> (16 - bits), stored)
