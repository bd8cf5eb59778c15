"""In a damaged file, a frame is its own or an error, and frames away from the damage are read."""

import io
import os
import random
from functools import cache

import av
import numpy as np
import pytest

import framefeed as ff
from tests.support import barcode_video, read_barcodes

COUNT, GOP = 72, 12
TRIES = int(os.environ.get("FRAMEFEED_TEST_DAMAGES", "3"))
FORMATS = [
    ("h264", ".mp4"),
    ("h264", ".mkv"),
    ("h264", ".ts"),
    ("h264", ".m2ts"),
    ("h264", ".flv"),
    ("h264", ".avi"),
    ("hevc", ".mp4"),
    ("hevc", ".mkv"),
    ("hevc", ".ts"),
    ("vp9", ".webm"),
    ("av1", ".mkv"),
    ("mpeg4", ".avi"),
]
MUXING = {".mp4": {"movflags": "faststart"}, ".mkv": {"cluster_size_limit": "1"}}


@cache
def original(codec, suffix):
    """The file, its frames, and the (start, end) of each packet's bytes."""
    muxing = MUXING.get(".mkv" if suffix == ".webm" else suffix)
    data = barcode_video(COUNT, codec=codec, suffix=suffix, gop=GOP, container_options=muxing)
    with av.open(io.BytesIO(data)) as container:
        spans = [(each.pos, each.pos + each.size) for each in container.demux() if each.size]
    frames = ff.VideoDecoder(data)[:]
    assert read_barcodes(frames) == list(range(COUNT))
    return data, frames, spans


def readable(data, frames, seed):
    """The indices that can be read, having checked that each gives its own picture."""
    found = set()
    with ff.VideoDecoder(data, threads=1) as video:
        assert len(video) <= COUNT
        for index in random.Random(seed).sample(range(len(video)), len(video)):
            try:
                frame = video[index]
            except ff.DamagedFrameError:
                continue
            assert np.array_equal(frame, frames[index]), f"frame {index} is not itself"
            found.add(index)
    return found


def inside(spans, packet):
    return (spans[packet][0] + 2 * spans[packet][1]) // 3


@pytest.mark.parametrize("seed", range(TRIES))
@pytest.mark.parametrize(("codec", "suffix"), FORMATS)
@pytest.mark.slow
def test_truncated(codec, suffix, seed):
    data, frames, spans = original(codec, suffix)
    cut = random.Random(f"{codec}{suffix}{seed}").randrange(GOP + 2, COUNT)
    data = data[: inside(spans, cut)]

    assert readable(data, frames, seed) >= set(range(cut - 4))
    assert ff.VideoDecoder(data).metadata.truncated


@pytest.mark.parametrize("seed", range(TRIES))
@pytest.mark.parametrize(("codec", "suffix"), FORMATS)
@pytest.mark.slow
def test_blanked_in_the_middle(codec, suffix, seed):
    data, frames, spans = original(codec, suffix)
    rng = random.Random(f"{codec}{suffix}{seed}")
    first = rng.randrange(GOP + 2, 3 * GOP)
    last = first + rng.randint(1, GOP + 2)
    start, end = inside(spans, first), inside(spans, last)
    data = data[:start] + bytes(end - start) + data[end:]

    recovered = -(-(last + 4) // GOP) * GOP  # an open group reaches back a little
    if suffix == ".avi":  # without times, the place of the last frames before a loss is unknown
        first -= 4
    assert readable(data, frames, seed) >= {*range(first - 4), *range(recovered, COUNT)}
    assert len(ff.VideoDecoder(data)) == COUNT


@pytest.mark.parametrize("seed", range(TRIES))
@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_transport_stream_units_dropped(codec, seed):
    data, frames, spans = original(codec, ".ts")
    rng = random.Random(f"{codec}{seed}")
    first = rng.randrange(GOP + 2, 3 * GOP - 4)
    last = first + rng.randint(1, 3)
    if last % GOP == 0:  # that would look like two recordings joined
        last += 1
    data = data[: spans[first][0]] + data[spans[last][0] :]

    assert readable(data, frames, seed) >= {*range(first - 4), *range(3 * GOP + GOP, COUNT)}


def test_joined_transport_streams_are_not_damaged():
    parts = [barcode_video(14, suffix=".ts", first=first) for first in (0, 14, 28)]
    with ff.VideoDecoder(b"".join(parts)) as video:
        assert read_barcodes(video[::-1]) == list(range(42))[::-1]
        assert not video.metadata.truncated


@pytest.mark.parametrize(("codec", "suffix"), FORMATS)
def test_whole_files_are_not_called_truncated(codec, suffix):
    assert not ff.VideoDecoder(original(codec, suffix)[0]).metadata.truncated


@pytest.mark.parametrize("lead", [1, 2, 3])
def test_a_blank_that_begins_in_a_packet_s_last_bytes(lead):
    data, frames, spans = original("h264", ".mp4")
    start = spans[GOP + 1][1] - lead
    damaged = data[:start] + bytes(40) + data[start + 40 :]

    assert GOP + 4 not in readable(damaged, frames, 0)  # the frame of that packet
