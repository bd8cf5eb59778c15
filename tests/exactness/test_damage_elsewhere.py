"""Damage where it is hard to number the frames: at either end, at keyframes, at a variable rate."""

import io
import shutil
import subprocess
from functools import cache

import av
import numpy as np
import pytest

import framefeed as ff
from framefeed._support.pyav import VERSION
from tests.exactness.test_damage import COUNT, GOP, inside, original, readable
from tests.support import FFMPEG, FFMPEG_OUTPUT, ROOT, barcode_video, read_barcodes
from tests.support.barcodes import render

# The ffmpeg program's x264 and x265 differ from one system to the next, so their files are kept.
KEPT = ROOT / "tests" / "data" / "damage"
X264 = "-c:v libx264 -preset veryfast -g 12 -x264-params asm=0:scenecut=0:b-adapt=0:bframes="
X265 = "-c:v libx265 -preset ultrafast -g 12 -x265-params log-level=none:open-gop=0:scenecut=0"


def spans_of(data):
    with av.open(io.BytesIO(data)) as container:
        return [
            (each.pos, each.pos + each.size) for each in container.demux() if each.pos is not None
        ]


@cache
def encoded(folder, name, options, filters="null"):
    """Like `original`, by the ffmpeg program. Noise makes every packet large."""
    pictures = np.stack([render(number, (48, 64)) for number in range(COUNT)])
    command = (
        f"{FFMPEG} -f rawvideo -pix_fmt rgb24 -s 64x48 -i - -fps_mode passthrough "
        f"-vf {filters},noise=alls=20:allf=t,format=yuv420p {FFMPEG_OUTPUT} {options}"
    )
    path = (KEPT if "libx26" in options else folder) / name
    if not path.exists():
        subprocess.run([*command.split(), path], input=pictures.tobytes(), check=True)
    data = path.read_bytes()
    frames = ff.VideoDecoder(data)[:]
    assert len(frames) == COUNT
    return data, frames, spans_of(data)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    return tmp_path_factory.mktemp("damage")


def blanked(data, start, end):
    return data[:start] + bytes(end - start) + data[end:]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv", ".avi"])
def test_a_damaged_first_keyframe_moves_no_frame(suffix):
    data, frames, spans = original("h264", suffix)
    data = blanked(data, spans[0][0] + 300, inside(spans, 2))  # from within x264's note

    if suffix == ".flv" and VERSION < (16, 0):
        with pytest.raises(ff.VideoError, match="needs PyAV 16"):
            ff.VideoDecoder(data)
        return
    assert readable(data, frames, 0) == set(range(GOP, COUNT))


def test_a_lost_keyframe_spares_the_group_before():
    data, frames, spans = original("h264", ".avi")
    data = blanked(data, inside(spans, 2 * GOP - 1), inside(spans, 2 * GOP + 1))

    assert readable(data, frames, 0) >= {*range(2 * GOP - 3), *range(3 * GOP, COUNT)}


def test_avi_cut_in_a_keyframe_keeps_all_before():
    data, frames, spans = original("h264", ".avi")

    assert readable(data[: inside(spans, 2 * GOP)], frames, 0) == set(range(2 * GOP))


@pytest.mark.parametrize("packet", range(GOP + 1, GOP + 5))
def test_flv_blanked_from_a_tag_header(packet):
    data, frames, spans = original("h264", ".flv")
    for field in (12, 14):  # the packet's type, and its presentation time
        broken = blanked(data, spans[packet][0] + field, inside(spans, packet + 3))
        assert readable(broken, frames, 0) >= {*range(GOP), *range(2 * GOP, COUNT)}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mpeg2.mp4", "-c:v mpeg2video -bf 2 -g 12 -q:v 3"),
        ("mjpeg.mov", "-c:v mjpeg -strict -1 -q:v 3"),
        ("wmv2.wmv", "-c:v wmv2 -g 12 -q:v 2 -packet_size 400"),
    ],
)
@pytest.mark.parametrize("packet", [GOP + 2, GOP + 3, GOP + 4])
def test_blanked_in_older_codecs(folder, name, options, packet):
    data, frames, spans = encoded(folder, name, options)
    data = blanked(data, inside(spans, packet), inside(spans, packet + 3))

    assert readable(data, frames, 0) >= {*range(GOP), *range(2 * GOP + 1, COUNT)}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cut.gif", ""),
        ("cut.h264", X264 + "3"),
        ("cut.h265", X265),
        ("cut.vob", "-c:v mpeg2video -bf 2 -g 12 -q:v 2"),
    ],
)
def test_cut_files_that_state_no_length(folder, name, options):
    data, frames, _ = encoded(folder, name, options)
    assert not ff.VideoDecoder(data).metadata.truncated
    for percent in range(50, 58):
        cut = data[: len(data) * percent // 100 + 1]
        assert readable(cut, frames, 0) >= set(range(2 * GOP))


@pytest.mark.parametrize("b_frames", "03")
def test_a_change_of_rate_before_a_cut_is_no_loss(folder, b_frames):
    slower = "settb=1/1000,setpts='if(lt(N,40),N*40,N*200-6400)'"
    options = f"{X264}{b_frames} -enc_time_base 1:1000"
    data, frames, spans = encoded(folder, f"variable{b_frames}.mkv", options, slower)
    for packet in range(38, 50):
        assert readable(data[: inside(spans, packet)], frames, 0) >= set(range(packet - 4))


@pytest.mark.slow
def test_vp9_that_begins_with_a_superframe_in_mid_group(folder):
    vp9 = "-c:v libvpx-vp9 -cpu-used 4 -g 36 -auto-alt-ref 1 -lag-in-frames 16"
    vp9 += f" {FFMPEG_OUTPUT} -passlogfile {folder}/log"
    encoded(folder, "first_pass.webm", "-c:v libvpx-vp9 -deadline realtime")
    source = [*FFMPEG.split(), "-i", folder / "first_pass.webm", *vp9.split()]
    subprocess.run([*source, "-pass", "1", "-f", "null", "-"], check=True)
    subprocess.run([*source, "-pass", "2", folder / "whole.webm"], check=True)
    copy = ["-c", "copy", "-copyinkf", "-ss", "0.02", folder / "late.webm"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", folder / "whole.webm", *copy], check=True)

    expected = ff.VideoDecoder(folder / "whole.webm")[36:]
    assert np.array_equal(ff.VideoDecoder(folder / "late.webm")[:], expected)


def test_bare_hevc_that_begins_before_an_open_group():
    groups = "keyint=14:min-keyint=14:scenecut=0:bframes=3:b-adapt=0:open-gop=1:repeat-headers=1"
    options = {"x265-params": f"{groups}:log-level=none"}
    data = barcode_video(42, codec="hevc", suffix=".h265", container="hevc", options=options)
    headers = data[: data.index(b"\0\0\1\x28")]  # up to the first picture

    video = ff.VideoDecoder(headers + data[spans_of(data)[5][0] :])
    assert read_barcodes(video[:]) == list(range(14, 42))


FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}


@pytest.mark.parametrize("past", [6, 30, 100])
def test_fragmented_mp4_cut_in_a_fragment_header(past):
    data = barcode_video(COUNT, container_options=FRAGMENTED)
    cut = data[: data.rindex(b"moof") + past]

    assert readable(cut, ff.VideoDecoder(data)[:], 0) == set(range(COUNT - GOP))
    assert ff.VideoDecoder(cut).metadata.truncated


@pytest.mark.parametrize(("start", "end"), [(-4, 300), (40, 300), (120, 136)])
def test_fragmented_mp4_goes_on_after_a_broken_fragment(start, end):
    data = barcode_video(COUNT, container_options=FRAGMENTED)
    third = data.index(b"moof", spans_of(data)[GOP][0])
    broken = blanked(data, third + start, third + end)

    expected = {*range(2 * GOP - 2), *range(3 * GOP, COUNT)}
    assert readable(broken, ff.VideoDecoder(data)[:], 0) >= expected


@pytest.mark.parametrize("suffix", [".mkv", ".flv", ".mp4"])
def test_cut_between_two_packets(suffix):
    data, frames, spans = original("mpeg4" if suffix == ".mp4" else "h264", suffix)
    for packet in range(2 * GOP, 2 * GOP + 4):
        cut = data[: spans[packet][1] + {".mkv": 4, ".flv": 20, ".mp4": 0}[suffix]]
        assert readable(cut, frames, 0) >= set(range(2 * GOP - 3))
        assert ff.VideoDecoder(cut).metadata.truncated


@pytest.mark.parametrize(
    ("suffix", "start", "length"),
    [(".mkv", 0, 16), (".mkv", 1, 16), (".mkv", 8, 12), (".flv", 4, 16), (".ts", 4, 60)],
)
@pytest.mark.slow
def test_a_blanked_packet_header(suffix, start, length):
    data, frames, spans = original("h264", suffix)
    for packet in range(GOP + 1, GOP + 5):
        at = spans[packet][0] + start
        found = readable(blanked(data, at, at + length), frames, 0)
        assert found >= {*range(GOP), *range(2 * GOP, COUNT)}


def test_a_lost_group_still_counts_the_b_frames_that_open_the_next():
    data, frames, spans = original("mpeg4", ".avi")
    data = blanked(data, inside(spans, GOP + 2), inside(spans, GOP + 4))

    assert readable(data, frames, 0) >= set(range(2 * GOP, COUNT))
