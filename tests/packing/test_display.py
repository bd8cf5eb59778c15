"""Tone mapping, square pixels, and whatever else stands between a stream and its picture."""

import io
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from framefeed.annotations import Bbox
from tests.packing.helpers import members
from tests.pictures.making import PATTERN, ffmpeg, from_array
from tests.support import barcode_video, decode_all, read_barcodes, render
from tests.support.writing import turned

pytestmark = pytest.mark.filterwarnings("error::framefeed.PackWarning")


@pytest.fixture(params=["compact", "fast"])
def pack(tmp_path_factory, request):
    """From a video to its packed sample and the bytes of that."""

    def run(video, annotations=(), **options):
        out = tmp_path_factory.mktemp("pack")
        samples = [ff.Sample(video, key="a", annotations=annotations)]
        ff.pack(samples, out, transcode=True, profile=request.param, workers=0, **options)
        return ff.open_dataset(out)[0], members(out)["a.mp4"]

    return run


def white_box(aspect):
    """A picture of 120 by 80 pixels of that shape, with a box of 40 by 20 at (60, 10)."""
    picture, file = np.zeros((80, 120, 3), np.uint8), io.BytesIO()
    picture[10:30, 60:100] = 255
    with av.open(file, "w", "mp4") as output:
        stream = output.add_stream("libx264", 25, {"crf": "5"}, width=120, height=80)
        stream.codec_context.sample_aspect_ratio = aspect
        output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")) + stream.encode())
    return file.getvalue()


def box_in(picture):
    rows, columns = np.nonzero(picture[..., 0] > 127)
    return columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1


@pytest.mark.parametrize("curve", ["smpte2084", "arib-std-b67"])
def test_tone_mapping_stores_what_the_decoder_would_show_as_bt709(pack, curve):
    tags = {"color_trc": curve, "color_primaries": "bt2020", "colorspace": "bt2020nc"}
    source = barcode_video(3, codec="hevc", pixel_format="yuv420p10le", options=tags)
    wanted = ff.VideoDecoder(source, tone_map=True)[:].astype(int)
    assert np.abs(ff.VideoDecoder(source)[:] - wanted).mean() > 8

    sample, data = pack(source, tone_map=True, crf=8)

    assert not sample.open().metadata.is_hdr
    assert np.abs(sample.open()[:] - wanted).mean() < 2.5
    with av.open(io.BytesIO(data)) as container:
        stated = container.streams.video[0].codec_context
        assert (stated.color_trc, stated.color_primaries, stated.colorspace) == (1, 1, 1)


@pytest.mark.parametrize("name", ["a.webm", "a.mp4"])
def test_hdr_that_only_the_container_states_stays_hdr(pack, tmp_path, name):
    tags = "-color_trc smpte2084 -color_primaries bt2020 -colorspace bt2020nc"
    source = ffmpeg(f"{PATTERN} -c:v libvpx-vp9 -deadline realtime {tags}", tmp_path / name)

    with pytest.warns(ff.PackWarning, match="keeps its colour tags"):
        about = pack(source)[0].open().metadata

    assert (about.color_transfer, about.color_primaries) == ("smpte2084", "bt2020")


@pytest.mark.parametrize(("codec", "name"), [("libvpx-vp9", "a.webm"), ("png", "a.mov")])
def test_only_alpha_that_is_used_counts_as_a_loss(pack, tmp_path, codec, name):
    def video(opacity):
        frames = np.full((2, 48, 64, 4), opacity, np.uint8)
        return from_array(frames, "rgba", f"-c:v {codec}", tmp_path / f"{opacity}{name}")

    pack(video(255))
    with pytest.warns(ff.PackWarning, match="transparency is dropped"):
        pack(video(100))


def test_tone_mapping_leaves_other_videos_alone(pack, tiny):
    assert pack(tiny[0], tone_map=True)[1] == pack(tiny[0])[1]


@pytest.mark.parametrize(
    ("degrees", "short_side", "size"), [(0, None, (80, 180)), (0, 40, (40, 90)), (90, 40, (90, 40))]
)
def test_a_box_stays_under_its_annotation_in_square_pixels(pack, degrees, short_side, size):
    source = turned(white_box(Fraction(3, 2)), degrees, False)
    drawn = Bbox(*map(int, box_in(ff.VideoDecoder(source)[0])))

    sample, data = pack(source, [drawn], square_pixels=True, short_side=short_side)

    picture, (box,) = decode_all(data)[0][0], sample.annotations
    assert picture.shape[:2] == size and sample.open().metadata.pixel_aspect == 1
    assert (box.x, box.y, box.w, box.h) == pytest.approx(box_in(picture), abs=0.7)


def test_without_the_option_the_shape_of_pixels_is_kept(pack):
    sample, _ = pack(white_box(Fraction(10, 11)))

    about = sample.open().metadata
    assert (about.width, about.pixel_aspect) == (120, pytest.approx(10 / 11))


def test_the_margins_that_a_container_hides_are_cut_off(pack, tmp_path):
    (tmp_path / "a.mp4").write_bytes(white_box(Fraction(0)))
    command = "ffmpeg -v error -i a.mp4 -c copy -write_crc32 0 a.mkv"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    data = (tmp_path / "a.mkv").read_bytes()
    progressive, crop_left = b"\x9a\x81\x02", b"\x54\xcc\x81\x14"
    at = data.index(b"\xb0\x81\x78\xba\x81\x50" + progressive)
    # The crop takes the place of an element of its length, the unit of the display size.
    source = data[:at] + data[at:].replace(b"\x54\xb2\x81\x04", crop_left, 1)

    picture = pack(source)[0].open()[0]

    assert (picture.shape[:2], box_in(picture)) == ((80, 100), (40, 10, 40, 20))


def test_an_animated_webp_becomes_a_video(pack):
    first, *rest = (Image.fromarray(render(number)) for number in range(4))
    first.save(file := io.BytesIO(), "WEBP", save_all=True, append_images=rest, duration=50)

    video = pack(file.getvalue())[0].open()

    assert read_barcodes(video[:]) == [0, 1, 2, 3]
    assert video.timestamps == pytest.approx([0, 0.05, 0.1, 0.15])


@pytest.mark.parametrize("option", ["tone_map", "square_pixels"])
def test_they_need_transcoding_and_count_as_settings(tiny, tmp_path, option):
    samples = [ff.Sample(tiny[0])]
    with pytest.raises(ff.OptionError, match="transcode=True"):
        ff.pack(samples, tmp_path, **{option: True})

    ff.pack(samples, tmp_path, transcode=True, workers=0, **{option: True})

    with pytest.raises(ff.PackError, match=f"{option}=True"):
        ff.pack(samples, tmp_path, transcode=True, workers=0)
