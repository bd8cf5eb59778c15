"""Leaving packets out, seeking, resuming and threading never change a pixel."""

import io
import os
import random

import av
import numpy as np
import pytest

import framefeed as ff
from framefeed.backends.cpu import CpuChannel
from tests.support import barcode_video, decode_all, level_errors, read_barcodes

SEEDS = range(int(os.environ.get("FRAMEFEED_TEST_ENCODINGS", "48")))


def joined(**parameters):
    return ":".join(f"{name.replace('_', '-')}={value}" for name, value in parameters.items())


def h264(pick, gop):
    suffix = pick([".mp4", ".mp4", ".mov", ".mkv", ".ts", ".flv", ".avi", ".h264"])
    parameters = joined(
        keyint=gop,
        scenecut=0,
        bframes=pick([0, 1, 3, 7]),
        b_adapt=pick([0, 0, 1]),
        b_pyramid=pick(["none", "strict", "normal"]),
        ref=pick([1, 2, 5]),
        open_gop=pick([0, 1]),
        cabac=pick([0, 1]),
        weightp=pick([0, 2]),
        direct=pick(["spatial", "temporal"]),
        slices=pick([1, 1, 3]),
        repeat_headers=1 if suffix in (".ts", ".avi", ".h264") else pick([0, 0, 1]),
        interlaced=pick([0, 0, 0, 1]),
        intra_refresh=pick([0, 0, 0, 0, 1]),
    )
    return {"x264-params": parameters}, [suffix]


def hevc(pick, gop):
    suffix = pick([".mp4", ".mp4", ".mkv", ".ts", ".hevc"])
    parameters = joined(
        keyint=gop,
        min_keyint=gop,
        scenecut=0,
        bframes=pick([2, 4, 7]),
        b_adapt=0,
        b_pyramid=pick([0, 1]),
        ref=pick([1, 3]),
        open_gop=pick([0, 1]),
        radl=pick([0, 0, 1]),
        temporal_layers=pick([0, 0, 2, 3]),
        repeat_headers=1 if suffix in (".ts", ".hevc") else pick([0, 1]),
        rc_lookahead=10,
        log_level="none",
        pools="none",
        frame_threads=1,
    )
    return {"x265-params": parameters}, [suffix]


def av1(pick, gop):
    parameters = joined(lp=1, hierarchical_levels=pick([2, 3, 4]), irefresh_type=pick([1, 2]))
    return {"svtav1-params": parameters}, [".mp4", ".mkv", ".webm", ".ivf"]


def vpx(pick, gop):
    options = {"deadline": "good", "cpu-used": "5", "auto-alt-ref": pick("01")}
    options |= {"lag-in-frames": pick(["0", "16"]), "error-resilient": pick("01")}
    return options, [".webm", ".mkv", ".ivf"]


def mpeg(pick, gop):
    options = {"b": "2M", "bf": pick("013"), "sc_threshold": "1000000000"}
    return options | {"flags": pick(["+cgop", "-cgop"])}, [".mp4", ".mkv", ".ts", ".avi"]


ENCODERS = [
    *[("h264", h264)] * 3,
    ("hevc", hevc),
    ("av1", av1),
    ("vp9", vpx),
    ("hevc", hevc),
    ("vp8", vpx),
    ("mpeg4", mpeg),
    ("mpeg2video", mpeg),
]


def requests(rng, count):
    for _ in range(3):
        yield [rng.randrange(count)]
        yield rng.choices(range(count), k=rng.randint(2, 9))
        yield list(range(rng.randrange(count), count, rng.randint(1, 9)))
        start, step = rng.randrange(count), rng.randint(0, 4)
        yield from ([min(start + step * nth, count - 1)] for nth in range(6))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_any_request_gives_the_pixels_of_a_full_decode(seed, monkeypatch):
    monkeypatch.setattr("framefeed.video.decoding.frame_reader._MIN_THREADED_PIXELS", 0)
    rng = random.Random(seed)
    codec, settings = ENCODERS[seed % len(ENCODERS)]
    count, gop = rng.randint(20, 50), rng.choice([5, 12, 17, 100])
    options, suffixes = settings(rng.choice, gop)
    suffix = rng.choice(suffixes)
    data = barcode_video(
        count, codec=codec, gop=gop, size=(96, 128), options=options, suffix=suffix
    )
    print(codec, suffix, gop, options)

    with ff.VideoDecoder(data, threads=1) as video:
        everything = np.stack(list(video))
    expected = decode_all(data).frames
    assert read_barcodes(everything) == read_barcodes(expected)
    assert sorted(read_barcodes(everything)) == list(range(count))
    assert level_errors(everything, expected).max() <= 3

    for threads in (1, 3):
        with ff.VideoDecoder(data, threads=threads) as video:
            for indices in requests(rng, count):
                assert np.array_equal(video.get_frames_at(indices), everything[indices]), indices


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_header_that_understates_reordering_gives_one_order(suffix):
    # These x265 settings declare two held-back pictures and need three, so players jump about.
    parameters = "bframes=7:b-adapt=0:temporal-layers=2:rc-lookahead=10:log-level=none:pools=none"
    data = barcode_video(18, codec="hevc", suffix=suffix, options={"x265-params": parameters})

    alone = [ff.VideoDecoder(data)[index] for index in range(18)]

    assert read_barcodes(alone) == read_barcodes(decode_all(data).frames)


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [("h264", ".mp4"), ("h264", ".mkv"), ("hevc", ".mp4"), ("av1", ".mp4"), ("mpeg4", ".mkv")],
)
def test_frames_that_nothing_needs_are_left_out(codec, suffix, monkeypatch):
    data = barcode_video(40, codec=codec, suffix=suffix, gop=100)
    sent, send = [], CpuChannel.send

    def counted(self, packet, number, **options):
        sent.append(number)
        return send(self, packet, number, **options)

    with ff.VideoDecoder(data, threads=1) as video:
        monkeypatch.setattr(CpuChannel, "send", counted)
        assert read_barcodes(video[[32]]) == [32]
    assert len(sent) < 28


def test_leading_pictures_of_the_first_whole_group_are_read(tmp_path):
    parameters = "keyint=12:min-keyint=12:open-gop=0:radl=2:b-adapt=0:log-level=none:pools=none"
    whole = barcode_video(36, codec="hevc", options={"x265-params": parameters})
    with av.open(io.BytesIO(whole)) as source, av.open(tmp_path / "late.mp4", "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[5:-1]:
            packet.stream = stream
            output.mux(packet)

    with ff.VideoDecoder(tmp_path / "late.mp4") as video:
        reference = decode_all(tmp_path / "late.mp4").frames[-26:]  # FFmpeg 7 adds two grey ones
        assert read_barcodes(video[:]) == read_barcodes(reference) == list(range(10, 36))
        assert video.keyframes[0] == 2
