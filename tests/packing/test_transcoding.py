"""What transcoding does to one video."""

import io
from contextlib import nullcontext
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import framefeed as ff
from framefeed._support.pyav import VERSION
from framefeed.packing.transcode.picture_conversion import packed_size
from tests.packing.helpers import members
from tests.support import (
    COLOUR_TOLERANCE,
    CORPUS,
    barcode_video,
    colour_error,
    read_barcodes,
    render,
    repeatable,
    write_video,
)
from tests.support.writing import turned


@pytest.fixture(params=["compact", "fast"])
def transcode(tmp_path_factory, request):
    """From a source to the bytes of its packed video, and the report."""

    def run(source, **options):
        out = tmp_path_factory.mktemp("pack")
        options["profile"] = request.param
        report = ff.pack([ff.Sample(source, key="a")], out, transcode=True, workers=0, **options)
        return members(out)["a.mp4"], report

    return run


def encode(times, *, base=Fraction(1, 1000), form="matroska", prepare=None, sound=None):
    """Barcodes from 0 at the given ticks. `sound` is a codec, a rate, a layout and samples."""
    file = io.BytesIO()
    with av.open(file, "w", form) as output:
        stream = output.add_stream("libx264", 25, repeatable("libx264", {"bf": "0", "crf": "12"}))
        stream.height, stream.width = 48, 64
        stream.time_base = stream.codec_context.time_base = base
        if prepare:
            prepare(stream)
        if sound:
            codec, rate, layout, samples = sound
            audio = output.add_stream(codec, rate, layout=layout)
            frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=layout)
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            output.mux(audio.encode(frame) + audio.encode(None))
        for number, tick in enumerate(times):
            frame = av.VideoFrame.from_ndarray(render(number, (48, 64)), format="rgb24")
            frame.pts, frame.time_base = int(tick), base
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


@pytest.mark.parametrize(
    ("source", "short_side", "expected"),
    [
        ((720, 1280), 256, (256, 456)),
        ((1920, 1080), 256, (456, 256)),
        ((256, 340), 256, (256, 340)),
        ((144, 256), 256, (144, 256)),
        ((240, 427), 256, (240, 426)),
        ((241, 321), 256, (240, 320)),
        ((241, 321), None, (241, 321)),
        ((500, 500), 225, (225, 225)),
        ((1, 9), 256, (1, 8)),
    ],
)
def test_sizes(source, short_side, expected):
    assert packed_size(*source, short_side) == expected


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(1, 600))
def test_a_picture_is_never_enlarged_and_keeps_its_shape(height, width, short_side):
    size = packed_size(height, width, short_side)
    scale = min(short_side / min(height, width), 1)

    assert 0 < size[0] <= height and 0 < size[1] <= width
    assert abs(size[0] - height * scale) <= 1 and abs(size[1] - width * scale) <= 1
    assert min(height, width) < short_side or min(size) == short_side


def test_without_a_short_side_an_odd_size_is_kept(transcode):
    video = ff.VideoDecoder(transcode(barcode_video(5, codec="vp9", size=(49, 67)))[0])

    assert video[:].shape == (5, 49, 67, 3)
    assert read_barcodes(video[:]) == list(range(5))


@pytest.mark.parametrize("count", [1, 2, 3, 8, 9, 10, 33, 34, 35])
def test_any_number_of_frames(transcode, count):
    video = ff.VideoDecoder(transcode(encode(range(0, 40 * count, 40)))[0])

    assert read_barcodes(video[:]) == list(range(count))
    assert video.metadata.duration_seconds == pytest.approx(count / 25)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_irregular_times_are_kept_exactly(transcode, seed):
    rng = np.random.default_rng(seed)
    steps = rng.choice([1, 2, 33, 40, 500, 90_000], rng.integers(2, 45))
    base, form = [(Fraction(1, 1000), "matroska"), (Fraction(1001, 30_000), "nut")][seed % 2]
    source = encode(steps.cumsum(), base=base, form=form)

    data, _ = transcode(source)

    before, after = ff.VideoDecoder(source), ff.VideoDecoder(data)
    assert read_barcodes(after[:]) == list(range(len(steps)))
    assert after.timestamps.tolist() == before.timestamps.tolist()
    assert after.metadata.duration_seconds == before.metadata.duration_seconds
    if VERSION < (16, 0) and steps.max() * base > 1000:
        return  # FFmpeg 7 takes the time offsets of frames so far apart for damage
    with av.open(io.BytesIO(data)) as container:
        times = [frame.time for frame in container.decode(video=0)]
    np.testing.assert_allclose(times, (steps.cumsum() - steps[0]) * float(base), atol=1e-9)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_every_orientation_is_stored_upright(transcode, degrees, mirror):
    source = turned(encode([0], form="mp4"), degrees, mirror)

    video = ff.VideoDecoder(transcode(source, crf=5)[0])

    assert video.metadata.rotation == 0
    assert np.abs(video[0].astype(int) - ff.VideoDecoder(source)[0]).mean() < 1


def test_the_shape_of_pixels_is_kept(transcode):
    data, _ = transcode(CORPUS["non_square_pixels.mp4"].path, short_side=48)

    with av.open(io.BytesIO(data)) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


def test_grey_keeps_its_levels(transcode):
    path = CORPUS["gray.mp4"].path

    frame = ff.VideoDecoder(transcode(path)[0])[0]

    assert np.abs(frame.astype(int) - ff.VideoDecoder(path)[0]).mean() < 1.5


@pytest.mark.parametrize("form", ["PNG", "JPEG", "BMP"])
def test_an_image_becomes_a_video_of_one_frame(transcode, form):
    Image.fromarray(render(7)).save(file := io.BytesIO(), form)

    video = ff.VideoDecoder(transcode(file.getvalue(), short_side=96)[0])

    assert read_barcodes(video[:]) == [7]
    assert colour_error(video[0]) <= COLOUR_TOLERANCE


def test_hdr_keeps_its_tags_and_the_loss_is_stated(transcode):
    tags = {"color_trc": "smpte2084", "color_primaries": "bt2020", "colorspace": "bt2020nc"}
    source = barcode_video(3, codec="hevc", pixel_format="yuv420p10le", options=tags)

    with pytest.warns(ff.PackWarning) as caught:
        data, report = transcode(source)

    for messages in ([str(each.message) for each in caught], report.warnings):
        assert "10-bit video is reduced to 8 bits" in messages[0] and "HDR (PQ)" in messages[1]
    with av.open(io.BytesIO(data)) as container:
        stated = container.streams.video[0].codec_context
        next(container.decode(video=0))
        assert (stated.color_trc, stated.color_primaries, stated.colorspace) == (16, 9, 9)


def test_aac_in_an_mp4_is_kept_to_the_sample(transcode, tmp_path):
    path = write_video(tmp_path / "a.mp4", 30, size=(48, 64), clicks=[0.3, 0.9])

    sound = ff.VideoDecoder(transcode(path)[0]).get_audio()

    assert sound.max() > 0.5
    assert np.array_equal(sound, ff.VideoDecoder(path).get_audio())


@pytest.mark.parametrize(("rate", "layout"), [(8000, "stereo"), (37_800, "mono"), (48_000, "5.1")])
def test_other_sound_keeps_its_channels_and_outlasts_the_picture(transcode, rate, layout):
    channels = av.AudioLayout(layout).nb_channels
    pitches = np.array([200, 300, 400, 40, 500, 600])[:channels, None]
    tones = 0.3 * np.sin(2 * np.pi * pitches * np.arange(rate) / rate, dtype=np.float32)
    source = encode([0, 40, 80], form="mov", sound=("pcm_s16le", rate, layout, tones))

    with pytest.warns(ff.PackWarning, match="bass") if channels == 6 else nullcontext():
        sound = ff.VideoDecoder(transcode(source)[0]).get_audio(0, 1, sample_rate=rate)

    assert sound.shape == tones.shape
    assert np.abs(sound - tones).mean(axis=1).max() < 0.02


def test_sound_of_few_bytes_does_not_get_many(transcode):
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 3 * 48_000)).astype(np.float32)
    lean = encode([0, 3000], sound=("libopus", 48_000, "stereo", noise))
    rich = encode([0, 3000], sound=("pcm_s16le", 48_000, "stereo", noise))

    sizes = [len(transcode(source)[0]) for source in (lean, rich)]

    assert sizes[0] < 1.35 * len(lean) < sizes[1]


def test_a_lower_crf_gives_more_bytes_and_the_psnr_that_is_reported(transcode):
    source = barcode_video(8)  # so few that every frame is judged
    (fine, fine_report), (coarse, coarse_report) = (transcode(source, crf=crf) for crf in (20, 40))

    def planes(data):
        with av.open(io.BytesIO(data)) as container:
            return np.array([frame.to_ndarray() for frame in container.decode(video=0)], float)

    assert len(fine) > len(coarse) and fine_report.psnr_db > coarse_report.psnr_db + 5
    error = np.square(planes(coarse) - planes(source)).mean()
    assert coarse_report.psnr_db == pytest.approx(10 * np.log10(255**2 / error))


def test_a_clip_from_a_pack_costs_few_packets(transcode, sent_packets):
    video = ff.VideoDecoder(transcode(encode(range(0, 40 * 160, 40)))[0], threads=1)

    for start in range(0, 99, 7):
        sent_packets.clear()
        indices = list(range(start, start + 64, 4))
        assert read_barcodes(video.get_frames_at(indices)) == indices
        assert len(sent_packets) <= 30
