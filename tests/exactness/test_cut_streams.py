"""A file that states no length, cut anywhere, gives the whole file's frames or raises."""

import io
import itertools
import random
import re
import struct
import zlib
from contextlib import suppress

import av
import numpy as np
import pytest

import framefeed as ff
from framefeed.datasets.saved import records
from tests.datasets.saved.helpers import index
from tests.support import ROOT, barcode_video, decode_all, write_video

WHOLE = ROOT / "tests" / "data" / "damage" / "whole.h264"
START_CODES = (b"\0\0\1", b"\0\0\0\1")
GROUPS = "keyint=12:scenecut=0:b-adapt=0"


def x264(container, settings):
    return {"container": container, "options": {"x264-params": f"{GROUPS}:{settings}"}}


def x265(container, settings):
    options = {"x265-params": f"{GROUPS}:log-level=none:{settings}"}
    return {"codec": "hevc", "container": container, "options": options}


def mpeg(container, codec):
    return {"codec": codec, "container": container, "options": {"bf": "2", "b": "2M"}}


KINDS = {
    "pyramid": x264("h264", "bframes=3"),
    "cavlc slices": x264("h264", "bframes=2:cabac=0:slices=3"),
    "open groups": x264("h264", "bframes=3:open-gop=1"),
    "no b-frames": x264("h264", "bframes=0"),
    "hevc": x265("hevc", "bframes=4:open-gop=1"),
    "radl": x265("hevc", "bframes=3:radl=2:open-gop=0:min-keyint=12"),
    "hevc slices": x265("hevc", "bframes=3:slices=2:pools=1:ctu=16"),
    "mpeg-1": mpeg("mpeg1video", "mpeg1video"),
    "mpeg-2": mpeg("mpeg2video", "mpeg2video"),
    "mpeg-4": mpeg("m4v", "mpeg4"),
    "transport stream": x264("mpegts", "bframes=3"),
    "program stream": mpeg("vob", "mpeg2video"),
}


def checked(data, expected):
    """The file's metadata, once each of its last frames has proved to be itself or has raised."""
    with ff.VideoDecoder(data, threads=1) as video:
        for at in range(len(video))[-6:]:
            with suppress(ff.DamagedFrameError):
                assert np.array_equal(video[at], expected[at]), (len(data), at)
        return video.metadata


def whole_frames(data):
    with ff.VideoDecoder(data, threads=1) as video:
        assert len(video) == len(decode_all(data).frames)
        assert not video.metadata.truncated
        return video[:]


@pytest.mark.parametrize("length", [14_865, 15_471, 15_800])
def test_cuts_that_once_gave_other_frames(length):
    data = WHOLE.read_bytes()
    about = checked(data[:length], whole_frames(data))

    assert about.truncated
    assert about.num_frames >= 34


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_cuts_at_the_seams_and_between_them(kind):
    data = barcode_video(28, size=(96, 128), **KINDS[kind])
    expected, rng = whole_frames(data), random.Random(kind)
    seams = [found.start() for found in re.finditer(b"\0\0\1", data)]
    cuts = [seam + past for seam in seams for past in (-2, 0, 3, 4, 5, 9)]
    if kind in ("mpeg-4", "radl"):  # cut between two pictures, these can equal a whole file
        cuts = [cut for cut in cuts if not data[cut : cut + 4].startswith(START_CODES)]
    if kind.endswith("stream"):
        cuts = range(0, len(data), 188 if kind == "transport stream" else 512)
    if kind == "transport stream":  # cut before a unit that starts a packet, it is a whole file
        cuts = [cut for cut in cuts if not data[cut + 1] & 0x40]
    cuts = [cut for cut in cuts if len(data) // 2 < cut < len(data)]
    cuts = rng.choices(cuts, k=16) + rng.sample(range(len(data) // 2, len(data)), 4)

    found = [checked(data[:cut], expected) for cut in cuts]

    assert sum(about.truncated for about in found) >= 10
    assert min(about.num_frames for about in found) >= 4


def test_a_lost_b_frame_shows_though_every_packet_is_whole():
    data = barcode_video(9, **KINDS["pyramid"])  # stored as 0, 4, 2, 1, 3, 8, 6, 5, 7
    about = checked(data[: data.rindex(b"\0\0\0\1")], whole_frames(data))

    assert (about.truncated, about.num_frames) == (True, 7)


@pytest.mark.parametrize("kind", ["transport stream", "program stream"])
def test_a_file_trimmed_without_re_encoding_keeps_every_frame(kind):
    data = barcode_video(28, size=(96, 128), **KINDS[kind])
    for count in range(14, 22):
        trimmed = io.BytesIO()
        with (
            av.open(io.BytesIO(data)) as whole,
            av.open(trimmed, "w", KINDS[kind]["container"]) as out,
        ):
            stream = out.add_stream_from_template(whole.streams.video[0])
            for packet in itertools.islice(whole.demux(), count):
                packet.stream = stream
                out.mux(packet)

        assert len(whole_frames(trimmed.getvalue())) == count


def packets_of(data):
    with av.open(io.BytesIO(data)) as container:
        return [bytes(packet) for packet in container.demux() if packet.size]


@pytest.mark.parametrize(("kept", "frames"), [(12, 10), (24, 22), (60, 58)])
def test_a_cut_that_takes_the_pictures_leading_an_idr_picture(kept, frames):
    data = barcode_video(64, size=(96, 128), **KINDS["radl"])  # stored as ..., 9, 12, 11, 10, ...
    about = checked(b"".join(packets_of(data)[:kept]), whole_frames(data))

    assert (about.truncated, about.num_frames) == (True, frames)


def test_a_whole_mpeg_4_stream_may_end_in_a_late_frame():
    packets = packets_of(barcode_video(10, **KINDS["mpeg-4"]))  # stored as ..., 9, 7, 8

    assert len(whole_frames(b"".join(packets[:-2]))) == 8


@pytest.mark.parametrize(("suffix", "reused"), [(".ts", 0), (".mkv", 1)])
def test_older_records_are_not_trusted_where_a_cut_could_hide(
    tmp_path, monkeypatch, suffix, reused
):
    def as_it_once_was(*arguments):
        record = encode(*arguments)
        end = 16 + struct.unpack_from("<I", record, 4)[0]
        content = record[4:16] + record[16:end].strip().ljust(end - 16) + record[end:]
        return struct.pack("<I", zlib.crc32(content)) + content

    encode = records.encode
    write_video(tmp_path / f"video{suffix}", 10)
    with monkeypatch.context() as patched:
        patched.setattr(records, "encode", as_it_once_was)
        index(tmp_path)

    assert len(ff.open_dataset(tmp_path)) == 1
    assert index(tmp_path).num_reused == reused
    assert index(tmp_path).num_reused == 1


@pytest.mark.parametrize(
    ("settings", "ending"),
    [
        (x264("h264", "bframes=3"), b"\0\0\1\x0b"),  # the end of the stream
        (x264("h264", "cabac=0"), bytes(9)),
        (x264("h264", "intra-refresh=1"), b""),
        (x265("hevc", "hash=1"), b""),  # a checksum follows each picture
        (x265("hevc", "radl=2:open-gop=0:min-keyint=12"), b"\0\0\1\x48\x01"),
        (mpeg("mpeg2video", "mpeg2video"), b"\0\0\1\xb7"),
    ],
)
def test_what_may_follow_the_last_picture_is_no_cut(settings, ending):
    whole_frames(barcode_video(25, size=(96, 128), **settings) + ending)


@pytest.mark.parametrize(
    "kind", ["pyramid", "hevc", "radl", "mpeg-2", "mpeg-4", "transport stream"]
)
@pytest.mark.slow
def test_whole_files_of_any_length_lose_nothing(kind):
    for count in range(4, 16):
        whole_frames(barcode_video(count, size=(96, 128), **KINDS[kind]))
