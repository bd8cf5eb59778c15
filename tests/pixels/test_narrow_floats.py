"""float16 and bfloat16 are the float32 result, rounded as NumPy and PyTorch round it."""

import av
import numpy as np
import pytest

import framefeed as ff
from framefeed.backends.pictures import PictureWriter
from framefeed.pixels import Geometry, resolve_pixels
from framefeed.pixels.pixel_formats import planar_format
from framefeed.pixels.tensors import Planes
from tests.pixels.random_cases import convert, narrow_float_case

INDICES = [30, 0, 17]
OPTIONS = {"size": (33, 301), "layout": "TCHW", "mean": [0.5, 0.4, 0.3], "std": 0.2}
NARROW = ["float16", "bfloat16"]


@pytest.fixture(scope="module")
def read(video_path):
    with ff.VideoDecoder(video_path) as video:
        yield lambda **pixels: video.get_frames_at(INDICES, **OPTIONS, **pixels)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def results_and_float32(dtype, portable):
    for case in map(narrow_float_case, range(400)):
        if case.pixels.dtype == dtype:
            wide = case._replace(pixels=case.pixels._replace(dtype="float32"))
            yield case, convert(case, portable=portable), convert(wide, portable=portable)


@pytest.mark.parametrize("portable", [False, True])
def test_float16_is_rounded_as_by_numpy(portable):
    ties = subnormals = overflows = 0
    for case, result, wide in results_and_float32("float16", portable):
        with np.errstate(over="ignore"):
            assert result.tobytes() == wide.astype(np.float16).tobytes(), case
        ties += np.count_nonzero(wide.view(np.uint32) & 0x1FFF == 0x1000)
        subnormals += np.count_nonzero((result != 0) & (abs(result) < 2**-14))
        overflows += np.count_nonzero(np.isinf(result))
    assert min(ties, subnormals, overflows) > 50


@pytest.mark.parametrize("portable", [False, True])
def test_bfloat16_is_rounded_as_by_pytorch(torch, portable):
    ties = 0
    for case, result, wide in results_and_float32("bfloat16", portable):
        expected = torch.from_numpy(wide).bfloat16().view(torch.int16).numpy()
        assert result.tobytes() == expected.tobytes(), case
        ties += np.count_nonzero(wide.view(np.uint32) & 0xFFFF == 0x8000)
    assert ties > 10


@pytest.mark.parametrize("more", [{"dtype": "float16"}, {"dtype": np.float16, "device": "cpu"}])
def test_float16_is_an_array(read, more):
    np.testing.assert_array_equal(read(**more), read().astype(np.float16), strict=True)


def test_bfloat16_is_a_tensor_on_the_device(torch, read):
    result = read(dtype=torch.bfloat16, device="cpu")

    torch.testing.assert_close(result, torch.from_numpy(read()).bfloat16(), rtol=0, atol=0)
    elsewhere = read(dtype="bfloat16", device="meta")
    assert (elsewhere.dtype, elsewhere.device.type) == (torch.bfloat16, "meta")


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("dtype", NARROW)
def test_a_tensor_out_is_filled(torch, read, dtype, step):
    expected = torch.from_numpy(read()).to(getattr(torch, dtype))
    out = torch.zeros(3 * step, 3, 33, 301, dtype=expected.dtype)[::step]

    assert read(dtype=dtype, out=out) is out
    assert torch.equal(out, expected)


def test_bfloat16_needs_a_tensor(read):
    with pytest.raises(ff.OptionError, match=r'needs tensors.*device="cpu"'):
        read(dtype="bfloat16")
    with pytest.raises(ff.OptionError, match=r"out is uint16 .* the result is bfloat16"):
        read(dtype="bfloat16", out=np.zeros((3, 3, 33, 301), np.uint16))


def test_a_bfloat16_tensor_is_not_taken_for_uint16(torch, video_path):
    out = torch.zeros(1, 8, 8, 3, dtype=torch.bfloat16)

    with ff.VideoDecoder(video_path) as video, pytest.raises(ff.OptionError, match="is bfloat16"):
        video.get_frames_at([0], size=(8, 8), dtype="uint16", out=out)


@pytest.mark.parametrize("dtype", NARROW)
def test_tensors_are_rounded_alike_from_host_frames_and_device_planes(torch, dtype):
    geometry = Geometry(24, 40)
    noise = np.random.default_rng(0).integers(0, 256, (3, 24, 40), np.uint8)
    frame = av.VideoFrame.from_ndarray(noise, "yuv444p")
    planes = Planes(tuple(torch.from_numpy(noise)), planar_format("yuv444p"), 1, False)

    def written(dtype):
        pixels = resolve_pixels("noise", geometry, dtype=dtype, **OPTIONS)
        out = torch.zeros(pixels.shape(2), dtype=getattr(torch, dtype))
        writer = PictureWriter(pixels, geometry, out)
        writer.write(frame, 0)
        writer.tensors.write(planes, 1)
        return out

    assert torch.equal(written(dtype), written("float32").to(getattr(torch, dtype)))
