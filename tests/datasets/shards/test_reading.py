"""Random access to the members of shards."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import random
import tarfile
from collections import OrderedDict

import numpy as np
import pytest

import framefeed as ff
from framefeed.sources import BufferSource, FileSource, compressed
from tests.support import read_barcode

pytestmark = pytest.mark.filterwarnings("error")


def labelled(clips):
    for number, clip in enumerate(clips):
        yield from [(f"{number}.cls", b"%d" % (9 - number)), (f"{number}.mp4", clip)]


@pytest.fixture
def reads(monkeypatch):
    """The length of each read from a file."""
    lengths, read = [], FileSource.read

    def counting(self, offset, length):
        lengths.append(len(data := read(self, offset, length)))
        return data

    monkeypatch.setattr(FileSource, "read", counting)
    return lengths


@pytest.mark.slow
@pytest.mark.parametrize(("compression", "workers"), [("", 2), ("gz", 2), ("bz2", 0), ("xz", 0)])
def test_shuffled_batches_hold_the_right_frames(write_tar, clips, compression, workers):
    path = write_tar(labelled(clips), "no-extension", compression)
    dataset = pickle.loads(pickle.dumps(ff.open_dataset(path)))

    with ff.Loader(dataset, ff.UniformFrames(2), batch_size=4, workers=workers) as loader:
        (batch,) = loader

    numbers = batch.sample_indices.tolist()
    assert [read_barcode(clip[1]) for clip in batch.frames] == [100 * n + 11 for n in numbers]
    assert batch.labels.tolist() == [9 - n for n in numbers]
    assert batch.fields == [{"cls": 9 - n} for n in numbers]


def test_only_headers_and_the_wanted_member_are_read(write_tar, clips, reads):
    members = [(f"{n}.mp4", clips[n] + bytes(0 if n == 2 else 1 << 20)) for n in range(4)]
    dataset = ff.open_dataset(write_tar(members))
    assert sum(reads) < 32 << 10

    with dataset[2].open() as video:
        assert read_barcode(video[3]) == 203
    assert sum(reads) < 64 << 10


def test_small_fields_are_fetched_together_and_only_when_asked(write_tar, reads):
    members = [("a.cls", b"1"), ("a.json", b"[2]"), ("a.mp4", bytes(1 << 20)), ("a.txt", b"3")]
    dataset = ff.open_dataset(write_tar(members))
    reads.clear()

    fields = dataset[0].fields
    assert (list(fields), reads) == (["cls", "json", "txt"], [])
    assert dict(fields) == {"cls": 1, "json": [2], "txt": "3"}
    assert len(reads) == 2
    assert sum(reads) < 4096


def test_several_videos_are_cameras(write_tar, clips):
    members = [("a.left.mp4", clips[1]), ("a.right.mp4", clips[2]), ("a.gif", b"preview")]
    (sample,) = ff.open_dataset(write_tar(members))

    assert (list(sample.video), dict(sample.fields)) == (["left", "right"], {"gif": b"preview"})
    with sample.open("right") as video:
        assert read_barcode(video[0]) == 200


def test_names_in_cls_become_classes(write_tar):
    names = [b"dog\n", b"cat", b""]
    members = [each for n in range(3) for each in [(f"{n}.cls", names[n]), (f"{n}.mp4", b"")]]
    dataset = ff.open_dataset(write_tar(members))

    assert ([each.label for each in dataset], dataset.classes) == ([1, 0, None], ["cat", "dog"])


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickles_stay_bytes(write_tar, tmp_path):
    trap, array, arrays = Trap(tmp_path / "sprung"), io.BytesIO(), io.BytesIO()
    np.save(array, np.array([trap]))
    np.savez(arrays, a=np.array([trap]))
    fields = dict.fromkeys(["pkl", "pickle", "pyd", "pth"], pickle.dumps(trap))
    fields |= {"npy": array.getvalue(), "npz": arrays.getvalue()}
    members = [(f"a.{field}", data) for field, data in fields.items()]

    assert dict(ff.open_dataset(write_tar([("a.mp4", b""), *members]))[0].fields) == fields
    assert not (tmp_path / "sprung").exists()


def test_shards_scanned_side_by_side_keep_their_order(write_tar, tmp_path):
    for number in range(7):
        write_tar([(f"{number}.mp4", b"")], f"deep/{number}.tar")

    assert [sample.key for sample in ff.open_dataset(tmp_path, workers=3)] == list("0123456")


def test_a_pack_says_more_than_webdataset_can(write_tar, clips):
    """Also the sample of format version 1."""
    first = {"version": 1, "key": "take.1", "frame_range": [2, 5], "anchor": 3, "fields": {"A": 1}}
    second = {"version": 1, "videos": {"bin": "Left eye"}, "label_field": "label.json"}
    second["members"] = {"Caption": "0.txt"}
    members = [("__framefeed__", b'{"version": 1, "classes": ["x", "y"]}'), ("a.cls", b"1")]
    members += [("a.framefeed.json", json.dumps(first).encode()), ("a.mp4", clips[3])]
    members += [("b.bin", tarfile.LNKTYPE, "a.mp4"), ("b.label.json", b"[0.5]"), ("b.0.txt", b"hi")]
    members += [("b.framefeed.json", json.dumps(second).encode())]
    dataset = ff.open_dataset(write_tar(members))
    a, b = dataset

    assert dataset.classes == ["x", "y"]
    assert (a.key, a.label, a.frame_range, a.anchor) == ("take.1", 1, (2, 5), 3)
    assert (dict(a.fields), dict(b.fields), b.label) == ({"A": 1}, {"Caption": "hi"}, [0.5])
    assert b.video["Left eye"].name == a.video.name  # by which the loader shares a decode
    with b.open() as video:
        assert read_barcode(video[1]) == 301


@pytest.mark.parametrize(("codec", "module"), [("gzip", gzip), ("bzip2", bz2), ("xz", lzma)])
@pytest.mark.parametrize("size", [64 << 10, 70_001])
def test_compressed_ranges_are_right_in_any_order(monkeypatch, codec, module, size):
    for name, value in {"_BLOCK_BYTES": 2048, "_MAX_BLOCKS": 2}.items():
        monkeypatch.setattr(compressed, name, value)
    monkeypatch.setattr(compressed, "_POINTS_PER_FILE", 5)
    monkeypatch.setattr(compressed, "_blocks", OrderedDict())
    rng = random.Random(0)
    data = b"".join(rng.randbytes(300) + bytes(700) for _ in range(71))[:size]
    streams = b"".join(map(module.compress, [data[:9000], data[9000:9001], data[9001:]]))
    source = compressed.CompressedSource(BufferSource(streams), codec)

    for _ in range(40):
        offset, length = rng.randrange(size + 3000), rng.randrange(6000)
        assert source.read(offset, length) == data[offset : offset + length]
    assert source.size == size


def test_gzip_resumes_near_a_member_instead_of_starting_again(write_tar, reads, monkeypatch):
    monkeypatch.setattr(compressed, "_MAX_BLOCKS", 1)
    monkeypatch.setattr(compressed, "_blocks", OrderedDict())
    members = [(f"{n}.mp4", random.Random(n).randbytes(1 << 20)) for n in range(8)]
    dataset = ff.open_dataset(write_tar(members, "shard.tgz", "gz"))
    reads.clear()

    assert dataset[6].video.read(0, 100) == members[6][1][:100]
    assert sum(reads) < 3 << 20
