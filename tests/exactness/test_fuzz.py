"""Truncated and altered files end in a result or a FramefeedError, never a crash or a hang."""

import os
import random
from contextlib import suppress

import pytest

import framefeed as ff
from tests.support import corpus_files

FIRST, LAST = map(int, os.environ.get("FRAMEFEED_TEST_FUZZ_SEEDS", "0-47").split("-"))
EXTREMES = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\x80\0\0\0", b"\0\0\0\1"]


def mutated(data, rng):
    data = bytearray(data)

    def place():  # headers and tables are at either end
        near = rng.randrange(min(len(data), 1500))
        return rng.choice([near, len(data) - 1 - near, rng.randrange(len(data))])

    kind = rng.choice(["cut", "bytes", "bytes", "field", "field", "blank", "remove"])
    if kind == "cut":
        del data[place() :]
    elif kind == "bytes":
        for _ in range(rng.choice([1, 3, 20])):
            data[place()] = rng.randrange(256)
    elif kind == "field":
        for _ in range(rng.choice([1, 4])):
            at = place()
            data[at : at + 4] = rng.choice(EXTREMES)
    else:
        at, length = place(), rng.choice([8, 188, 3000])
        data[at : at + length] = bytes(length) if kind == "blank" else b""
    return bytes(data)


def exercise(data, rng):
    """Use a file in every way, and count the reads that gave frames."""
    reads = 0
    with ff.VideoDecoder(data, threads=1) as video:
        about, count = video.metadata, len(video)
        assert count == about.num_frames == len(video.timestamps) > 0
        assert about.duration_seconds > 0
        assert (video.timestamps[1:] >= video.timestamps[:-1]).all()
        for indices in ([count - 1], [0], [rng.randrange(count), rng.randrange(count)]):
            with suppress(ff.FramefeedError):
                assert video.get_frames_at(indices, size=(8, 8)).shape == (len(indices), 8, 8, 3)
                reads += 1
        with suppress(ff.FramefeedError):
            assert all(video.packets())
        if about.has_audio:
            assert video.get_audio(0.2, 0.4, sample_rate=8000, channels=1).shape == (1, 1600)
    return reads


@pytest.mark.parametrize("record", corpus_files("frames", "damaged"), ids=str)
@pytest.mark.slow
def test_mutations(record):
    original, readable = record.path.read_bytes(), 0
    for seed in range(FIRST, LAST + 1):
        rng = random.Random(f"{record}{seed}")
        try:
            readable += exercise(mutated(original, rng), rng) > 0
        except ff.FramefeedError:
            pass
        except Exception as error:
            error.add_note(f"FRAMEFEED_TEST_FUZZ_SEEDS={seed}-{seed} repeats this")
            raise
    assert readable >= (LAST + 1 - FIRST) // 24, "some damage must leave frames that can be read"
