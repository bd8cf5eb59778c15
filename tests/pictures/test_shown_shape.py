"""The container's crop, and square pixels."""

import io
import struct

import av
import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from framefeed.annotations import Bbox
from tests.pictures import making
from tests.pictures.making import PATTERN, box, decoded, distance, ffmpeg, from_array, with_clap
from tests.support import shared_path

TURNS = {0: (1, 0, 0, 1), 90: (0, 1, -1, 0), 180: (-1, 0, 0, -1), 270: (0, -1, 1, 0)}


def turned(path, rotation):
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in TURNS[rotation])
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("rotation", TURNS)
@pytest.mark.parametrize("options", ["", "-movflags frag_keyframe+empty_moov+omit_tfhd_offset"])
def test_a_clap_box(tmp_path, rotation, options):
    path = turned(ffmpeg(f"{PATTERN} {options}", tmp_path / "a.mp4"), rotation)
    expected = np.rot90(decoded(path)[:, 5:95, 27:157], -rotation // 90, (1, 2))

    video = ff.VideoDecoder(with_clap(path, 90, 130, down=-10, across=12))

    assert (video.metadata.height, video.metadata.width) == expected.shape[1:3]
    assert distance(video[:], expected).max() <= 3
    part = video.get_frames_at([1], crop=(2, 7, 30, 40), flip=True)
    assert distance(part[0], expected[1, 2:32, 46:6:-1]).max() <= 3


def test_a_crop_behind_cover_art(tmp_path):
    data = with_clap(ffmpeg(PATTERN, tmp_path / "a.mp4"), 90, 130).read_bytes()
    Image.new("RGB", (16, 16)).save(cover := io.BytesIO(), "png")
    tags = box(b"ilst", box(b"covr", box(b"data", struct.pack(">I4x", 14) + cover.getvalue())))
    tags = box(
        b"udta", box(b"meta", bytes(4) + box(b"hdlr", bytes(8) + b"mdir" + bytes(13)) + tags)
    )
    movie, track = data.rindex(b"moov") - 4, data.rindex(b"trak") - 4

    video = ff.VideoDecoder(
        data[:movie] + box(b"moov", data[movie + 8 : track] + tags + data[track:])
    )

    assert (video.metadata.stream_index, video[0].shape) == (1, (90, 130, 3))


def test_the_reported_crop():
    path = shared_path("faults", "videos", "crop_container.mov")

    assert distance(ff.VideoDecoder(path)[0], decoded(path)[0, 12:108, 16:144]).max() <= 3


def test_nothing_of_the_margins_leaks_into_a_resized_picture(tmp_path):
    frames = np.full((1, 120, 160), 255, np.uint8)
    frames[:, 10:110, 11:149] = 0
    path = with_clap(from_array(frames, "gray", "-qp 0", tmp_path / "a.mp4"), 100, 138)

    assert not ff.VideoDecoder(path).get_frames_at([0], size=(37, 211)).any()


def test_a_crop_that_cannot_be_meant_is_ignored(tmp_path):
    path = with_clap(ffmpeg(PATTERN, tmp_path / "a.mp4"), 100, 400)

    assert ff.VideoDecoder(path)[0].shape == (120, 160, 3)


@pytest.mark.parametrize(("display", "width"), [({}, 130), ({"x54B0": 2, "x54BA": 1}, 200)])
def test_matroskas_pixel_crop(tmp_path, display, width):
    path = ffmpeg(f"{PATTERN} -bf 0", tmp_path / "a.mp4")
    data = making.matroska(path, x54BB=4, x54AA=16, x54CC=10, x54DD=20, **display)

    assert distance(ff.VideoDecoder(data)[:], decoded(path)[:, 4:104, 10:140]).max() <= 3
    assert ff.VideoDecoder(data, square_pixels=True)[0].shape == (100, width, 3)
    with av.open(io.BytesIO(data)) as container:
        assert container.streams.video[0].sample_aspect_ratio * 130 == width


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize(("ratio", "width"), [("4/3", 213), ("8/9", 142), ("1", 160)])
def test_square_pixels(tmp_path, ratio, width, rotation):
    path = turned(ffmpeg(f"{PATTERN} -vf setsar={ratio}", tmp_path / "a.mp4"), rotation)
    stretched = Image.fromarray(decoded(path)[0]).resize((width, 120), Image.Resampling.BILINEAR)
    expected = np.rot90(stretched, -rotation // 90)
    video, stored = ff.VideoDecoder(path, square_pixels=True), ff.VideoDecoder(path).metadata

    about = video.metadata
    assert (about.height, about.width, about.pixel_aspect) == (*expected.shape[:2], 1)
    shape = stored.width * stored.pixel_aspect / stored.height
    assert shape == pytest.approx(about.width / about.height, rel=0.005)
    assert distance(video[0], expected).mean() < 1.5
    assert (
        distance(video.get_frames_at([0], crop=(70, 60, 50, 60)), expected[70:120, 60:120]).mean()
        < 2
    )
    assert max(video.get_frames_at([0], size=60).shape) == width // 2


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.avi", "mpeg4"), ("a.mpg", "mpeg2video"), ("a.webm", "libvpx"), ("a.mov", "mjpeg")],
)
def test_square_pixels_in_other_formats(tmp_path, name, codec):
    path = ffmpeg(f"{PATTERN} -aspect 16:9 -c:v {codec}", tmp_path / name)

    assert ff.VideoDecoder(path, square_pixels=True)[0].shape == (120, 213, 3)


def test_the_containers_ratio_overrides_the_codecs(tmp_path):
    first = ffmpeg(f"{PATTERN} -vf setsar=1/2", tmp_path / "a.mp4")

    for name in ("b.mp4", "b.mkv"):
        path = ffmpeg(f"-i {first} -c copy -aspect 2", tmp_path / name)
        assert ff.VideoDecoder(path).metadata.pixel_aspect == 1.5


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize("drawn_on", ["own", "shown", "uncropped"])
def test_boxes_stay_on_their_pixels(tmp_path, drawn_on, rotation):
    frames = np.zeros((1, 120, 160), np.uint8)
    frames[:, 40:70, 60:100] = 255
    path = turned(from_array(frames, "gray", "-vf setsar=3/2 -qp 0", tmp_path / "a.mp4"), rotation)
    pictures = {"uncropped": ff.VideoDecoder(path)[0]}
    with_clap(path, 100, 120, down=-4, across=8)
    pictures["own"] = ff.VideoDecoder(path)[0]
    pictures["shown"] = ff.VideoDecoder(path, square_pixels=True)[0]

    def bright_box(picture):
        rows, columns = np.nonzero(picture[..., 0] > 127)
        return columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1

    sample = ff.Sample(path, annotations=[Bbox(*map(int, bright_box(pictures[drawn_on])))])
    sample.stated_size = None if drawn_on == "own" else pictures[drawn_on].shape[:2]
    steps = [ff.Resize(150), ff.RandomCrop(148), ff.RandomHorizontalFlip(1)]

    for transform in ([], steps):
        (batch,) = ff.Loader([sample], transform=transform, square_pixels=True, workers=0)
        (it,) = batch.annotations[0]
        assert distance((it.x, it.y, it.w, it.h), bright_box(batch.frames[0, 0])).max() <= 1.5

    for number, options in enumerate([{}, {"transcode": True, "short_side": 80}]):
        ff.pack([sample], tmp_path / str(number), workers=0, **options)
        for dataset in ([sample], ff.open_dataset(tmp_path / str(number))):
            (batch,) = ff.Loader(dataset, workers=0)
            (it,) = batch.annotations[0]
            assert distance((it.x, it.y, it.w, it.h), bright_box(batch.frames[0, 0])).max() <= 1.5
