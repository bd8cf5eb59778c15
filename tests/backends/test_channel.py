"""`Channel`'s arguments, which are the same on every back end."""

import re

import av
import numpy as np
import pytest

import framefeed as ff
from tests.backends.helpers import decoded, made, packets_of
from tests.support import (
    CORPUS,
    barcode_video,
    corpus_files,
    decode_all,
    level_errors,
    read_barcodes,
)


def _takes(record):
    with av.open(str(record.path)) as container:
        codec = container.streams[record.video_stream].codec.canonical_name
    return codec in ("h264", "hevc", "vp8", "vp9", "av1") and not record.rotation


@pytest.mark.parametrize("record", list(filter(_takes, corpus_files("frames"))), ids=str)
@pytest.mark.slow
def test_a_videos_packets_give_the_videos_frames(record):
    with ff.VideoDecoder(record.path) as video, ff.Channel(video.metadata.codec) as channel:
        frames = decoded(channel, video.packets())

        hidden = 7 if record.file == "edit_list_trim.mp4" else 0
        assert np.array_equal(frames[hidden:], video[:])


@pytest.mark.parametrize(
    "options", [{"layout": "CTHW"}, {"color": "gray", "layout": "TCHW"}], ids=str
)
def test_other_layouts_and_gray(options):
    with ff.Channel("H265", **options) as channel:
        frames = decoded(channel, packets_of(made(5, "hevc")))

    expected = ff.VideoDecoder(made(5, "hevc")).get_frames_at(range(5), **options)
    assert np.array_equal(frames, expected)


def test_parameter_sets_may_come_apart_and_only_once(backend):
    packets = []
    for packet in packets_of(made(24)):
        units = re.split(b"(?=\0\0\0\1)", packet)[1:]
        sets = [unit for unit in units if unit[4] & 31 in (7, 8)]
        packets += [*([] if packets else sets), b"".join(u for u in units if u not in sets)]
    with ff.Channel("h264", backend=backend) as channel:
        assert read_barcodes(decoded(channel, packets)) == list(range(24))
        assert read_barcodes(decoded(channel, packets[14:])) == list(range(12, 24))


@pytest.mark.parametrize("size", [262, 263, 264, 300, 321])
def test_a_length_that_looks_like_a_start_code_is_not_dropped_in_silence(size):
    with ff.Channel("h264") as channel, pytest.raises(ff.DamagedFrameError, match="packet 1"):
        decoded(channel, [packets_of(made(24))[0], size.to_bytes(4) + b"\x41" * size])


def test_packets_are_any_bytes_like_objects_and_are_copied():
    with ff.Channel("h264") as channel:
        for number, packet in enumerate(packets_of(made(24))):
            buffer = bytearray(packet)
            forms = [buffer, memoryview(buffer), np.frombuffer(buffer, "u1"), av.Packet(packet)]
            channel.send(forms[number % 4])
            buffer[:] = bytes(len(buffer))

        assert read_barcodes(channel.finish()) == list(range(24))


def test_buffers_may_be_views_or_cpu_tensors(torch):
    wide, tensor = np.zeros((144, 512, 3), np.uint8), torch.zeros(1, 144, 256, 3, dtype=torch.uint8)
    first, second = packets_of(made(24))[:2]
    with ff.Channel("h264") as channel:
        channel.send(first, out=wide[:, ::2])
        channel.send(second, out=tensor)
        channel.finish()

    assert read_barcodes([wide[:, ::2], tensor[0]]) == [0, 4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"packet": b""}, "empty"),
        ({"packet": "text"}, "bytes-like"),
        ({"out": [0]}, "not list"),
        ({"out": np.zeros((3, 144, 256), np.uint8)}, r"result is uint8 \(144, 256, 3\)"),
        ({"out": np.zeros((144, 256, 3))}, "out is float64"),
        ({"out": np.broadcast_to(np.uint8(0), (144, 256, 3))}, "read-only"),
    ],
)
def test_a_bad_argument_is_refused_at_once_and_the_batch_goes_on(arguments, message):
    first, *rest = packets_of(made(24))
    with ff.Channel("h264") as channel:
        channel.send(first)
        with pytest.raises(ff.OptionError, match=message):
            channel.send(**{"packet": rest[0], **arguments})

        assert read_barcodes(decoded(channel, rest)) == list(range(24))


@pytest.mark.parametrize(
    "arguments", [{"codec": "mpeg4"}, {"codec": 96}, {"layout": "HWC"}, {"color": "yuv"}], ids=str
)
def test_bad_options(arguments):
    with pytest.raises(ff.OptionError, match="one of"):
        ff.Channel(**{"codec": "h264", **arguments})


def test_packets_of_another_codec(backend):
    with ff.Channel("h264", backend=backend) as channel, pytest.raises(ff.DamagedFrameError):
        decoded(channel, packets_of(CORPUS["hevc_10bit.mp4"].path))


def test_a_batch_is_refused_before_it_fills_the_memory(monkeypatch):
    monkeypatch.setenv("FRAMEFEED_MAX_RESULT_BYTES", str(3 * 144 * 256 * 3))
    with ff.Channel("h264") as channel:
        with pytest.raises(ff.LimitError, match="finish"):
            decoded(channel, packets_of(made(24)))

        assert len(channel.finish()) == 3


def test_one_batch_may_hold_streams_of_different_colours(backend):
    files = [CORPUS[file].path for file in ("bt709_full.mp4", "h264_b_pyramid.mp4")]
    with ff.Channel("h264", backend=backend) as channel:
        frames = decoded(channel, [packet for file in files for packet in packets_of(file)[:12]])

        assert channel.backend == backend
    expected = [frame for file in files for frame in decode_all(file).frames[:1]]
    assert level_errors(frames[[0, 12]], expected).max() <= 3


def test_parameter_sets_of_an_interlaced_stream_may_come_apart():
    source = barcode_video(3, options={"x264-params": "tff=1"})
    units = [unit for packet in packets_of(source) for unit in re.split(b"(?=\0\0\0\1)", packet)]
    with ff.Channel("h264") as channel:
        assert read_barcodes(decoded(channel, filter(None, units))) == [0, 1, 2]


def test_a_buffer_has_the_size_of_the_batchs_frames():
    small, large = packets_of(made(1))[0], packets_of(made(1, size=(240, 426), first=7))[0]
    out = np.zeros((144, 256, 3), np.uint8)
    with ff.Channel("h264") as channel:
        channel.send(small)
        with pytest.raises(ff.OptionError, match=r"result is uint8 \(144, 256, 3\)"):
            channel.send(large, out=np.zeros((240, 426, 3), np.uint8))
        channel.send(large, out=out)

        assert read_barcodes([*channel.finish(), out]) == [0, 7, 7]
