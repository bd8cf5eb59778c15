"""Shards that are wrong, cut or changed."""

import contextlib
import gzip
import random
import tarfile
import warnings

import pytest

import framefeed as ff

TWO = [("a.cls", b"1"), ("a.mp4", b"v" * 700), ("b.cls", b"2"), ("b.mp4", b"w" * 700)]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("a.jpg", b""), ("a.cls", b"1"), ("b.jpg", b"")], r"no video.*2 \.jpg, 1 \.cls"),
        ([("a.mp4", tarfile.SYMTYPE, "/elsewhere.mp4")], "no video.*1 links.*--dereference"),
        ([], "no video.*empty"),
        ([("a.mp4", b""), ("a.MP4", b"")], "'a' has the field 'mp4' twice"),
        ([*TWO, ("c.cls", b"cat"), ("c.mp4", b"")], "'c' is 'cat', but others are whole numbers"),
        ([("__framefeed__", b'{"version": 2}'), *TWO], "version 2.*Upgrade"),
        ([("__framefeed__", b"{"), *TWO], "damaged"),
    ],
)
def test_wrong_members_are_named(write_tar, members, message):
    with pytest.raises(ff.DatasetError, match=rf"shard\.tar.*{message}"):
        ff.open_dataset(write_tar(members))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "not a tar archive; it is empty"),
        (lambda data: b"<html>Not found</html>" * 40, "not a tar archive.*<html>"),
        (lambda data: data[:4500], "truncated.*'b.mp4'"),
        (lambda data: data[:2600], "truncated.*'a.mp4'"),
        (lambda data: data[:2560] + b"c" + data[2561:], "byte 2,560.*'a.mp4', is damaged"),
        (lambda data: data[:2560] + bytes(512) + data[3072:], "byte 2,560.*damaged"),
        (lambda data: gzip.compress(data)[:-20], "truncated"),
        (lambda data: gzip.compress(data)[:-8] + bytes(8), "cannot be decompressed"),
        (lambda data: b"\x28\xb5\x2f\xfd" + data, "zstd.*Unpack"),
    ],
)
def test_a_damaged_shard_is_refused_not_shortened(write_tar, change, message):
    path = write_tar(TWO)
    path.write_bytes(change(path.read_bytes()))

    with pytest.raises(ff.DatasetError, match=rf"shard\.tar: .*{message}"):
        ff.open_dataset(path)


def test_a_cut_between_members_is_reported(write_tar):
    path = write_tar(TWO)
    path.write_bytes(path.read_bytes()[:2560])

    with pytest.warns(UserWarning, match="no end marker"):
        assert len(ff.open_dataset(path)) == 1


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (("c.txt", b""), "1 samples have no video.*'c'"),
        (("c.mp4", tarfile.LNKTYPE, "a.mp4"), "1 members are links.*'c.mp4'"),
        (("b.cls2", tarfile.LNKTYPE, "a.cls"), "1 members are links.*'b.cls2'"),
    ],
)
def test_what_is_left_out_is_reported(write_tar, extra, message):
    with pytest.warns(UserWarning, match=message):
        assert [sample.key for sample in ff.open_dataset(write_tar([*TWO, extra]))] == ["a", "b"]


def test_macos_sidecars_do_not_split_a_sample(write_tar):
    names = ["d/._a.cls", "d/a.cls", "d/._a.mp4", "d/a.mp4", "__MACOSX/d/b.mp4"]

    (sample,) = ff.open_dataset(write_tar([(name, b"4") for name in names]))

    assert (sample.key, sample.label) == ("d/a", 4)


def test_a_rewritten_shard_is_not_read_at_stale_offsets(write_tar, clips):
    dataset = ff.open_dataset(write_tar([("a.mp4", clips[0])]))
    write_tar([("b.mp4", clips[1]), ("c.mp4", bytes(20_000))])

    with pytest.raises(ff.SourceError, match=r"shard\.tar has changed"):
        dataset[0].open()


def test_a_bad_field_costs_only_its_sample(write_tar, clips):
    members = [("a.json", b"{"), ("a.mp4", clips[0]), ("b.json", b"1"), ("b.mp4", clips[1])]
    dataset = ff.open_dataset(write_tar(members))

    with ff.Loader(dataset, batch_size=2, workers=0, on_error="skip") as loader:
        assert [batch.keys for batch in loader] == [["b"]]
        assert "shard.tar:a.json: not a valid json field" in loader.skipped[0].error


def test_a_field_that_unpacks_to_too_much_is_refused(write_tar, monkeypatch):
    monkeypatch.setenv("FRAMEFEED_MAX_FIELD_BYTES", "100000")
    dataset = ff.open_dataset(write_tar([("a.mp4", b""), ("a.gz", gzip.compress(bytes(1 << 22)))]))

    with pytest.raises(ff.LimitError, match="FRAMEFEED_MAX_FIELD_BYTES"):
        dataset[0].fields["gz"]


def test_mangled_headers_open_or_raise_our_own_error(write_tar):
    path, rng = write_tar([("é" * 60 + ".mp4", b"v"), *TWO]), random.Random(0)
    clean, opened = path.read_bytes(), 0
    for _ in range(400):
        data, at = bytearray(clean), rng.choice([0, 512, 1024, 2048])
        data[at + rng.choice([0, 1, 2, 124, 125, 134, 156])] = rng.choice(b"\0\x80\xff-79 xLK12S5")
        if at != 512:  # the pax records have no checksum
            data[at + 148 : at + 156] = b" " * 8
            data[at + 148 : at + 155] = b"%06o\0" % sum(data[at : at + 512])
        path.write_bytes(data)
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ff.FramefeedError):
            opened += bool([dict(sample.fields) for sample in ff.open_dataset(path)])

    assert 20 < opened < 380


def test_labels_that_are_gzipped_or_written_as_floats_keep_their_numbers(write_tar):
    members = [
        ("a.cls", b"10.0"),
        ("a.mp4", b""),
        ("b.cls.gz", gzip.compress(b"2")),
        ("b.mp4", b""),
    ]

    dataset = ff.open_dataset(write_tar(members))

    assert ([sample.label for sample in dataset], dataset.classes) == ([10, 2], [])


@pytest.mark.parametrize("damage", ["joined with cat", "a hole", "preallocated"])
def test_what_follows_an_end_marker_is_reported(write_tar, damage):
    path = write_tar(TWO)
    data, second = path.read_bytes(), 5 * 512
    first = write_tar(TWO[:2], "first.tar").read_bytes()
    contents = {
        "joined with cat": first + data[second:],
        "a hole": data[:second] + bytes(1024) + data[second + 1024 :],
        "preallocated": data[:second] + bytes(3 << 20),
    }
    path.write_bytes(contents[damage])

    with pytest.warns(UserWarning, match=r"follow the end marker after the member 'a.mp4'"):
        assert len(ff.open_dataset(path)) == 1
