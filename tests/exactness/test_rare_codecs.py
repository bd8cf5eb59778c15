"""Codecs whose packets framefeed cannot parse, against a start-to-end decode."""

import io
import random
import tarfile

import av
import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from tests.support import (
    barcode_video,
    decode_all,
    level_errors,
    read_barcodes,
    repeatable,
    write_video,
)
from tests.support.barcodes import render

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


def saved_image(kind, **options):
    file = io.BytesIO()
    Image.fromarray(render(7, (144, 256))).save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "WEBP", "JPEG2000", "PPM"])
def test_an_image_is_a_video_of_one_frame(kind):
    assert read_barcodes(ff.VideoDecoder(saved_image(kind))[:]) == [7]


def test_a_tiff_that_ffmpeg_would_misread_is_refused():
    with pytest.raises(ff.VideoError, match="TIFF with JPEG compression"):
        ff.VideoDecoder(saved_image("TIFF", compression="jpeg"))


def test_a_tar_of_streams_is_not_played_as_one(tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as archive:
        archive.add(write_video(tmp_path / "video.ts"), "video.ts")

    with pytest.raises(ff.VideoError, match="tar archive"):
        ff.VideoDecoder(tmp_path / "shard.tar")


@pytest.mark.parametrize("height", [96, 100])
@pytest.mark.new_pyav
def test_each_field_of_an_interlaced_picture_keeps_its_own_colours(tmp_path, height):
    planes = np.random.default_rng(0).integers(64, 192, (height * 3 // 2, 128), np.uint8)
    with av.open(tmp_path / "video.mp4", "w") as output:
        options = repeatable("libx264", {"x264-params": "tff=1", "crf": "5"})
        stream = output.add_stream("libx264", 25, options)
        stream.height, stream.width = height, 128
        output.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")) + stream.encode())

    frames = ff.VideoDecoder(tmp_path / "video.mp4")[:]

    assert level_errors(frames, decode_all(tmp_path / "video.mp4").frames).max() <= 3
