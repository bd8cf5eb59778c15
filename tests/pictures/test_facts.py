"""What `metadata` says of the pictures, wherever in the file it is stated."""

import json
import random
import struct
from contextlib import suppress

import av
import pytest

import framefeed as ff
from framefeed.bitstream.track_headers import matroska_appearance, mp4_appearance
from tests.pictures.making import HLG, PATTERN, PQ, X265, ffmpeg, hdr_tags, with_box, with_clap
from tests.support.commands import run_command

DEEP = "-pix_fmt yuv420p10le"
AV1 = "-c:v libaom-av1 -cpu-used 8 -usage realtime"


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *((f"a.{end}", f"{DEEP} -c:v libx264") for end in ("mp4", "mkv", "ts", "h264", "flv")),
        *((f"a.{end}", f"{DEEP} {X265}") for end in ("mov", "mkv", "ts", "hevc")),
        *((f"a.{end}", f"{DEEP} -c:v libvpx-vp9") for end in ("mp4", "webm")),
        *((f"a.{end}", f"{DEEP} {AV1}") for end in ("mp4", "mkv")),
        ("a.mp4", f"{DEEP} -c:v libx264 -movflags frag_keyframe+empty_moov"),
        ("a.mov", "-c:v prores_ks"),
        ("a.mkv", f"{DEEP} -c:v ffv1"),
    ],
)
def test_colours_and_pixel_shape_in_each_format(tmp_path, name, codec):
    arguments = f"{PATTERN} -frames:v 2 -vf setsar=10/11 {hdr_tags(PQ)} {codec}"
    path = ffmpeg(arguments, tmp_path / name)
    found = [ff.VideoDecoder(path).metadata]
    (tmp_path / "list.txt").write_text(f"{name} 0\n")
    ff.index(tmp_path / "list.txt", workers=0)
    found.append(ff.open_dataset(tmp_path / "list.txt")[0].open().metadata)

    for about in found:
        assert (about.is_hdr, about.color_transfer, about.color_primaries) == (True, PQ, "bt2020")
        assert about.bit_depth == 10
        assert about.pixel_aspect == pytest.approx(10 / 11, abs=0.004)


@pytest.mark.parametrize("codec", ["-c:v libx264", X265, f"{X265}:scaling-list=default", AV1])
def test_facts_that_only_the_codec_states(tmp_path, codec):
    path = ffmpeg(f"{PATTERN} -vf setsar=4/3 {hdr_tags(HLG)} {codec}", tmp_path / "a.mp4")
    data = path.read_bytes().replace(b"colr", b"free").replace(b"pasp", b"free")

    about = ff.VideoDecoder(data).metadata

    assert (about.color_transfer, about.color_primaries) == (HLG, "bt2020")
    assert about.pixel_aspect == pytest.approx(4 / 3, abs=0.004)


@pytest.mark.parametrize(
    "codec", [f"{X265}:atc-sei=18", f"-c:v libx264 -x264-params alternative-transfer={HLG}"]
)
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_broadcast_announces_hlg_in_a_message(tmp_path, codec, name):
    path = ffmpeg(f"{PATTERN} {hdr_tags('bt2020-10')} {codec}", tmp_path / name)

    assert ff.VideoDecoder(path).metadata.color_transfer == HLG


def test_files_that_differ_only_in_their_colr_box(tmp_path):
    plain = ffmpeg(PATTERN, tmp_path / "plain.mp4").read_bytes()
    samples = [ff.Sample(plain)]
    for transfer in (1, 16, 1, 18):
        (path := tmp_path / "tagged.mp4").write_bytes(plain)
        with_box(path, b"colr", b"nclx" + struct.pack(">3HB", 9, transfer, 9, 0))
        samples.append(ff.Sample(with_box(path, b"colr", b"prof" + bytes(20)).read_bytes()))

    batches = ff.Loader(samples, shuffle=False, workers=0)

    assert [it.metadata[0].is_hdr for it in batches] == [False, False, True, False, True]
    about = samples[0].open().metadata
    assert (about.color_transfer, about.color_primaries, about.pixel_aspect) == (None, None, 1)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "-c:v libx264rgb"),
        ("a.mkv", "-c:v libx264rgb"),
        ("a.mp4", f"-pix_fmt gbrp10le {X265}"),
        ("a.mp4", "-pix_fmt gbrp -c:v libvpx-vp9"),
        ("a.mp4", "-pix_fmt yuv444p -c:v libx264"),
        ("a.mov", "-pix_fmt yuva444p10le -c:v prores_ks"),
    ],
)
def test_the_pixel_format_is_the_decoders(tmp_path, name, codec):
    path = ffmpeg(f"{PATTERN} -frames:v 1 {codec}", tmp_path / name)
    with av.open(path) as container:
        expected = next(container.decode(video=0)).format.name

    assert ff.VideoDecoder(path).metadata.pixel_format == expected


@pytest.mark.parametrize(
    ("name", "read"), [("a.mp4", mp4_appearance), ("a.mkv", matroska_appearance)]
)
def test_damaged_headers_raise_nothing(tmp_path, name, read):
    path = ffmpeg(f"{PATTERN} -frames:v 1 -s 16x16 {hdr_tags(PQ)}", tmp_path / name)
    whole, rng = (with_clap(path, 8, 8) if name == "a.mp4" else path).read_bytes(), random.Random(0)
    transfers = set()
    for _ in range(1000):
        data = bytearray(whole[: rng.choice([None, None, rng.randrange(len(whole))])])
        for _ in range(8):
            with suppress(IndexError):
                data[rng.randrange(len(whole))] = rng.choice([0, 1, 255, rng.randrange(256)])
        found = read(lambda at, size, data=data: bytes(data[at : at + size]), len(data), 0)
        transfers.add(found.transfer)

    assert transfers >= {2, 16}


@pytest.mark.slow
def test_probe_and_check_show_them(tmp_path):
    (folder := tmp_path / "videos").mkdir()
    ffmpeg(PATTERN, folder / "a.mp4")
    path = ffmpeg(f"{PATTERN} {DEEP} {hdr_tags(HLG)} -vf setsar=4/3", folder / "b.mp4")

    shown = run_command("probe", path).stdout
    about = json.loads(run_command("probe", path, "--json").stdout)["metadata"]
    done = run_command("check", folder, "--workers=0", "--out", tmp_path / "report.json")

    assert "HDR, 10 bits" in shown and "tone_map=True" in shown and "square_pixels=True" in shown
    assert (about["is_hdr"], about["pixel_aspect"]) == (True, 4 / 3)
    assert done.returncode == 0 and "0 slow, 1 HDR, 1 not square" in done.stdout
    report = ff.CheckReport.load(tmp_path / "report.json")
    assert [(it.key, it.kind) for it in report.notes] == [("b", "HDR"), ("b", "not square")]
    assert len(report.usable(ff.open_dataset(folder), slow=False)) == 2
