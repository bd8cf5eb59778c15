"""The accelerators' pixel stage, on CPU tensors, against the kernel."""

import weakref
from types import SimpleNamespace

import av
import numpy as np
import pytest

from framefeed.backends.pictures import PictureRouter, PictureWriter
from framefeed.backends.protocol import Backend
from framefeed.pixels import FrameWriter, Geometry, resolve_pixels
from framefeed.pixels.pixel_formats import planar_format
from framefeed.pixels.tensors import Planes, TensorWriter
from tests.pixels.random_cases import random_case
from tests.support import level_errors

# In 8-bit levels. The kernel has fixed-point weights, and rounds its bytes from a coarser sum.
TOLERANCES = {"uint8": 1, "uint16": 0.25, "float32": 0.25}


@pytest.mark.parametrize("format", ["yuv420p", "yuv420p10le", "gbrp"])
@pytest.mark.slow
def test_seeded_conversions(torch, format):
    planar = planar_format(format)
    for seed in range(120):
        case, noise = random_case(seed), np.random.default_rng(seed)
        pixels, (height, width) = case.pixels, case.stored
        frame = av.VideoFrame(width, height, format)
        frame.colorspace, frame.color_range = int(noise.choice([1, 2, 9])), int(noise.integers(3))
        samples_of = []
        for plane in frame.planes:
            samples = np.frombuffer(plane, "u2" if planar.depth > 8 else "u1")
            samples[:] = noise.integers(0, 1 << planar.depth, len(samples))
            rows = samples.reshape(plane.height, -1)[:, : plane.width]
            samples_of.append(torch.from_numpy(rows << -planar.depth % 8))
        expected = np.zeros(pixels.shape(2), pixels.dtype)
        out = torch.from_numpy(expected.copy())

        FrameWriter(pixels, case.geometry, expected).write(frame, 1)
        with torch.autocast("cpu"):
            planes = Planes(tuple(samples_of), planar, frame.colorspace, frame.color_range == 2)
            TensorWriter(pixels, case.geometry, out).write(planes, 1)

        level = {"uint8": 1, "uint16": 257, "float32": 1 / 255 / pixels.std[0]}[pixels.dtype]
        worst = level_errors(out.numpy(), expected).max() / level
        assert worst <= TOLERANCES[pixels.dtype], case


def interleaved(torch, frame):
    """The planes of a 4:2:0 frame as NVDEC lays them out."""
    planar = planar_format(frame.format.name)
    luma, *chroma = (
        np.frombuffer(plane, "u2" if planar.depth > 8 else "u1").reshape(plane.height, -1)
        for plane in frame.planes
    )
    planes = luma[:, : frame.width], np.dstack(chroma)[:, : frame.width // 2]
    samples = tuple(torch.from_numpy(plane << -planar.depth % 8) for plane in planes)
    return Planes(samples, planar, frame.colorspace, False)


@pytest.mark.parametrize("format", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("layout", ["THWC", "CTHW"])
def test_a_long_clip_in_any_order_and_with_changing_colours(torch, format, layout):
    noise, geometry, count = np.random.default_rng(0), Geometry(48, 32, rotation=90), 150
    pixels = resolve_pixels("noise", geometry, crop=(3, 2.5, 40, 25), size=(17, 12), layout=layout)
    expected = np.zeros(pixels.shape(count), np.uint8)
    out = torch.from_numpy(expected.copy())
    kernel, writer = FrameWriter(pixels, geometry, expected), TensorWriter(pixels, geometry, out)
    for number, position in enumerate(noise.permutation(count).tolist()):
        rgb = noise.integers(0, 256, (32, 48, 3), np.uint8)
        frame = av.VideoFrame.from_ndarray(rgb).reformat(format=format)
        frame.colorspace, frame.color_range = 1 if number < 100 else 5, 1
        kernel.write(frame, position)
        writer.add(interleaved(torch, frame), position)
    writer.flush()

    assert level_errors(out.numpy(), expected).max() <= 1


def meta_planes(torch, depth=8):
    dtype = torch.uint8 if depth == 8 else torch.uint16
    luma = torch.empty((1080, 2048), dtype=dtype, device="meta")[:, :1920]
    chroma = torch.empty((540, 1024, 2), dtype=dtype, device="meta")[:, :960]
    return Planes((luma, chroma), planar_format("yuv420p")._replace(depth=depth), 1, False)


@pytest.mark.parametrize("depth", [8, 10])
@pytest.mark.parametrize(
    "options",
    [{}, {"mean": 0.5, "std": 0.2, "layout": "CTHW", "interpolation": "bicubic", "flip": True}],
    ids=["plain", "normalised"],
)
@pytest.mark.slow
def test_what_a_1080p_clip_costs(torch, depth, options):
    """Views count as operations too. Reading a value back would fail on meta tensors."""
    from torch.utils._python_dispatch import TorchDispatchMode

    written = []

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
            result = operation(*arguments, **keywords or {})
            results = result if isinstance(result, tuple | list) else [result]
            written.append(0 if operation.is_view else sum(each.nbytes for each in results))
            return result

    geometry = Geometry(1080, 1920)
    pixels = resolve_pixels("clip", geometry, size=(224, 224), **options)
    out = torch.empty(pixels.shape(16), dtype=getattr(torch, pixels.dtype), device="meta")
    pictures = [meta_planes(torch, depth) for _ in range(16)]
    with Counting():
        writer = TensorWriter(pixels, geometry, out)
        for position, planes in enumerate(pictures):
            writer.add(planes, position)
        writer.flush()

    assert 10 < len(written) <= 60
    assert 3 << 20 < sum(written) / 16 <= 25 << 20


@pytest.mark.parametrize(("clips", "most"), [(1, 16), (50, 33)])
@pytest.mark.slow
def test_a_long_read_holds_few_pictures(torch, clips, most):
    class OnMeta(Backend):
        def write_on_device(self, picture, writer, position):
            planes = meta_planes(torch)
            held.append(weakref.ref(planes.samples[0]))
            counts.append(sum(each() is not None for each in held))
            writer.add(planes, position)
            return True

    held, counts, geometry = [], [], Geometry(1080, 1920)
    pixels = resolve_pixels("clip", geometry, size=(224, 224))
    out = torch.empty(pixels.shape(100 // clips), dtype=torch.uint8, device="meta")
    writers, router = [PictureWriter(pixels, geometry, out) for _ in range(clips)], PictureRouter()
    for frame in range(100):
        place = writers[frame % clips], frame // clips
        router.write(OnMeta(), SimpleNamespace(height=1080, width=1920), [place])
    router.finish()

    assert max(counts) == most
    assert not any(each() for each in held)


def test_a_frame_from_the_host_replaces_a_queued_one(torch):
    """As when the CPU takes a stream over in the middle of a read."""
    geometry = Geometry(16, 16)
    pixels = resolve_pixels("clip", geometry)
    out = torch.zeros(pixels.shape(2), dtype=torch.uint8)
    black, white = (
        av.VideoFrame.from_ndarray(np.full((16, 16, 3), level, np.uint8)).reformat(format="yuv420p")
        for level in (0, 255)
    )
    writer = PictureWriter(pixels, geometry, out)
    writer.tensors.add(interleaved(torch, black), 0)
    writer.write(white, 0)
    writer.tensors.flush()

    assert out[0].min() == 255
