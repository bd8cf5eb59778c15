"""Compressed files, against the bytes that were compressed."""

import bz2
import gzip
import lzma
import os
import random
import zlib
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import pytest

import framefeed as ff
from framefeed.sources import BufferSource, compressed
from framefeed.sources.compressed import CompressedSource

BLOCK = 1 << 16
DATA = random.Random(0).randbytes(30 * BLOCK + 5)
GZIPPED = gzip.compress(DATA[:100_000], 1) + gzip.compress(DATA[100_000:], 1)


class Counted(BufferSource):
    fetched = 0
    failure = None

    def read(self, offset, length):
        if self.failure and offset > 10 * BLOCK:
            raise self.failure
        data = super().read(offset, length)
        self.fetched += len(data)
        return data


@pytest.fixture(autouse=True)
def small_cache(monkeypatch):
    monkeypatch.setattr(compressed, "_BLOCK_BYTES", BLOCK)
    monkeypatch.setattr(compressed, "_MAX_BLOCKS", 4)
    monkeypatch.setattr(compressed, "_blocks", OrderedDict())


def read_shuffled(source, seed=0):
    offsets = [*random.Random(seed).sample(range(0, len(DATA), 50_001), 30), len(DATA) - 9]
    return all(source.read(at, 70_000) == DATA[at : at + 70_000] for at in offsets)


@pytest.mark.parametrize("ending", [b"", bytes(999), b"a signature"])
def test_gzip_is_fetched_once_in_order_whatever_follows_it(ending):
    stored = Counted(GZIPPED + ending)
    stored.is_remote = True
    source = CompressedSource(stored, "gzip", in_order=True)

    for at in (0, 5 * BLOCK - 1, 5 * BLOCK - 9, 20 * BLOCK, len(DATA) - 9):
        assert source.read(at, 99) == DATA[at : at + 99]
    assert source.size == len(DATA)
    assert stored.fetched == stored.size
    assert read_shuffled(source.copy())


@pytest.mark.parametrize(("name", "module"), [("gzip", gzip), ("bzip2", bz2), ("xz", lzma)])
def test_every_cut_and_a_flipped_bit_are_refused(name, module):
    whole = module.compress(DATA[:99])
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1

    for damaged in [flipped, *(whole[:cut] for cut in range(6, len(whole)))]:
        with pytest.raises(ff.DatasetError, match=r"truncated|cannot be decompressed"):
            _ = CompressedSource(BufferSource(damaged), name, in_order=True).size


def test_xz_that_asks_for_much_memory_is_refused():
    data = bytearray(lzma.compress(b"x"))
    data[16] = 36  # a dictionary of 1 GiB
    data[20:24] = zlib.crc32(data[12:20]).to_bytes(4, "little")

    with pytest.raises(ff.DatasetError, match=r"[Mm]emory"):
        CompressedSource(BufferSource(data), "xz").read(0, 1)


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("failure", [ff.SourceError("gone"), KeyboardInterrupt()], ids=repr)
def test_a_failed_fetch_is_raised_as_it_is_and_can_be_repeated(failure, in_order):
    stored = Counted(GZIPPED)
    source = CompressedSource(stored, "gzip", in_order=in_order)
    stored.failure = failure

    with pytest.raises(type(failure)):
        source.read(20 * BLOCK, 9)
    stored.failure = None
    assert source.read(20 * BLOCK, 9) == DATA[20 * BLOCK :][:9]


def test_many_files_keep_their_points(monkeypatch):
    monkeypatch.setattr(compressed, "_POINTS_PER_FILE", 12)
    files = [Counted(GZIPPED) for _ in range(8)]
    sources = [CompressedSource(each, "gzip") for each in files]

    for block in (29, 28, 27, 26, 22):
        before = sum(each.fetched for each in files)
        assert all(s.read(block * BLOCK, 9) == DATA[block * BLOCK :][:9] for s in sources)
    assert sum(each.fetched for each in files) - before < 8 * len(DATA) / 2


@pytest.mark.parametrize(("name", "module"), [("bzip2", bz2), ("xz", lzma)])
@pytest.mark.slow
def test_members_in_order_are_decompressed_once_though_each_is_read_end_first(
    monkeypatch, name, module
):
    monkeypatch.setattr(compressed, "_MAX_BLOCKS", 64)
    stored = Counted(module.compress(DATA))
    source = CompressedSource(stored, name)

    for member in range(0, 30, 5):
        for at in (BLOCK * (member + step) for step in (0, 4, 1, 2, 3)):
            assert source.read(at, 9) == DATA[at : at + 9]
    assert stored.fetched < 1.1 * stored.size


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_a_forked_child_share_a_file():
    source = CompressedSource(BufferSource(GZIPPED), "gzip")

    with ThreadPoolExecutor(3) as pool:
        results = pool.map(read_shuffled, [source.copy() for _ in range(3)], range(3))
        if not (child := os.fork()):
            try:
                os._exit(not read_shuffled(source))
            finally:
                os._exit(2)
        assert all(results)
    assert os.waitpid(child, 0)[1] == 0
