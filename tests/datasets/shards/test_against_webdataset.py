"""Keys, labels and fields are those of the real library."""

import tarfile

import numpy as np
import pytest

import framefeed as ff
from tests.support import decode_all, level_errors, read_barcode, shared_path

wds = pytest.importorskip("webdataset")


def assert_same_samples(source):
    """Returns how many there are."""
    theirs = list(wds.WebDataset(source, shardshuffle=False).decode())
    ours = ff.open_dataset(source)
    assert [sample.key for sample in ours] == [sample["__key__"] for sample in theirs]
    for sample, expected in zip(ours, theirs, strict=True):
        assert sample.label == expected.get("cls")
        found = dict(sample.fields)
        videos = sample.video if isinstance(sample.video, dict) else {None: sample.video}
        for video in videos.values():
            field = video.name.rpartition(f":{sample.key}.")[2]
            found[field] = video.read(0, video.size)
        expected = {field: value for field, value in expected.items() if field[:2] != "__"}
        np.testing.assert_equal(found, expected)
        assert {f: type(v) for f, v in found.items()} == {f: type(v) for f, v in expected.items()}
    return len(ours)


@pytest.mark.parametrize("ending", ["tar", "tar.gz"])
def test_shards_that_it_wrote(tmp_path, clips, ending):
    with wds.ShardWriter(f"{tmp_path}/s-%03d.{ending}", maxcount=3, verbose=0) as writer:
        for number in range(8):
            writer.write(
                {
                    "__key__": f"día {number // 4}/{'long' * 40}-{number}",
                    "mp4": clips[number % 4],
                    "cls": number % 3,
                    "json": {"n": number, "words": ["é", None]},
                    "txt": f" caption {number}\n",
                    "pose.npy": np.arange(6, dtype=np.float16).reshape(2, 3) + number,
                    "npz": {"a": np.eye(2), "b": np.array([number])},
                    "notes.txt.gz": "packed",
                    "index": number,
                    "bin": b"\0\1",
                }
            )
    pattern = f"{tmp_path}/s-{{000..002}}.{ending}"

    assert assert_same_samples(pattern) == 8
    with ff.open_dataset(pattern)[6].open() as video:
        assert read_barcode(video[5]) == 205


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_awkward_member_names(write_tar, clips, format):
    names = ["a/b.c/x.left.mp4", "a/b.c/x.right.mp4", "README", "x.MP4", ".hidden", "._x.mp4"]
    names += ["./x.mp4", "clip_1.5s.mp4", "__meta__/y.mp4", "x.webm", f"{'d' * 90}/{'e' * 90}.avi"]
    members = [(name, clips[0]) for name in names]
    members[3:3] = [("dir.mp4", tarfile.DIRTYPE, ""), ("x.txt", tarfile.SYMTYPE, "README")]

    with pytest.warns(UserWarning, match="1 members are links"):
        assert assert_same_samples(str(write_tar(members, format=format))) == 6


def test_samples_do_not_cross_shards_and_patterns_agree(write_tar, clips, tmp_path, monkeypatch):
    for name in "train-09", "train-10", "val-09", "val-10":
        write_tar([("same.mp4", clips[0]), ("same.txt", name.encode())], f"{name}.tar")
    monkeypatch.setenv("WDS_DATA", str(tmp_path))

    assert assert_same_samples("${DATA}/{val,train}-{09..10}.tar::${DATA}/val-09.tar") == 5
    assert assert_same_samples([f"{tmp_path}/val-10.tar", f"file:{tmp_path}/train-09.tar"]) == 2


def test_the_video2dataset_shard():
    path = shared_path("real", "video2dataset", "return_all_test.tar")

    assert assert_same_samples(str(path)) == 6
    with tarfile.open(path) as archive, ff.open_dataset(path)[1].open() as video:
        expected = decode_all(archive.extractfile("000000025.mp4").read()).frames
        assert level_errors(video[:5], expected[:5]).max() <= 3
        assert len(video) == len(expected)


@pytest.mark.parametrize(
    ("name", "held"),
    [
        ("sample.tgz", "90 .cls, 90 .png"),
        ("mpdata.tar", "100 .mp"),
        ("compressed.tar", "3 .txt.gz"),
    ],
)
def test_its_own_shards_without_video_say_what_they_hold(name, held):
    with pytest.raises(ff.DatasetError, match=f"{name}: no video.*{held}"):
        ff.open_dataset(shared_path("real", "webdataset", name))
