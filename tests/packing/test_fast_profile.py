"""What is particular to the fast profile. The tests of transcoding cover both profiles."""

import io
import json
import subprocess

import av
import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from framefeed.packing.transcode.excerpt import encode_excerpt
from framefeed.packing.transcode.mpeg2_encoder import Mpeg2Encoder
from framefeed.pixels import Geometry
from tests.packing.helpers import members, stamps
from tests.packing.test_quality import decibels, footage
from tests.pictures.making import with_clap
from tests.support import barcode_video, decode_all, read_barcodes, write_video
from tests.support.commands import run_command

FAST = {"transcode": True, "profile": "fast", "workers": 0}


def packed(source, out):
    report = ff.pack([ff.Sample(source, key="a")], out, **FAST)
    return members(out)["a.mp4"], report


def pictures(data):
    with av.open(io.BytesIO(data)) as container:
        return list(container.decode(video=0))


def planes(data):
    return np.array([frame.to_ndarray() for frame in pictures(data)], float)


@pytest.mark.slow
def test_every_second_of_a_hard_video_has_38_db_as_the_ffmpeg_program_decodes_it(tmp_path):
    source = footage([0] * 66 + [40] * 34, crf=10)

    data, report = packed(source, tmp_path)

    command = "ffmpeg -v error -xerror -i - -fps_mode passthrough -f rawvideo -"
    raw = np.frombuffer(subprocess.check_output(command.split(), input=data), np.uint8)
    errors = np.square(raw.reshape(100, -1) - planes(source).reshape(100, -1)).mean(axis=1)
    assert min(decibels(errors[start : start + 30]) for start in range(70)) >= 38
    assert report.psnr_db == pytest.approx(decibels(errors), abs=0.02)


@pytest.mark.parametrize(
    ("size", "codec"),
    [
        *((size, "mpeg2video") for size in [(1, 1), (2, 2), (3, 17), (17, 4097), (16383, 4)]),
        *((size, "h264") for size in [(16, 4096), (8192, 3)]),
    ],
)
def test_any_size_is_kept(tmp_path, size, codec):
    ramp = np.linspace(30, 220, size[0] * size[1]).reshape(size).astype(np.uint8)
    Image.fromarray(ramp).save(file := io.BytesIO(), "PNG")

    video = ff.VideoDecoder(packed(file.getvalue(), tmp_path)[0])

    assert video.metadata.codec == codec
    assert np.abs(video[0].astype(int) - ramp[..., None]).mean() < 2


def test_full_range_keeps_its_black_and_white_for_every_reader(tmp_path):
    source = barcode_video(3, codec="mjpeg", pixel_format="yuvj420p")

    data, _ = packed(source, tmp_path)

    wanted = ff.VideoDecoder(source)[:].astype(int)
    for frames in (ff.VideoDecoder(data)[:], decode_all(data)[0]):
        assert np.abs(np.array(frames) - wanted).mean() < 2.5


def test_the_keyframes_of_the_source_are_not_copied(tmp_path):
    data, _ = packed(barcode_video(56, options={"g": "3"}), tmp_path)

    kinds = "".join(" IPB"[frame.pict_type] for frame in pictures(data))
    assert kinds == "I" + ("B" * 15 + "P") * 3 + "IBBBBBP"


@pytest.mark.parametrize("group_frames", [1, 2, 9, 100])
def test_an_excerpt_has_groups_of_the_length_asked_for(group_frames):
    given = pictures(barcode_video(40, size=(48, 64)))[5:]

    data = encode_excerpt(given, Geometry(48, 64), (48, 64), group_frames=group_frames)

    assert read_barcodes(decode_all(data)[0]) == list(range(5, 40))
    keyframes = [number for number, frame in enumerate(pictures(data)) if frame.key_frame]
    assert keyframes == list(range(0, 35, group_frames))


@pytest.mark.slow
def test_the_command_packs_once_and_does_not_mix_profiles(tiny, tmp_path):
    arguments = ["pack", tiny[0].parent, tmp_path, "--transcode", "--workers", "0"]
    assert run_command(*arguments, "--profile", "fast").returncode == 0
    before = stamps(tmp_path)

    again, other = run_command(*arguments, "--profile", "fast"), run_command(*arguments)

    assert again.returncode == 0 and "profile=fast" in other.stderr
    assert stamps(tmp_path) == before
    assert ff.open_dataset(tmp_path)[0].open().metadata.codec == "mpeg2video"


def test_the_default_profile_is_not_recorded(tiny, tmp_path):
    ff.pack([ff.Sample(tiny[0])], tmp_path, transcode=True, profile="compact", workers=0)

    settings = json.loads((tmp_path / "framefeed-pack.json").read_text())["settings"]
    assert settings == {"transcode": True, "short_side": None, "crf": None}


def test_a_profile_must_be_known_and_needs_transcoding(tiny, tmp_path):
    with pytest.raises(ff.OptionError, match="'compact', 'fast'"):
        ff.pack(tiny[0].parent, tmp_path, transcode=True, profile="quick")
    with pytest.raises(ff.OptionError, match="transcode=True"):
        ff.pack(tiny[0].parent, tmp_path, profile="fast")


@pytest.mark.parametrize("size", [(120, 160), (121, 163)])
def test_shrinking_agrees_with_swscale_in_every_plane(size):
    rng = np.random.default_rng(0)
    coarse = av.VideoFrame.from_ndarray(rng.integers(0, 256, (9, 12, 3), np.uint8), "rgb24")
    given = coarse.reformat(size[1], size[0], "yuv420p", interpolation="BICUBIC")

    data = encode_excerpt([given], Geometry(*size), (48, 64), group_frames=1)

    wanted = given.reformat(64, 48, interpolation="BICUBIC").to_ndarray()
    errors = np.square(planes(data)[0] - wanted)
    assert min(decibels(errors[:48]), decibels(errors[48:60]), decibels(errors[60:])) >= 37


def test_a_hard_excerpt_is_encoded_only_once(monkeypatch):
    rng, lengths, encode = np.random.default_rng(0), [], Mpeg2Encoder._encode
    noise = rng.integers(100, 150, (33, 96, 64), np.uint8)
    given = [av.VideoFrame.from_ndarray(each, "yuv420p") for each in noise]
    monkeypatch.setattr(
        Mpeg2Encoder,
        "_encode",
        lambda self, group: lengths.append(len(group)) or encode(self, group),
    )

    data = encode_excerpt(given, Geometry(64, 64), (64, 64), group_frames=33)

    assert lengths == [3, 33]
    assert decibels(np.square(planes(data) - noise)) >= 38


@pytest.mark.parametrize("profile", ["compact", "fast"])
def test_a_video_that_its_container_crops_keeps_its_matrix(tmp_path, profile):
    path = with_clap(write_video(tmp_path / "a.mp4", 4, options={"colorspace": "bt709"}), 140, 250)

    ff.pack([ff.Sample(path, key="a")], tmp_path / "out", **FAST | {"profile": profile})

    data = members(tmp_path / "out")["a.mp4"]
    assert pictures(data)[0].colorspace == pictures(path.read_bytes())[0].colorspace == 1
    for color in "rgb", "gray":
        given, stored = (ff.VideoDecoder(it).get_frames_at([0], color=color) for it in (path, data))
        assert np.abs(given.astype(int) - stored)[0, 105, 15::31].max() <= 5  # each coloured patch
