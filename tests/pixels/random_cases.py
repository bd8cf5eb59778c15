"""Seeded, awkward conversions, with planes whose memory the caller chooses."""

import math
import random
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from framefeed.pixels import FrameWriter, Geometry, Pixels, array_dtype, resolve_pixels
from framefeed.pixels.tone_mapping import HLG, PQ, HdrColours

# name: planes, bits, horizontal and vertical chroma subsampling
FORMATS = {
    "yuv420p": (3, 8, 2, 2),
    "yuvj422p": (3, 8, 2, 1),
    "yuv440p": (3, 8, 1, 2),
    "yuv444p": (3, 8, 1, 1),
    "yuv411p": (3, 8, 4, 1),
    "yuv410p": (3, 8, 4, 4),
    "yuv420p10le": (3, 10, 2, 2),
    "yuv444p12le": (3, 12, 1, 1),
    "gbrp": (3, 8, 1, 1),
    "gbrp16le": (3, 16, 1, 1),
    "gray": (1, 8, 1, 1),
    "gray10le": (1, 10, 1, 1),
}


class Plane(np.ndarray):
    line_size: int


class Case(NamedTuple):
    seed: int
    format: str
    stored: tuple[int, int]
    geometry: Geometry
    pixels: Pixels
    padding: int = 0  # samples after every row but the last
    bottom_up: bool = False


def random_case(seed):
    rng = random.Random(seed)

    def side():  # often tiny, or next to a multiple of the vector width
        near_vector = 16 * rng.randint(1, 8) + rng.randint(-1, 1)
        return rng.choice([rng.randint(1, 9), near_vector, rng.randint(1, 300)])

    def span(limit, fractions):
        length = rng.uniform(0.1, limit) if fractions else rng.randint(1, limit)
        anywhere = rng.uniform(0, limit - length) if fractions else rng.randint(0, limit - length)
        return rng.choice([(0, limit), (limit - length, length), (anywhere, length)])

    geometry = Geometry(side(), side(), rng.choice([0, 0, 0, 90, 180, 270]), rng.random() < 0.1)
    upright = geometry.height, geometry.width
    stored = upright[::-1] if geometry.rotation % 180 else upright
    if rng.random() < 0.1:  # the stream changed its resolution
        stored = side(), side()
    size = rng.choice([None, (side(), side()), (side(), side())])
    fractions = size is not None and rng.random() < 0.5
    (top, height), (left, width) = (span(limit, fractions) for limit in upright)
    values = rng.choice([{}, {}, {"dtype": "uint16"}, {"dtype": "float32"}, {"std": 0.3}])
    pixels = resolve_pixels(
        f"case {seed}",
        geometry,
        crop=(top, left, height, width),
        size=size,
        interpolation=rng.choice(["bilinear", "bicubic"]),
        flip=rng.random() < 0.5,
        color=rng.choice(["rgb", "rgb", "bgr", "gray"]),
        layout=rng.choice(["THWC", "TCHW", "CTHW"]),
        **values,
    )
    format = rng.choice(["yuv420p", rng.choice(list(FORMATS))])  # half take the fastest paths
    return Case(seed, format, stored, geometry, pixels, rng.choice([0, 1, 31]), rng.random() < 0.1)


def narrow_float_case(seed):
    """A case in float16 or bfloat16, whose values may be subnormal or overflow in float16."""
    case, rng = random_case(seed), random.Random(-seed)
    channels = range(case.pixels.channels)
    pixels = case.pixels._replace(
        dtype=rng.choice(["float16", "bfloat16"]),
        mean=tuple(rng.choice([0, rng.random()]) for _ in channels),
        std=tuple(rng.choice([1, 0.25, 2 ** rng.uniform(-19, 26)]) for _ in channels),
    )
    return case._replace(pixels=pixels)


def shown_case(seed):
    """A case that is tone-mapped, has margins, or keeps all 16 bits."""
    rng = random.Random(-seed)
    case = rng.choice([random_case, random_case, narrow_float_case])(seed)
    if rng.random() < 0.3:
        pixels = case.pixels._replace(size=tuple(math.ceil(side) for side in case.pixels.crop[2:]))
        return case._replace(format="gbrp16le", pixels=pixels)
    margins = tuple(rng.choice([0, 1, 6]) for _ in range(4))
    stored = case.stored[0] + sum(margins[:2]), case.stored[1] + sum(margins[2:])
    hdr = rng.choice([None, HdrColours(PQ, 9), HdrColours(HLG, 9), HdrColours(HLG, 12)])
    return case._replace(stored=stored, geometry=case.geometry._replace(margins=margins, hdr=hdr))


def case_of_any_type(seed):
    if seed % 4 == 1:
        return shown_case(seed)
    return narrow_float_case(seed) if seed % 4 == 3 else random_case(seed)


def numpy_bytes(count):
    return np.zeros(count, np.uint8)


def convert(case, *, portable, plane_memory=numpy_bytes, out_memory=numpy_bytes):
    """Convert a picture of noise, twice. Each `memory(count)` gives an array of so many bytes."""
    count, bits, across, down = FORMATS[case.format]
    height, width = case.stored
    noise, sample = np.random.default_rng(case.seed), np.dtype("u2" if bits > 8 else "u1")
    planes = []
    chroma = -(-height // down), -(-width // across)
    for rows, columns in [case.stored, chroma, chroma][:count]:
        stride = columns + case.padding
        samples = noise.integers(0, 1 << bits, (rows - 1) * stride + columns, sample)
        plane = plane_memory(samples.nbytes).view(Plane)
        np.bitwise_or(samples, 0, out=plane.view(sample))  # not memcpy, which a sanitizer watches
        plane.line_size = stride * sample.itemsize * (-1 if case.bottom_up else 1)
        planes.append(plane)
    frame = SimpleNamespace(
        format=SimpleNamespace(name=case.format),
        height=height,
        width=width,
        planes=tuple(planes),
        colorspace=int(noise.choice([1, 2, 8, 9])),
        color_range=int(noise.integers(3)),
        interlaced_frame=False,
    )
    shape, dtype = case.pixels.shape(2), array_dtype(case.pixels.dtype)
    out = out_memory(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)
    writer = FrameWriter(case.pixels, case.geometry, out, portable=portable)
    writer.write(frame, 0)
    writer.write(frame, 1)
    return out
