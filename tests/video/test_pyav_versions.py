"""What differs between PyAV's releases gives one result. CI runs this on the oldest and newest."""

import io

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

import framefeed as ff
from framefeed._support import pyav
from framefeed.backends import cuda
from framefeed.bitstream.hevc_references import HevcReferences
from tests.support import CORPUS, barcode_video, level_errors

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["png", "webp", "tiff"])
def test_an_image_is_turned_as_its_exif_says(kind, orientation):
    image = NOISE.copy()
    image.getexif()[274] = orientation
    data = saved(NOISE, kind, exif=image.getexif(), lossless=True)

    assert np.array_equal(ff.VideoDecoder(data)[0], ImageOps.exif_transpose(image))


@pytest.mark.parametrize("container", ["avi", "mov"])
def test_a_palette_that_the_container_holds_is_exact(container):
    rng, file = np.random.default_rng(0), io.BytesIO()
    palette, indices = rng.integers(0, 256, (256, 4), np.uint8), np.asarray(NOISE)[..., 0].copy()
    with av.open(file, "w", container) as output:
        stream = output.add_stream("rawvideo", 25, height=24, width=32, pix_fmt="pal8")
        for _ in range(3):
            output.mux(stream.encode(av.VideoFrame.from_ndarray((indices, palette), "pal8")))

    assert np.array_equal(ff.VideoDecoder(file.getvalue())[2], palette[indices, 1:])


@pytest.mark.parametrize("short_side", [None, 72])
@pytest.mark.parametrize("name", ["bt709_full.mp4", "bt709_limited.mp4", "hevc_10bit.mp4"])
@pytest.mark.filterwarnings("ignore::framefeed.PackWarning")
def test_transcoding_keeps_range_and_matrix(tmp_path, name, short_side):
    source = CORPUS[name].path
    ff.pack([ff.Sample(source)], tmp_path, transcode=True, short_side=short_side, crf=5, workers=0)

    before = ff.VideoDecoder(source).get_frames_at([0], size=(9, 16))
    after = ff.open_dataset(tmp_path)[0].open().get_frames_at([0], size=(9, 16))

    assert level_errors(after, before).mean() < 1.5


@pytest.mark.parametrize(
    "settings",
    [
        "open-gop=1:bframes=3",
        "open-gop=0:bframes=7:rc-lookahead=10:ref=4:scaling-list=default",
        "open-gop=1:bframes=3:temporal-layers=3",
    ],
)
def test_exactly_the_h265_pictures_that_lack_a_reference_are_found(settings):
    options = {"x265-params": f"keyint=16:scenecut=0:b-adapt=0:log-level=none:{settings}"}
    whole = barcode_video(32, codec="hevc", options=options)
    packets = list(ff.VideoDecoder(whole).packets())

    def decoded(numbers):
        context = av.CodecContext.create("hevc", "r")
        context.options, context.thread_count = {"flags": "+output_corrupt"}, 1
        sent = [av.Packet(len(packets[number])) for number in numbers]
        for packet, number in zip(sent, numbers, strict=True):
            packet.update(packets[number])
            packet.pts = number
        frames = [frame for packet in [*sent, None] for frame in context.decode(packet)]
        return {frame.pts: frame.to_ndarray().tobytes() for frame in frames}

    right, refusals = decoded(range(32)), 0
    for lost in range(1, 33):
        references = HevcReferences(b"")
        admitted = [n for n in range(32) if n != lost and references.admits(packets[n])]
        refusals += len(admitted) < 31

        assert all(right[number] == frame for number, frame in decoded(admitted).items())
    assert len(admitted) == 32 and 4 <= refusals < 31


def test_cuda_names_the_pyav_that_it_needs(monkeypatch, video_path):
    monkeypatch.setattr(pyav, "VERSION", min(pyav.VERSION, (18, 0)))
    monkeypatch.setattr(cuda, "_state", cuda._CudaState())

    with pytest.raises(ff.BackendError, match=r"CUDA back end needs PyAV 18\.1 or later"):
        ff.VideoDecoder(video_path, backend="CUDA")
