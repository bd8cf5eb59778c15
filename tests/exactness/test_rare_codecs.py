"""Codecs whose packets framefeed cannot parse, against a start-to-end decode."""

import random

import pytest

import framefeed as ff
from tests.support import barcode_video, decode_all, read_barcodes

RARE = [
    ("png", "rgb24", ".mov"),  # its decoder goes by the container's keyframe flags
    ("png", "rgb24", ".avi"),
    ("apng", "rgb24", ".apng"),
    ("qtrle", "rgb24", ".mov"),
    ("ffv1", "yuv420p", ".mkv"),
    ("prores_ks", "yuv422p10le", ".mov"),
    ("huffyuv", "yuv422p", ".avi"),
    ("rawvideo", "bgr24", ".avi"),
    ("v210", "yuv422p10le", ".mov"),
    ("msmpeg4", "yuv420p", ".avi"),
    ("flv", "yuv420p", ".flv"),
    ("mpeg1video", "yuv420p", ".mpg"),
    ("mpeg2video", "yuv420p", ".mxf"),
    ("svq1", "yuv410p", ".mov"),
]


@pytest.mark.parametrize(("codec", "pixel_format", "suffix"), RARE)
def test_single_frames_in_any_order(codec, pixel_format, suffix):
    data = barcode_video(14, codec=codec, pixel_format=pixel_format, suffix=suffix, gop=5)
    expected = decode_all(data).frames
    order = random.Random(0).sample(range(14), 14)

    with ff.VideoDecoder(data) as video:
        frames = [video[index] for index in order]

    assert len(video) == len(expected)
    assert read_barcodes(frames) == order
    for index, frame in zip(order, frames, strict=True):
        assert abs(frame.astype(int) - expected[index]).mean() < 3
